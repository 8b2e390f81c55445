"""The worker's one budget for the memory that requests make it hold.

Code that is about to decode a large body, load large rows or open an image reserves an estimate
first. The reservation lasts until its request ends. Small requests reserve nothing, so they are
answered however full the budget is.
"""

import gc
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from pcx_worker.errors import ApiError

LIMIT_VARIABLE = "PCX_MEMORY_LIMIT"
MIB = 1024 * 1024
# The rest is for the idle worker, its caches, streams and unread answers, and for bad estimates.
REQUESTS_SHARE = 0.4
BUDGET_WITHOUT_LIMIT = 1024 * MIB
FREE_BYTES = MIB
WAIT_SECONDS = 5.0
# Each waiter keeps a pool's thread from the small requests.
MAX_WAITERS = 4
_COLLECT_AFTER = 16 * MIB
# A decoded value of two bytes, such as `{}`, with its place in a list and in a copy of that.
BYTES_A_VALUE = 80
# What the connections may buffer without asking, and the least that each may.
_BUFFER_BYTES = 8 * MIB
_SMALLEST_BUFFER = 4096


class ShortOfMemory(ApiError):
    """The budget refuses a request: with 413 if it could never fit, and otherwise with 503."""


def share(fraction: float, most: int) -> int:
    """A part of the worker's memory limit, or `most` if that is less or there is no limit."""
    limit = _limit()
    return min(int(limit * fraction), most) if limit else most


def buffer_size(connections: int, most: int) -> int:
    """The size for one connection's buffer. It shrinks as the connections grow in number."""
    return max(min(_BUFFER_BYTES // (connections or 1), most), _SMALLEST_BUFFER)


def weigh_text(text: str, copies: int) -> int:
    """What so many copies of a stored text take, and its values if it is JSON."""
    marks = text.count(",") + text.count("{") if text.startswith(("[", "{")) else 0
    return copies * sys.getsizeof(text) + marks * BYTES_A_VALUE


def _limit() -> int:
    text = os.environ.get(LIMIT_VARIABLE, "")
    return int(text) if text.isascii() and text.isdigit() else 0


class Budget:
    """Bytes that the requests of one worker share."""

    def __init__(self) -> None:
        self.is_limited = bool(_limit())
        self.total = int(_limit() * REQUESTS_SHARE) or BUDGET_WITHOUT_LIMIT
        self._taken = 0
        self._waiters: list[int] = []
        """What each waiting request holds already."""
        self._changed = threading.Condition()

    @property
    def is_awaited(self) -> bool:
        """Whether a request is waiting for room."""
        return bool(self._waiters)

    def take(self, size: int, held: int, *, waits: bool = True) -> None:
        """Take `size` more for a request that has `held`. Raises ShortOfMemory."""
        if self.is_limited and held + size > self.total:
            raise ShortOfMemory(
                413,
                f"The request needs more than the {self.total // MIB} MiB of memory that this "
                "app's memory_limit leaves for requests. Send or ask for less at once",
            )

        def fits() -> bool:
            return self._taken + size <= self.total or self._taken == held

        with self._changed:
            # Of those that hold some and want more, one waits and the others give way to it.
            if (
                waits
                and not fits()
                and (not any(self._waiters) if held else len(self._waiters) < MAX_WAITERS)
            ):
                self._waiters.append(held)
                self._changed.wait_for(fits, WAIT_SECONDS)
                self._waiters.remove(held)
            if not fits():
                message = "The server is short of memory and did not run the request; try again"
                raise ShortOfMemory(503, message, headers={"retry-after": "1"})
            self._taken += size

    def give_back(self, size: int) -> None:
        with self._changed:
            self._taken -= size
            self._changed.notify_all()

    def count(self, size: int) -> None:
        """Take memory that is in use already, even if it does not fit."""
        with self._changed:
            self._taken += size

    @contextmanager
    def holding(self, size: int) -> Iterator[None]:
        """Count so much for the length of the block."""
        self.count(size)
        try:
            yield
        finally:
            self.give_back(size)


BUDGET = Budget()


class Reservation:
    """A context manager for what one request, or one realtime event, has reserved."""

    __slots__ = ("_budget", "_held", "_may_wait", "counts_rows", "wanted")

    def __init__(
        self,
        budget: Budget = BUDGET,
        *,
        counts_rows: bool = False,
        may_wait: Callable[[], bool] = lambda: True,
    ) -> None:
        self.counts_rows = counts_rows
        self.wanted = 0
        self._budget = budget
        self._may_wait = may_wait
        self._held = 0

    def __enter__(self) -> None:
        _thread.reservation = self

    def __exit__(self, *_: object) -> None:
        _thread.reservation = None
        if self._held > _COLLECT_AFTER:
            gc.collect()  # A failed request's traceback keeps its body in a cycle.
            _malloc_trim()(0)
        if self._held:
            self._budget.give_back(self._held)

    def add(self, size: int) -> None:
        missing = self.wanted + size - self._held
        if missing > FREE_BYTES:
            self._budget.take(missing, self._held, waits=self._may_wait())
            self._held += missing
        self.wanted += size


@cache
def _malloc_trim() -> Callable[[int], object]:
    """glibc keeps what a thread has freed for that thread, until this returns it to the system."""
    import ctypes

    return getattr(ctypes.CDLL(None), "malloc_trim", lambda _: None)


class _Thread(threading.local):
    reservation: Reservation | None = None


_thread = _Thread()


def reserve(size: int) -> None:
    """Reserve for the calling thread's request, if it has one. Raises ShortOfMemory."""
    if reservation := _thread.reservation:
        reservation.add(size)


@contextmanager
def temporarily() -> Iterator[None]:
    """For work that frees what it reserves. The rest of the request can then use that room."""
    reservation = _thread.reservation or Reservation()
    wanted = reservation.wanted
    try:
        yield
    finally:
        reservation.wanted = wanted


@contextmanager
def counting_rows() -> Iterator[None]:
    """Reserve for each record that the block loads, which may then raise ShortOfMemory."""
    reservation = _thread.reservation or Reservation()
    before, reservation.counts_rows = reservation.counts_rows, True
    try:
        yield
    finally:
        reservation.counts_rows = before


def counts_rows() -> bool:
    return _thread.reservation is not None and _thread.reservation.counts_rows
