"""The SQL function `fold`. SQLite's own `lower` and `LIKE` know the case of ASCII letters only."""

import re
import unicodedata
from typing import Any

# The accents of Latin, Greek and Cyrillic, and the optional vowels of Hebrew and Arabic. The marks
# of other scripts tell one word from another, so they stay.
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u064b-\u065f\u0670]")
# Letters that Unicode does not split into a plain letter and an accent.
_PLAIN = str.maketrans(dict(zip("øłđðħŧı", "olddhti", strict=True)) | {"æ": "ae", "œ": "oe"})


def fold(text: str) -> str:
    """The text in lower case and without accents."""
    if text.isascii():
        return text.lower()
    split = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", _ACCENTS.sub("", split).translate(_PLAIN))


def fold_value(*arguments: Any) -> Any:
    """`fold` as SQLite calls it. What is not text stays as it is."""
    (value,) = arguments
    return fold(value) if isinstance(value, str) else value
