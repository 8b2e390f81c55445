"""Closing the gap between a rule that was judged outside a transaction and the write it admits.

The check is repeated when the request takes the write connection, whether a hook or the save takes
it. The request has written nothing by then, so only the writes of others can change the verdict.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import apsw


class Recheck(threading.local):
    """An observer of the database."""

    _check: Callable[[], None] | None = None

    @contextmanager
    def armed(self, check: Callable[[], None]) -> Iterator[None]:
        """`check` begins each of this thread's transactions until one commits. It may raise."""
        self._check = check
        try:
            yield
        finally:
            self._check = None

    def began(self, connection: apsw.Connection) -> None:
        if self._check:
            self._check()

    def committing(self, connection: apsw.Connection) -> None:
        return

    def ended(self, connection: apsw.Connection, committed: bool) -> None:
        if committed:
            self._check = None


recheck = Recheck()
