"""Shares a thread pool among callers, so that one who floods it delays and loses only its own."""

import threading
from collections import deque
from collections.abc import Callable, Hashable
from queue import SimpleQueue
from typing import Generic, TypeVar

from pcx_worker.app import App
from pcx_worker.routing.event import real_ip
from pcx_worker.routing.messages import Request
from pcx_worker.values.networks import client_key

T = TypeVar("T")

MAX_KNOWN_TOKENS = 10_000


class Callers:
    """Tells on the event loop who sent a request, from the tokens that earlier ones proved."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._accounts: dict[int, str] = {}
        """By the hash of the Authorization header."""

    def of(self, request: Request) -> Hashable:
        """An account, or else an address, so that made-up tokens earn no further shares."""
        token = request.headers.get("authorization")
        if token and (account := self._accounts.get(hash(token))):
            return account
        return client_key(real_ip(self._app, request)), bool(token)

    def learn(self, request: Request) -> None:
        """Call this when the request has run. A token that proved no account is forgotten."""
        key = hash(request.headers.get("authorization"))
        if not request.account_id:
            self._accounts.pop(key, None)
            return
        if len(self._accounts) >= MAX_KNOWN_TOKENS:
            self._accounts.clear()
        self._accounts[key] = request.account_id


class FairQueue(Generic[T]):
    """A queue that lets each caller have `share` jobs ready or running, and holds back the rest."""

    def __init__(self, share: int) -> None:
        self._share = share
        self._ready: SimpleQueue[T] = SimpleQueue()
        self._admitted: dict[Hashable, int] = {}
        self._held: dict[Hashable, deque[T]] = {}
        self._lock = threading.Lock()

    def put(self, caller: Hashable, job: T) -> None:
        with self._lock:
            if (admitted := self._admitted.get(caller, 0)) < self._share:
                self._admitted[caller] = admitted + 1
                self._ready.put(job)
            else:
                self._held.setdefault(caller, deque()).append(job)

    def get(self) -> T:
        """Wait for a job. Call `done` after it."""
        return self._ready.get()

    def done(self, caller: Hashable) -> T | None:
        """Return the caller's next job if no other is ahead, which spares waking a thread."""
        with self._lock:
            if caller in self._held:
                job = self._release(caller, deque.popleft)
                if self._ready.empty():
                    return job
                self._ready.put(job)
            elif self._admitted[caller] > 1:
                self._admitted[caller] -= 1
            else:
                del self._admitted[caller]
        return None

    def displace(self, caller: Hashable, may_drop: Callable[[T], bool]) -> T | None:
        """Take out the newest job of whoever has the most, if that is more than `caller` has."""
        with self._lock:
            droppable = (each for each, jobs in self._held.items() if may_drop(jobs[-1]))
            greediest = max(droppable, key=self._count, default=caller)
            if self._count(greediest) <= self._count(caller) + 1:
                return None
            return self._release(greediest, deque.pop)

    def _count(self, caller: Hashable) -> int:
        return self._admitted.get(caller, 0) + len(self._held.get(caller, ()))

    def _release(self, caller: Hashable, pop: Callable[[deque[T]], T]) -> T:
        job = pop(self._held[caller])
        if not self._held[caller]:
            del self._held[caller]
        return job
