"""Quotes names for SQL."""


def quote(name: str) -> str:
    """Quote with backticks, because SQLite reads an unknown double-quoted name as a string."""
    return "`" + name.replace("`", "``") + "`"
