"""Keeps a write from building on a record that has changed since it was loaded.

A request loads its record and checks its rule before it has the write connection, so that hooks,
uploads and bcrypt hold up nobody. What it relied on is a `Premise`, which is checked again once it
has the connection. It has written nothing by then, so only the writes of others can break it.
"""

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

import apsw

from pcx_worker.errors import ConflictError, NotFoundError
from pcx_worker.records import lookup
from pcx_worker.records.catalog import RecordSource
from pcx_worker.records.record import Record

CHANGED = "The record changed during this request. Read it again, then retry"

_queues: WeakValueDictionary[Hashable, threading.Condition] = WeakValueDictionary()
_queues_lock = threading.Lock()


class Premise(threading.local):
    """A database observer that runs a check as each of this thread's transactions begins."""

    _check: Callable[[], None] | None = None

    @contextmanager
    def holding(self, check: Callable[[], None]) -> Iterator[None]:
        """Run `check`, which may raise, as each transaction begins, until one commits."""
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


premise = Premise()


def stored_row(source: RecordSource, record: Record) -> Record:
    """The record as it is stored now. Call it in the transaction."""
    stored = lookup.by_id(source, source.collections.require(record.collection), record.stored_id)
    if stored is None:
        raise NotFoundError
    return stored


def require_unchanged(record: Record, stored: Record, names: Iterable[str]) -> None:
    """Raise a conflict if any of these fields has changed since `record` was loaded."""
    loaded = record.original().columns
    if any(stored.columns[name] != loaded[name] for name in names):
        raise ConflictError(CHANGED)


def queue_for(key: Hashable) -> threading.Condition:
    """A lock for requests that would break one another's premise, as two `count+` do.

    Never take it with the write connection held: its holder may be waiting for that.
    """
    with _queues_lock:
        return _queues.setdefault(key, threading.Condition())
