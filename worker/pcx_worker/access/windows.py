"""Counting events per key in fixed time windows, with bounded memory."""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable

MAX_KEYS = 50_000


class Windows:
    """Counts events per key in fixed time windows.

    A key's window opens at its first event. Past `max_keys`, the oldest window is dropped.
    """

    def __init__(
        self, max_keys: int = MAX_KEYS, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._max_keys = max_keys
        self._clock = clock
        self._lock = threading.Lock()
        self._open: OrderedDict[Hashable, tuple[float, int]] = OrderedDict()

    def wait(self, key: Hashable, limit: int) -> int:
        """Seconds until `key` is under its limit again; 0 if it is now."""
        end, count = self._open.get(key, (0.0, 0))
        return max(0, math.ceil(end - self._clock())) if count >= limit else 0

    def take(self, key: Hashable, limit: int, seconds: float) -> int:
        """Count an event if it is allowed. Return 0 if so, or else the seconds to wait."""
        with self._lock:
            if wait := self.wait(key, limit):
                return wait
            now = self._clock()
            end, count = self._open.get(key, (0.0, 0))
            if end <= now:
                self._open.pop(key, None)
                end, count = now + seconds, 0
            self._open[key] = end, count + 1
            while len(self._open) > self._max_keys or next(iter(self._open.values()))[0] <= now:
                self._open.popitem(last=False)
            return 0

    def forget(self, key: Hashable) -> None:
        with self._lock:
            self._open.pop(key, None)
