"""A change: all that one request, batch or job writes."""

import random
import re
import threading
import time
from collections.abc import Callable

from pcx_worker.access.caller import Caller

HEADER = "x-context-change"
_TIME_DIGITS = 11
_RANDOM_DIGITS = 7
# Ids are unique, not secret. `os.urandom` would give up the GIL on every write.
_random = random.Random()


class Change:
    """A context manager for a request or job. It gets its id when it first writes."""

    __slots__ = ("_outer", "caller", "id", "is_undo", "on_commit")

    def __init__(
        self,
        caller: Callable[[], Caller | None] = lambda: None,
        on_commit: Callable[[str], object] | None = None,
    ) -> None:
        self.caller = caller
        self.on_commit = on_commit
        self.id = ""
        self.is_undo = False

    def __enter__(self) -> "Change":
        self._outer, _thread.change = _thread.change, self
        return self

    def __exit__(self, *_: object) -> None:
        _thread.change = self._outer


class _Thread(threading.local):
    change: Change | None = None


_thread = _Thread()


def current_change() -> Change | None:
    return _thread.change


def new_change_id() -> str:
    """An id that begins with the time, so that its entries can be found without an index."""
    tail = _random.getrandbits(4 * _RANDOM_DIGITS)
    return f"{time.time_ns() // 1_000_000:0{_TIME_DIGITS}x}{tail:0{_RANDOM_DIGITS}x}"


def began(change_id: str) -> int | None:
    """When a change began, in microseconds, or None if this is no change's id."""
    is_id = re.fullmatch(f"[0-9a-f]{{{_TIME_DIGITS + _RANDOM_DIGITS}}}", change_id)
    return int(change_id[:_TIME_DIGITS], 16) * 1000 if is_id else None
