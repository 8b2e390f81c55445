"""The history of every record write, which `api/history/` shows and undoes."""
