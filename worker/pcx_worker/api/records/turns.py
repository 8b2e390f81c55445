"""Letting requests that build on a record's present value take turns."""

import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary


class _Turn:
    def __init__(self) -> None:
        self.lock = threading.RLock()


_turns: WeakValueDictionary[Hashable, _Turn] = WeakValueDictionary()
_registry = threading.Lock()


@contextmanager
def taking_turns(key: Hashable) -> Iterator[None]:
    """Never enter with the write connection held: whoever has the turn may be waiting for it."""
    with _registry:
        turn = _turns.setdefault(key, _Turn())
    with turn.lock:
        yield
