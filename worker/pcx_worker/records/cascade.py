"""Bounds a delete's cascade: its depth on the call stack, and how long it holds up other writes."""

import math
import os
import time
from collections.abc import Callable

import apsw

from pcx_worker.errors import BadRequestError, StartupError

LIMIT_VARIABLE = "PCX_CASCADE_SECONDS"
# Less than the 30 s after which a supervisor takes a transaction for stuck.
DEFAULT_SECONDS = 20.0
# Up to this depth a delete returns only when its dependants are gone, as hooks expect.
MAX_NESTED_DELETES = 8


def configured_seconds() -> float:
    """How long a server lets one delete's cascade run."""
    text = os.environ.get(LIMIT_VARIABLE, "")
    try:
        seconds = float(text) if text else DEFAULT_SECONDS
    except ValueError:
        raise StartupError(f"{LIMIT_VARIABLE} must be a number, not {text!r}") from None
    return seconds if seconds > 0 else math.inf


class Cascade:
    """Runs the steps of a transaction's cascades. Each outermost one has `seconds` in all."""

    _RECORDS = "the records that point at this one"

    def __init__(self, connection: apsw.Connection, seconds: float) -> None:
        self._connection = connection
        self._seconds = seconds
        self._deadline = math.inf
        self._depth = 0
        self._deferred: list[Callable[[], None]] = []

    @property
    def defers(self) -> bool:
        """Whether `run` would keep its step for later."""
        return self._depth >= MAX_NESTED_DELETES

    def run(self, step: Callable[[], None]) -> None:
        if self.defers:
            self._deferred.append(step)
            return
        if not self._depth:
            self._start_clock()
        self._depth += 1
        try:
            step()
            while self._depth == 1 and self._deferred:
                self.check_time()
                self._deferred.pop()()
        finally:
            self._depth -= 1

    def check_time(self) -> None:
        if time.monotonic() <= self._deadline:
            return
        # Or else a hook that catches the refusal could commit half of the cascade.
        if self._connection.in_transaction:
            self._connection.execute("ROLLBACK")
        raise BadRequestError(
            f"Nothing was deleted: {self._RECORDS} took over {self._seconds:g} seconds to delete "
            f"or unlink. Delete some of them first, or raise {LIMIT_VARIABLE}"
        )

    def _start_clock(self) -> None:
        self._deadline = time.monotonic() + self._seconds


class Truncation(Cascade):
    """Gives all the deletes that empty a collection, with their cascades, `seconds` together."""

    _RECORDS = "the collection's records and those that point at them"

    def __init__(self, connection: apsw.Connection, seconds: float) -> None:
        super().__init__(connection, seconds)
        super()._start_clock()

    def _start_clock(self) -> None:
        """The clock is already running."""
