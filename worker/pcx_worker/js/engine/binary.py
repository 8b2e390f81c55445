"""Keeps bytes that are not UTF-8 intact while they pass through a JavaScript string.

Go's strings hold any bytes, so `$security.sha256(toString(reader))` hashes an upload as it is. Here
such bytes are replaced, and the originals are kept beside the text until the handler ends.
"""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

MAX_KEPT = 8


class _Kept(threading.local):
    originals: deque[tuple[str, bytes]] | None = None


_kept = _Kept()


@contextmanager
def keeping_originals() -> Iterator[None]:
    outer, _kept.originals = _kept.originals, deque(maxlen=MAX_KEPT)
    try:
        yield
    finally:
        _kept.originals = outer


def as_text(content: bytes) -> str:
    text = content.decode(errors="replace")
    if _kept.originals is not None and "\ufffd" in text:
        _kept.originals.appendleft((text, content))
    return text


def as_bytes(text: str) -> bytes:
    """Returns the bytes that `text` was last made from, or else its UTF-8."""
    found = (content for known, content in _kept.originals or () if known == text)
    return next(found, None) or text.encode()
