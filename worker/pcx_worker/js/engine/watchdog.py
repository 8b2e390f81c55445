"""One thread that names long-running scripts in the log, and stops those that run away.

QuickJS lets go of the interpreter lock while it runs, so a loop in JavaScript cannot starve it.
"""

import os
import threading
import time
from dataclasses import dataclass, field
from typing import Protocol

from pcx_worker.errors import StartupError
from pcx_worker.log import log
from pcx_worker.memory import share

TICK_SECONDS = 0.05
SLOW_SECONDS = 2.0
SLOW_WAIT_SECONDS = 30.0
DEFAULT_CPU_SECONDS = 20.0
JOB_TIME_FACTOR = 30
# What a script makes the worker hold for it is outside QuickJS's own heap limit.
NOTABLE_GROWTH = 64 * 1024 * 1024
MAX_GROWTH = 512 * 1024 * 1024
# Once the worker is this near its limit, no script may have grown it by more than a little.
PRESSED_BYTES = share(0.7, 2**62)
PRESSED_GROWTH = 16 * 1024 * 1024


def _cpu_limit() -> float:
    text = os.environ.get("PCX_JS_CPU_SECONDS", "")
    try:
        return float(text) if text else DEFAULT_CPU_SECONDS
    except ValueError:
        raise StartupError(f"PCX_JS_CPU_SECONDS must be a number, not {text!r}") from None


def _thread_clock() -> int:
    """Returns a clock of this thread's processor time, or of elapsed time if there is none."""
    find = getattr(time, "pthread_getcpuclockid", None)
    return find(threading.get_ident()) if find else time.CLOCK_MONOTONIC


class Watched(Protocol):
    waiting_for_chain: bool
    """Whether its innermost handler is in `e.next()`, where the work is not the script's."""

    def innermost(self) -> str: ...

    def stop(self, reason: str) -> None: ...


@dataclass(eq=False, slots=True)
class Watch:
    """A context manager that puts an outermost call into JavaScript under the watchdog.

    It samples: what the thread took since the last tick is the script's if the script runs now.
    """

    script: Watched
    time_factor: float
    """A multiple of the limit on processor time. 0 is for work that takes what it needs."""
    clock: int = field(default_factory=_thread_clock)
    last_seen: tuple[float, int, float] | None = None
    used: float = 0.0
    waited: float = 0.0
    growth: int = 0
    named: bool = False

    def __enter__(self) -> None:
        _watchdog.watches[self] = None
        if not _watchdog.awake.is_set():
            _watchdog.wake()

    def __exit__(self, *_: object) -> None:
        with _watchdog.stopping:
            del _watchdog.watches[self]

    def inspect(self, memory: int, cpu_limit: float) -> None:
        now = time.clock_gettime(self.clock), memory, time.monotonic()
        last, self.last_seen = self.last_seen or now, now
        if self.script.waiting_for_chain:
            return
        self.used += now[0] - last[0]
        self.waited += now[2] - last[2]
        # A script that only waits is not the one that made the process grow.
        if now[0] - last[0] >= TICK_SECONDS / 100:
            self.growth += memory - last[1]
        slow = self.used > SLOW_SECONDS or self.waited > SLOW_WAIT_SECONDS
        if not self.named and (slow or self.growth > NOTABLE_GROWTH):
            self.named = True
            hook = self.script.innermost()
            log.warning("JavaScript is still running", hook=hook, grown_bytes=self.growth)
        too_big = self.growth > (PRESSED_GROWTH if memory > PRESSED_BYTES else MAX_GROWTH)
        limit = cpu_limit * self.time_factor
        if self.time_factor and (0 < limit < self.used or too_big):
            self.time_factor = 0
            self._stop("took too much memory" if too_big else f"ran for over {limit:g} seconds")

    def _stop(self, reason: str) -> None:
        # Once the call has ended, its runtime may be freed, or serve another request.
        with _watchdog.stopping:
            if self in _watchdog.watches:
                self.script.stop(reason)


class _Watchdog:
    def __init__(self) -> None:
        self.watches: dict[Watch, None] = {}
        self.awake = threading.Event()
        self.stopping = threading.Lock()
        self._cpu_limit = _cpu_limit()
        self._unstarted = threading.Lock()

    def wake(self) -> None:
        self.awake.set()
        if self._unstarted.acquire(blocking=False):
            threading.Thread(target=self._run, name="js-watchdog", daemon=True).start()

    def _run(self) -> None:
        while self.awake.wait():
            time.sleep(TICK_SECONDS)
            self.awake.clear()
            if self.watches:
                self.awake.set()
                self._inspect()

    def _inspect(self) -> None:
        import psutil

        memory = psutil.Process().memory_info().rss
        for watch in list(self.watches):
            try:
                watch.inspect(memory, self._cpu_limit)
            except OSError:  # Its thread has ended since, and the clock with it.
                continue


_watchdog = _Watchdog()
