"""The regular expressions of field options, in Go's dialect."""

from functools import lru_cache
from typing import Any

from pcx_worker.records.values import LOWERCASE_ALPHABET, MIXED_ALPHABET, random_string

ID_PATTERN = "^[a-z0-9]+$"
ID_GENERATOR = "[a-z0-9]{15}"
TOKEN_KEY_GENERATOR = "[a-zA-Z0-9]{50}"
_COMMON_GENERATORS = {
    ID_GENERATOR: (15, LOWERCASE_ALPHABET),
    TOKEN_KEY_GENERATOR: (50, MIXED_ALPHABET),
}


@lru_cache(maxsize=512)
def compiled(pattern: str) -> Any:
    """Raises ValueError. RE2 runs in linear time, and its `$` does not forgive a final newline."""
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
    import re

    from rstr.xeger import Xeger

    try:
        return Xeger(random.SystemRandom()).xeger(pattern)
    except (re.error, KeyError, IndexError) as error:
        raise ValueError(f"cannot generate text from {pattern!r}: {error}") from None
