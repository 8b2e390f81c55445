"""Removes the values from SQL text and keeps its shape."""

from functools import lru_cache

UNREADABLE = "<unreadable SQL>"


@lru_cache(maxsize=128)
def redact_sql(sql: str) -> str:
    """Replace every literal with `?` and drop comments. Slow: keep it off the request path."""
    from sqlglot.dialects.sqlite import SQLite
    from sqlglot.errors import TokenError
    from sqlglot.tokens import TokenType

    try:
        tokens = SQLite().tokenize(sql)
    except TokenError:
        return UNREADABLE
    parts = []
    end = 0
    for token in tokens:
        if parts and token.start > end:
            parts.append(" ")
        end = token.end + 1
        literal = token.token_type is TokenType.NUMBER or token.token_type.name.endswith("STRING")
        parts.append("?" if literal else sql[token.start : end])
    return "".join(parts)
