"""The `pcx` command. Every module here is internal."""
