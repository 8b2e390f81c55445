"""Spaces out the whole copies that faults cause, so that a crash loop cannot fill the bucket."""

COPIES_AT_ONCE = 3
BYTES_A_SECOND = 1024 * 1024
LONGEST_WAIT = 15 * 60


class Pacing:
    """A token bucket of COPIES_AT_ONCE copies. Each refills in the time that its size costs."""

    def __init__(self) -> None:
        self._full_at = float("-inf")

    def admit(self, size: int, now: float) -> float:
        """Counts a copy of `size` bytes and returns 0, or returns the seconds that it must wait."""
        cost = min(size / BYTES_A_SECOND, LONGEST_WAIT)
        self._full_at = max(min(self._full_at, now + COPIES_AT_ONCE * cost), now)
        if (wait := self._full_at - now - (COPIES_AT_ONCE - 1) * cost) > 0:
            return wait
        self._full_at += cost
        return 0
