"""Building SQL text from names."""


def quote(name: str) -> str:
    """An identifier. Backticks, because SQLite reads an unknown double-quoted name as a string."""
    return "`" + name.replace("`", "``") + "`"
