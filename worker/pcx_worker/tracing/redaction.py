"""Removes the values from SQL text and keeps its shape."""

import re
from functools import cache, lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sqlglot.tokenizer_core import Token
    from sqlglot.tokens import Tokenizer

_NAMES = ("VAR", "IDENTIFIER")
_STARTS_A_NUMBER = re.compile(r"\.?\d")


@lru_cache(maxsize=128)
def redact_sql(sql: str, *, keep_names: bool) -> str:
    """Replace every literal with `?` and drop comments. Slow: keep it off the request path.

    Keep the names only of a statement that SQLite took. In any other, a name may be a value in
    the wrong quotes, as in `= "Ann"` or `= 'Ann O'Brien'`.
    """
    tokens, complete = _tokenize(sql)
    parts: list[str] = []
    end = 0
    for token in tokens:
        text, kind = sql[token.start : token.end + 1], token.token_type.name
        if kind == "HINT":
            continue
        if kind in _NAMES and not _STARTS_A_NUMBER.match(text):
            text = text if keep_names else "?"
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
