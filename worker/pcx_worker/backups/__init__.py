"""Backups. Each is a folder that stands alone, so copying it is all that a new host needs.

20260114T031500Z-scheduled/
    data.db          the database, out of WAL mode
    storage/         the stored files; unchanged ones are hard links to the previous backup's
    files.json       the size and SHA-256 of each
    manifest.json    written last: without it, the folder is not a backup
"""
