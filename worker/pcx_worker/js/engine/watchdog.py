"""One thread that names long-running scripts in the log, and stops those that run away.

QuickJS lets go of the interpreter lock while it runs, so a loop in JavaScript cannot starve it.
"""

import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from pcx_worker.errors import StartupError
from pcx_worker.log import log

TICK_SECONDS = 0.25
SLOW_SECONDS = 2.0
SLOW_WAIT_SECONDS = 30.0
DEFAULT_CPU_SECONDS = 20.0
JOB_ALLOWANCE = 30
# What a script makes the worker hold for it is outside QuickJS's own heap limit.
NOTABLE_GROWTH = 64 * 1024 * 1024
MAX_GROWTH = 512 * 1024 * 1024


def _cpu_limit() -> float:
    text = os.environ.get("PCX_JS_CPU_SECONDS", "")
    try:
        return float(text) if text else DEFAULT_CPU_SECONDS
    except ValueError:
        raise StartupError(f"PCX_JS_CPU_SECONDS must be a number, not {text!r}") from None


def _thread_clock() -> int:
    """The processor time of this thread where another can read it, else the time of day."""
    find = getattr(time, "pthread_getcpuclockid", None)
    return find(threading.get_ident()) if find else time.CLOCK_MONOTONIC


@dataclass(eq=False, slots=True)
class Watch:
    """A context manager around an outermost call into JavaScript."""

    running: Callable[[], str]
    """Names the innermost handler."""
    stop: Callable[[str], None]
    allowance: float
    """A multiple of the limit on processor time. 0 is for work that takes what it needs."""
    clock: int = field(default_factory=_thread_clock)
    first_seen: tuple[float, int, float] | None = None
    named: bool = False

    def __enter__(self) -> None:
        _watchdog.watches[self] = None
        if not _watchdog.awake.is_set():
            _watchdog.wake()

    def __exit__(self, *_: object) -> None:
        del _watchdog.watches[self]

    def inspect(self, memory: int, cpu_limit: float) -> None:
        now = time.clock_gettime(self.clock)
        self.first_seen = self.first_seen or (now, memory, time.monotonic())
        used, growth = now - self.first_seen[0], memory - self.first_seen[1]
        # A script that only waits is not the one that made the process grow.
        growth = growth if used >= TICK_SECONDS / 5 else 0
        slow = used > SLOW_SECONDS or time.monotonic() - self.first_seen[2] > SLOW_WAIT_SECONDS
        if not self.named and (slow or growth > NOTABLE_GROWTH):
            self.named = True
            log.warning("JavaScript is still running", hook=self.running(), grown_bytes=growth)
        limit, too_big = cpu_limit * self.allowance, growth > MAX_GROWTH
        if self.allowance and (0 < limit < used or too_big):
            self.allowance = 0
            self.stop("took too much memory" if too_big else f"ran for over {limit:g} seconds")


class _Watchdog:
    def __init__(self) -> None:
        self.watches: dict[Watch, None] = {}
        self.awake = threading.Event()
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
