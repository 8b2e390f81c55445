"""Removes the values from SQL text and keeps its shape."""

import re
from functools import cache, lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlglot.tokenizer_core import Token
    from sqlglot.tokens import Tokenizer

# People write "text" where they mean 'text', so a double-quoted word is kept only after these.
_BEFORE_A_NAME = frozenset(
    {"SELECT", "DISTINCT", "FROM", "JOIN", "ALIAS", "DOT", "WITH", "WHERE", "ON", "AND", "OR"}
    | {"GROUP_BY", "ORDER_BY", "PARTITION_BY"}
)
_STARTS_A_NUMBER = re.compile(r"\.?\d")


@lru_cache(maxsize=128)
def redact_sql(sql: str) -> str:
    """Replace every literal with `?` and drop comments. Slow: keep it off the request path."""
    tokens, complete = _tokenize(sql)
    kinds = ["", *(token.token_type.name for token in tokens), ""]
    parts: list[str] = []
    end = depth = 0
    for token, before, kind, after in zip(tokens, kinds, kinds[1:], kinds[2:], strict=False):
        text = sql[token.start : token.end + 1]
        depth += (kind == "L_PAREN") - (kind == "R_PAREN")
        if kind == "HINT":
            continue
        if text.startswith('"'):
            is_name = before in _BEFORE_A_NAME or after == "DOT" or (before, depth) == ("COMMA", 0)
            text = text if is_name else "?"
        elif "'" in text or kind.endswith("STRING") or _STARTS_A_NUMBER.match(text):
            text = "?"
        elif "/*" in text or "--" in text:  # a keyword of two words with a comment between them
            text = token.text
        parts.append(f" {text}" if parts and token.start > end else text)
        end = token.end + 1
    return "".join(parts) if complete else "".join([*parts, " ?"]).lstrip()


def _tokenize(sql: str) -> tuple[list["Token"], bool]:
    """Return the tokens, and False if they stop at an unclosed quote or comment."""
    from sqlglot.errors import TokenError

    tokenizer = _tokenizer_class()(dialect="sqlite")
    try:
        return tokenizer.tokenize(sql), True
    except TokenError:
        return tokenizer.tokens, False


@cache
def _tokenizer_class() -> type["Tokenizer"]:
    from sqlglot.dialects.sqlite import SQLite

    class EveryWord(SQLite.Tokenizer):
        # By default all that follows a word such as EXPLAIN becomes one string.
        COMMANDS = set()

    return EveryWord
