"""The regular expressions of field options, in Go's dialect."""

import re
from functools import lru_cache
from typing import Any

from pcx_worker.values.convert import LOWERCASE_ALPHABET, MIXED_ALPHABET, random_string

ID_PATTERN = "^[a-z0-9]+$"
ID_GENERATOR = "[a-z0-9]{15}"
TOKEN_KEY_GENERATOR = "[a-zA-Z0-9]{50}"
_COMMON_GENERATORS = {
    ID_GENERATOR: (15, LOWERCASE_ALPHABET),
    TOKEN_KEY_GENERATOR: (50, MIXED_ALPHABET),
}
BUILT_IN = frozenset({ID_PATTERN, *_COMMON_GENERATORS})
"""Patterns known to be valid, so that most starts need not import RE2."""

_PIECE = re.compile(r"\\p\{\w+\}|\\p\w|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|\{\d+,\}|[.*+]")
_OPEN_REPEAT = 5
_NARROWED = {
    ".": "[A-Za-z0-9]",
    "*": f"{{0,{_OPEN_REPEAT}}}",
    "+": f"{{1,{_OPEN_REPEAT}}}",
    r"\pL": "[A-Za-z]",
    r"\p{L}": "[A-Za-z]",
}
_NAMED_CLASSES = {
    "[:alnum:]": "A-Za-z0-9",
    "[:alpha:]": "A-Za-z",
    "[:digit:]": "0-9",
    "[:lower:]": "a-z",
    "[:upper:]": "A-Z",
    "[:word:]": r"\w",
    "[:xdigit:]": "0-9A-Fa-f",
}


@lru_cache(maxsize=512)
def compiled(pattern: str) -> Any:
    """Compile with RE2, which runs in linear time. Raises ValueError.

    RE2's `$` does not match before a final newline.
    """
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        cause = error.args[0]
        raise ValueError(cause.decode() if isinstance(cause, bytes) else cause) from None


def matches(pattern: str, text: str) -> bool:
    if pattern == ID_PATTERN:
        return bool(text) and not text.strip(LOWERCASE_ALPHABET)
    try:
        return compiled(pattern).search(text) is not None
    except ValueError:
        return False


def generate(pattern: str) -> str:
    """A random string that `pattern` matches. Raises ValueError."""
    if pattern in _COMMON_GENERATORS:
        return random_string(*_COMMON_GENERATORS[pattern])
    import random

    from rstr.xeger import Xeger

    try:
        return Xeger(random.SystemRandom()).xeger(_PIECE.sub(_narrow, pattern))
    except (re.error, KeyError, IndexError) as error:
        raise ValueError(f"cannot generate text from {pattern!r}: {error}") from None


def _narrow(piece: re.Match[str]) -> str:
    """Narrow a piece of a pattern, so that it generates what Go's generator would.

    Ours would otherwise draw control characters and up to a hundred repeats.
    """
    text = piece[0]
    if text[0] == "{":
        least = int(text[1:-2])
        return f"{{{least},{max(least, _OPEN_REPEAT)}}}"
    return _NARROWED.get(text) or re.sub(r"\[:\w+:\]", _spell_out, text)


def _spell_out(name: re.Match[str]) -> str:
    if name[0] not in _NAMED_CLASSES:
        raise ValueError(f"cannot generate text from the class {name[0]}")
    return _NAMED_CLASSES[name[0]]
