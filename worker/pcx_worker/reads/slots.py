"""Limits how many reads run at once, so that one account cannot starve the others."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from pcx_worker.reads.errors import DeadlinePassed, too_many

MAX_IN_FLIGHT_PER_ACCOUNT = 64
POLL_SECONDS = 0.005


@dataclass(eq=False, slots=True)
class _Waiter:
    account: str
    granted: threading.Lock = field(default_factory=threading.Lock)


class FairSlots:
    """A semaphore that serves first the waiting account with the fewest running reads."""

    def __init__(self, what: str, slots: int, per_account: int = 0, share: int = 0) -> None:
        """An account past `per_account` is refused. One past `share` waits."""
        self._what = what
        self._free = slots
        # One slot is always left for somebody else.
        self._share = per_account or share or max(1, slots - 1)
        self._max_in_flight = per_account or MAX_IN_FLIGHT_PER_ACCOUNT
        self._mutex = threading.Lock()
        self._in_flight: dict[str, int] = {}
        self._running: dict[str, int] = {}
        self._waiters: list[_Waiter] = []

    @contextmanager
    def slot(self, account: str, deadline: float) -> Iterator[None]:
        self.enter(account, deadline)
        try:
            yield
        finally:
            self.leave(account)

    def enter(self, account: str, deadline: float) -> None:
        with self._mutex:
            in_flight = self._in_flight.get(account, 0)
            if in_flight >= self._max_in_flight:
                raise too_many(self._what)
            self._in_flight[account] = in_flight + 1
            if self._free and self._running.get(account, 0) < self._share:
                self._start(account)
                return
            waiter = _Waiter(account)
            waiter.granted.acquire()
            self._waiters.append(waiter)
        if not waiter.granted.acquire(timeout=max(deadline - time.monotonic(), 0)):
            with self._mutex:
                if waiter in self._waiters:
                    self._waiters.remove(waiter)
                    _count_down(self._in_flight, account)
                    raise DeadlinePassed

    def leave(self, account: str) -> None:
        with self._mutex:
            self._free += 1
            _count_down(self._in_flight, account)
            _count_down(self._running, account)
            if not self._waiters:
                return
            # The account that just had its turn goes to the back of the queue.
            self._waiters.sort(key=lambda waiter: waiter.account == account)
            chosen = min(self._waiters, key=lambda waiter: self._running.get(waiter.account, 0))
            if self._running.get(chosen.account, 0) < self._share:
                self._waiters.remove(chosen)
                self._start(chosen.account)
                chosen.granted.release()

    def wait_until_idle(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._in_flight and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)

    def _start(self, account: str) -> None:
        self._free -= 1
        self._running[account] = self._running.get(account, 0) + 1


@dataclass(slots=True)
class Deadline:
    """When a request must be ready, by `time.monotonic`."""

    at: float
    patience: float = 0
    """If given, the seconds that it waits for each turn in a `Line`, and then has for its own."""

    @property
    def remaining(self) -> float:
        return max(self.at - time.monotonic(), 0)


class Line:
    """A lock that is granted in the order of arrival."""

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._waiters: deque[threading.Lock] = deque()
        self._is_held = False
        self._turns = 0

    def enter(self, deadline: Deadline, *, first: bool = False) -> None:
        """Waits for the lock, with `first` ahead of all who wait. Raises DeadlinePassed."""
        with self._mutex:
            if not self._is_held:
                self._is_held = True
                return
            granted, turns = threading.Lock(), self._turns
            granted.acquire()
            self._waiters.insert(0 if first else len(self._waiters), granted)
        while not granted.acquire(timeout=deadline.patience or deadline.remaining):
            with self._mutex:
                if granted in self._waiters and (turns == self._turns or not deadline.patience):
                    self._waiters.remove(granted)
                    raise DeadlinePassed
                turns = self._turns
        if deadline.patience:
            deadline.at = time.monotonic() + deadline.patience

    def leave(self) -> None:
        with self._mutex:
            self._turns += 1
            if self._waiters:
                self._waiters.popleft().release()
            else:
                self._is_held = False


def _count_down(counts: dict[str, int], account: str) -> None:
    if remaining := counts.pop(account) - 1:
        counts[account] = remaining
