"""A time limit on queries whose cost the server did not choose."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import apsw

from pcx_worker.records.filters.syntax import FilterError

# About a millisecond of SQLite's work.
_STEPS_BETWEEN_CLOCK_CHECKS = 50_000


@contextmanager
def within(seconds: float, connection: apsw.Connection) -> Iterator[None]:
    """Statements of the block end in FilterError once the time is up."""
    deadline = time.monotonic() + seconds
    connection.set_progress_handler(
        lambda: time.monotonic() > deadline, _STEPS_BETWEEN_CLOCK_CHECKS, id=within
    )
    try:
        yield
    except apsw.InterruptError:
        raise FilterError(f"the query ran for more than {seconds:g} seconds") from None
    finally:
        connection.set_progress_handler(None, id=within)
