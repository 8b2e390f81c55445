"""Keeping a cascade of deletes, however long, off the call stack."""

from collections.abc import Callable

# Up to this depth a delete returns only when its dependants are gone, as hooks expect.
MAX_NESTED = 8


class Cascade:
    """One per transaction. Deeper steps run before the outermost delete returns."""

    def __init__(self) -> None:
        self._depth = 0
        self._deferred: list[Callable[[], None]] = []

    def run(self, step: Callable[[], None]) -> None:
        if self._depth >= MAX_NESTED:
            self._deferred.append(step)
            return
        self._depth += 1
        try:
            step()
            while self._depth == 1 and self._deferred:
                self._deferred.pop()()
        finally:
            self._depth -= 1
