"""The SQL function `fold`. SQLite's own `lower` and `LIKE` know the case of ASCII letters only."""

import unicodedata
from typing import Any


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
