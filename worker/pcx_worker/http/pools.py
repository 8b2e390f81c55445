"""Thread pools with bounded queues. Each kind of work has its own, so none can starve another."""

import math
import os
import sys
import threading
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import TypeVar, cast

import outcome
import trio
from msgspec import Struct

from pcx_worker.activity import is_waiting
from pcx_worker.http.errors import Overloaded
from pcx_worker.http.fairness import FairQueue

T = TypeVar("T")

# Threads start on demand. Writers mostly wait for the write connection or a shared fsync. SQL
# threads only wait: the SQL service takes accounts in turn, and so must see every query.
POOL_THREADS = {"read": 9, "sql": 512, "write": 17, "login": 5, "outbound": 17, "health": 2}
MAX_QUEUED = 1024
# Work that has queued this long is refused: its client has probably given up.
MAX_QUEUE_SECONDS = 10.0
# Threads pause while so many results wait for a busy event loop, since each holds its answer.
MAX_UNCLAIMED = 64
_PAUSE_SECONDS = 0.002


class _Job(Struct, frozen=True):
    work: Callable[[], object]
    name: str
    caller: Hashable
    expires: float
    task: trio.lowlevel.Task


class ThreadPool:
    """A pool whose threads live on with their caches. A call costs less than `trio.to_thread`."""

    def __init__(self, name: str, threads: int) -> None:
        self._name = name
        self._max_threads = threads
        self._threads = 0
        self._pending = 0
        # One thread is left for the other callers.
        self._jobs: FairQueue[_Job] = FairQueue(max(threads - 1, 1))
        self._token = trio.lowlevel.current_trio_token()
        self._unclaimed: set[trio.lowlevel.Task] = set()
        self._running: dict[int, tuple[float, str]] = {}

    async def run(
        self, name: str, work: Callable[[], T], *, caller: Hashable = None, must_run: bool = False
    ) -> T:
        """Run `work` to its end on a thread. It cannot be cancelled.

        Callers take turns. Work that names none counts as a caller of its own.
        Raises `Overloaded`, unless `must_run` says that another bounded queue has counted it.
        """
        task = trio.lowlevel.current_task()
        caller = caller or task
        if self._pending >= self._max_threads + MAX_QUEUED and not must_run:
            self._make_room(caller)
        if self._pending >= self._threads < self._max_threads:
            label = f"{self._name}-{self._threads}"
            threading.Thread(target=self._work, name=label, daemon=True).start()
            self._threads += 1
        self._pending += 1
        expires = math.inf if must_run else time.monotonic() + MAX_QUEUE_SECONDS
        self._jobs.put(caller, _Job(work, name, caller, expires, task))
        try:
            result = await trio.lowlevel.wait_task_rescheduled(_refuse_to_abort)
        finally:
            self._pending -= 1
            self._unclaimed.discard(task)
        return cast(T, result)

    def oldest(self) -> tuple[float, str] | None:
        """Return when the longest-running work began, and its name."""
        running = self._running.copy().items()
        return min((work for thread, work in running if not is_waiting(thread)), default=None)

    def _make_room(self, caller: Hashable) -> None:
        """Refuse a job of a caller who has more than this one, or else raise `Overloaded`."""
        if not (job := self._jobs.displace(caller, lambda job: job.expires < math.inf)):
            raise Overloaded
        trio.lowlevel.reschedule(job.task, outcome.Error(Overloaded()))

    def _work(self) -> None:
        _wait_for_turns()
        job = None
        while True:
            while len(self._unclaimed) >= MAX_UNCLAIMED:
                time.sleep(_PAUSE_SECONDS)
            # A call of its own, so that no request stays referenced while the thread waits.
            job = self._perform(job or self._jobs.get())

    def _perform(self, job: _Job) -> _Job | None:
        """Run the job, and return the next if that is this thread's too."""
        began = time.monotonic()
        result: outcome.Outcome[object]
        if began > job.expires:
            result = outcome.Error(Overloaded())
        else:
            thread = threading.get_ident()
            self._running[thread] = (began, job.name)
            result = outcome.capture(_contained, job.work)
            del self._running[thread]
        following = self._jobs.done(job.caller)
        self._unclaimed.add(job.task)
        self._token.run_sync_soon(trio.lowlevel.reschedule, job.task, result)
        return following


def _wait_for_turns() -> None:
    """Keep this thread, when it wakes, from interrupting another on its core.

    A thread wakes whenever another lets go of the GIL, as each call of SQLite does.
    """
    if sys.platform == "linux":
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def _contained(work: Callable[[], object]) -> object:
    try:
        return work()
    except Exception:
        raise
    except BaseException as error:
        # On the event loop, a hook's `sys.exit()` would end the worker.
        raise RuntimeError(f"the app's code raised {type(error).__name__}") from error


def _refuse_to_abort(_: object) -> trio.lowlevel.Abort:
    return trio.lowlevel.Abort.FAILED
