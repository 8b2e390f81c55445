"""A time limit on queries whose cost the server did not choose."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import apsw

from pcx_worker.records.filters.syntax import FilterError

# SQLite forgets an interrupt that comes between two statements.
_SECONDS_BETWEEN_INTERRUPTS = 0.01


class _Watchdog:
    """A thread that interrupts overdue queries. SQLite notices at the next row.

    A progress handler would not do. It is called after a number of steps, and one step can be a
    LIKE that takes seconds; called often enough for that, it would fight for the GIL.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._deadlines: dict[apsw.Connection, float] = {}
        self._wakes_at = math.inf

    def watch(self, connection: apsw.Connection, deadline: float) -> None:
        with self._changed:
            if self._wakes_at == math.inf:
                threading.Thread(target=self._run, name="query-watchdog", daemon=True).start()
            self._deadlines[connection] = deadline
            if deadline < self._wakes_at:
                self._wakes_at = deadline
                self._changed.notify()

    def release(self, connection: apsw.Connection) -> None:
        with self._changed:
            del self._deadlines[connection]

    def _run(self) -> None:
        with self._changed:
            while True:
                self._changed.wait(max(self._wakes_at - time.monotonic(), 0))
                self._wakes_at = min(self._deadlines.values(), default=math.inf)
                if not self._deadlines:
                    return
                now = time.monotonic()
                for connection, deadline in self._deadlines.items():
                    if deadline <= now:
                        self._wakes_at = now + _SECONDS_BETWEEN_INTERRUPTS
                        with suppress(apsw.ConnectionClosedError):
                            connection.interrupt()


_watchdog = _Watchdog()


@contextmanager
def within(seconds: float, connection: apsw.Connection) -> Iterator[None]:
    """Limit the block's queries to `seconds`, after which they raise FilterError."""
    _watchdog.watch(connection, time.monotonic() + seconds)
    try:
        yield
    except apsw.InterruptError:
        raise FilterError(f"the query ran for more than {seconds:g} seconds") from None
    finally:
        _watchdog.release(connection)
