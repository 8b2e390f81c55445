"""Measures how fast clients send and read, and chooses those that give way when room runs out."""

import math
from collections.abc import Mapping
from typing import TypeVar

import trio

T = TypeVar("T")

# A transfer this fast ends soon, so it is never given up.
FAST_BYTES_PER_SECOND = 64 * 1024
# Bytes count less as they age, so that a quick start does not excuse a trickle.
AVERAGE_SECONDS = 2.0
# A younger transfer has had no time to show its speed.
MEASURED_AFTER_SECONDS = 1.0


class Transfer:
    """The recent speed of one request, or of one answer."""

    __slots__ = ("_began", "_noted_at", "_speed")

    def __init__(self, size: int = 0) -> None:
        self._began = self._noted_at = trio.current_time()
        self._speed = size / AVERAGE_SECONDS

    def note(self, size: int) -> None:
        now = trio.current_time()
        self._speed, self._noted_at = self.speed(now) + size / AVERAGE_SECONDS, now

    def speed(self, now: float) -> float:
        """Bytes a second, as a moving average."""
        return self._speed * math.exp((self._noted_at - now) / AVERAGE_SECONDS)

    def is_under(self, speed: float, now: float) -> bool:
        return now - self._began > MEASURED_AFTER_SECONDS and self.speed(now) < speed


def slowest(transfers: Mapping[T, Transfer]) -> list[T]:
    """The owners of the transfers that may be given up, the slowest first.

    The faster half is spared. Otherwise a flood of transfers that are too young to be given up
    would push out an ordinary upload.
    """
    now = trio.current_time()
    speeds = {owner: transfer.speed(now) for owner, transfer in transfers.items()}
    slower_half = sorted(speeds, key=speeds.__getitem__)[: (len(speeds) + 1) // 2]
    return [each for each in slower_half if transfers[each].is_under(FAST_BYTES_PER_SECOND, now)]
