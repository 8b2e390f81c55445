"""Operations on an app's data: backups, restores, rehearsals and the locks around them."""
