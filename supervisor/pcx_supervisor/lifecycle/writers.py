"""The processes that may write to an app's database: its workers and its one-shot commands."""

from collections.abc import Callable

import trio

IsCrash = Callable[[int], bool]
"""Judges a process's exit status."""


class Writers:
    """The running writers of one app, and a count of those that have crashed."""

    def __init__(self) -> None:
        self._running: dict[trio.Process, IsCrash] = {}
        self._crashes = 0

    def add(self, process: trio.Process, is_crash: IsCrash = lambda status: status < 0) -> None:
        self.count_crashes()  # Which also forgets those that have ended.
        self._running[process] = is_crash

    def count_crashes(self) -> int:
        """Returns how many have crashed so far."""
        for process, is_crash in list(self._running.items()):
            if (status := process.poll()) is not None:
                del self._running[process]
                self._crashes += is_crash(status)
        return self._crashes
