"""Memory and time limits on a process.

Each watcher returns only when the process has exceeded its limit, with a reason that follows the
words "the worker". The caller ends the process.
"""

import contextlib
import itertools
from collections.abc import Awaitable, Callable

import psutil
import trio

from pcx_supervisor.config.values import format_duration, format_size

Watcher = Callable[[int], Awaitable[str]]
"""Takes the process id."""

_INTERVAL = 0.25
# With no limit there is only a reload to notice.
_UNLIMITED_INTERVAL = 1
# Finding the children means reading every process of the machine.
_CHECKS_PER_CHILD_SEARCH = 20


def memory(limit: Callable[[], int | None]) -> Watcher:
    async def watch(pid: int) -> str:
        checks, children = itertools.count(), 0
        while True:
            await trio.sleep(_INTERVAL if limit() else _UNLIMITED_INTERVAL)
            if not (allowed := limit()):
                continue
            own = resident_bytes(pid)
            if next(checks) % _CHECKS_PER_CHILD_SEARCH == 0 or own + children > allowed:
                children = _resident_bytes_of_children(pid)
            if limit_exceeded := excess(own + children, allowed):
                return limit_exceeded

    return watch


def excess(used: int, limit: int | None) -> str | None:
    if limit is None or used <= limit:
        return None
    return f"used {format_size(used)} of memory; memory_limit is {format_size(limit)}"


def deadline(seconds: float) -> Watcher:
    async def watch(_: int) -> str:
        await trio.sleep(seconds)
        return f"did not end in {format_duration(seconds)}; see start_timeout"

    return watch


def stall(seconds: float) -> Watcher:
    """Limits the time without progress. Even copying from a slow disk uses processor time."""

    async def watch(pid: int) -> str:
        used, still_for = None, 0.0
        while still_for < seconds:
            await trio.sleep(_INTERVAL)
            before, used = used, cpu_seconds(pid)
            still_for = still_for + _INTERVAL if used is not None and used == before else 0
        return f"made no progress for {format_duration(seconds)}; check the disk"

    return watch


def resident_bytes(pid: int) -> int:
    with contextlib.suppress(psutil.Error):
        return psutil.Process(pid).memory_info().rss
    return 0


def cpu_seconds(pid: int) -> float | None:
    with contextlib.suppress(psutil.Error):
        return sum(psutil.Process(pid).cpu_times()[:4])
    return None


def _resident_bytes_of_children(pid: int) -> int:
    with contextlib.suppress(psutil.Error):
        children = psutil.Process(pid).children(recursive=True)
        return sum(resident_bytes(child.pid) for child in children)
    return 0
