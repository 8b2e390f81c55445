"""What is running now, so that a health probe can name a wedged hook or transaction."""

import time
from dataclasses import dataclass

_running: dict["Activity", None] = {}


@dataclass(eq=False, slots=True)
class Activity:
    """A context manager that lists `name` as running for as long as it is open."""

    name: str
    started: float = 0.0

    def __enter__(self) -> None:
        self.started = time.monotonic()
        _running[self] = None

    def __exit__(self, *_: object) -> None:
        del _running[self]

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started


def running() -> list[Activity]:
    """Oldest first."""
    return list(_running)
