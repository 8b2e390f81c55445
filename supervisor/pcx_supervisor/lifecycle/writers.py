"""The processes that may write to an app's database: its workers and its one-shot commands."""

from collections.abc import Callable

import trio


class Writers:
    def __init__(self) -> None:
        self._running: dict[trio.Process, Callable[[], bool]] = {}
        self._crashes = 0

    def add(self, process: trio.Process, is_serving: Callable[[], bool] = lambda: False) -> None:
        self.count_crashes()  # Which also forgets those that have ended.
        self._running[process] = is_serving

    def count_crashes(self) -> int:
        """Returns how many have died so far. A command or a start that only failed has not."""
        for process, is_serving in list(self._running.items()):
            if (status := process.poll()) is not None:
                del self._running[process]
                self._crashes += status < 0 or (status > 0 and is_serving())
        return self._crashes
