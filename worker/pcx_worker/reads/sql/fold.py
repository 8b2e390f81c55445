"""The SQL functions `fold` and `sort_key`.

SQLite's own `lower` and `LIKE` know the case of ASCII letters only, and it sorts 10 before 2.
"""

import re
import unicodedata
from typing import Any

_NUMBER = re.compile(r"0*([0-9]+)")


def fold(text: str) -> str:
    """The text in lower case and without accents, by the same rules as search."""
    if text.isascii():
        return text.lower()
    # Its patterns take time to compile, which a runner's start should not wait for.
    from pcx_worker.reads.search import words

    return unicodedata.normalize("NFC", words.bare_letters(text))


def fold_value(*arguments: Any) -> Any:
    """`fold` as SQLite calls it. What is not text stays as it is."""
    (value,) = arguments
    return fold(value) if isinstance(value, str) else value


def sort_key(*arguments: Any) -> Any:
    """Folded text in which each number follows its length, so that v2.9 sorts before v2.10."""
    (value,) = arguments
    if not isinstance(value, str):
        return value
    return _NUMBER.sub(lambda number: f"{len(number[1]):03}{number[1]}", fold(value))
