"""The gate in front of the write connection."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class WriteGate:
    def __init__(self) -> None:
        self._open = threading.Event()
        self._open.set()

    @property
    def locked(self) -> bool:
        return not self._open.is_set()

    @contextmanager
    def passing(self) -> Iterator[None]:
        """Held for the length of each outermost transaction."""
        self._open.wait()
        yield
