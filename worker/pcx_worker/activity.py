"""Tracks the running hooks and transactions, so that a health probe can name a stuck one."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

_running: dict["Activity", None] = {}
_waiting: set[int] = set()


@dataclass(eq=False, slots=True)
class Activity:
    """A context manager that lists `name` as running for as long as it is open."""

    name: str
    started: float = 0.0
    thread: int = field(default_factory=threading.get_ident)

    def __enter__(self) -> None:
        self.started = time.monotonic()
        _running[self] = None

    def __exit__(self, *_: object) -> None:
        del _running[self]

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started


def running() -> list[Activity]:
    """Return the open activities, oldest first."""
    return [each for each in list(_running) if each.thread not in _waiting]


@contextmanager
def waiting() -> Iterator[None]:
    """Keep this thread from counting as stuck, during work that is long by its nature."""
    _waiting.add(threading.get_ident())
    try:
        yield
    finally:
        _waiting.discard(threading.get_ident())


def is_waiting(thread: int) -> bool:
    return thread in _waiting


def blame(outer: Activity) -> str:
    """Name an activity, and the innermost activity that it waits for on its thread."""
    inner = [each for each in running() if each.thread == outer.thread][-1:]
    is_nested = inner and inner[0].started > outer.started
    return f"{outer.name} (in {inner[0].name})" if is_nested else outer.name
