"""The worker's one budget for the memory that requests make it hold.

Code that is about to decode a large body, load large rows or open an image reserves an estimate
first. The reservation lasts until its request ends. Small requests reserve nothing, so they are
answered however full the budget is.
"""

import gc
import os
import threading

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


def share(fraction: float, most: int) -> int:
    """A part of the worker's memory limit, or `most` if that is less or there is no limit."""
    limit = _limit()
    return min(int(limit * fraction), most) if limit else most


def _limit() -> int:
    text = os.environ.get(LIMIT_VARIABLE, "")
    return int(text) if text.isascii() and text.isdigit() else 0


class Budget:
    """Bytes that the requests of one worker share."""

    def __init__(self) -> None:
        self._is_limited = bool(_limit())
        self.total = int(_limit() * REQUESTS_SHARE) or BUDGET_WITHOUT_LIMIT
        self._taken = 0
        self._waiters: list[int] = []
        """What each waiting request holds already."""
        self._changed = threading.Condition()

    def take(self, size: int, held: int) -> None:
        """Take `size` more for a request that has `held`. Raises a 413 or a 503."""
        if self._is_limited and held + size > self.total:
            raise ApiError(
                413,
                f"The request needs more than the {self.total // MIB} MiB of memory that this "
                "app's memory_limit leaves for requests. Send or ask for less at once",
            )

        def fits() -> bool:
            return self._taken + size <= self.total or self._taken == held

        with self._changed:
            # Of those that hold some and want more, one waits and the others give way to it.
            if not fits() and (
                not any(self._waiters) if held else len(self._waiters) < MAX_WAITERS
            ):
                self._waiters.append(held)
                self._changed.wait_for(fits, WAIT_SECONDS)
                self._waiters.remove(held)
            if not fits():
                message = "The server is short of memory and did not run the request; try again"
                raise ApiError(503, message, headers={"retry-after": "1"})
            self._taken += size

    def give_back(self, size: int) -> None:
        if size > _COLLECT_AFTER:
            gc.collect()  # A failed request's traceback keeps its body in a cycle.
        with self._changed:
            self._taken -= size
            self._changed.notify_all()


class Reservation:
    """A context manager for what one request has reserved."""

    __slots__ = ("_budget", "_held", "_wanted", "only_reads")

    def __init__(self, budget: Budget, *, only_reads: bool = False) -> None:
        self.only_reads = only_reads
        """Whether the request can be refused at any point, since it writes nothing."""
        self._budget = budget
        self._held = self._wanted = 0

    def __enter__(self) -> None:
        _thread.reservation = self

    def __exit__(self, *_: object) -> None:
        _thread.reservation = None
        if self._held:
            self._budget.give_back(self._held)

    def add(self, size: int) -> None:
        missing = self._wanted + size - self._held
        if missing > FREE_BYTES:
            self._budget.take(missing, self._held)
            self._held += missing
        self._wanted += size


class _Thread(threading.local):
    reservation: Reservation | None = None


_thread = _Thread()


def reserve(size: int) -> None:
    """Reserve for the calling thread's request, if it has one. Raises a 413 or a 503."""
    if reservation := _thread.reservation:
        reservation.add(size)


def is_reading() -> bool:
    """Whether the calling thread serves a request that only reads."""
    return _thread.reservation is not None and _thread.reservation.only_reads
