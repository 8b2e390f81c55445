"""A value read from the database and kept until something changes it."""

from collections.abc import Callable
from typing import Generic, TypeVar

import apsw

from pcx_worker.store.database import Database

T = TypeVar("T")


class Cached(Generic[T]):
    """A cached value. Only the transaction that changes it sees the change before the commit."""

    def __init__(self, db: Database, load: Callable[[apsw.Connection], T]) -> None:
        self._db = db
        self._load = load
        self._version = 0
        self._dirty = False
        self._entry: tuple[int, int, T] | None = None
        db.observe(self)

    def get(self) -> T:
        transaction = self._db.current
        if transaction and self._dirty:
            if self not in transaction.state:
                transaction.state[self] = self._load(transaction.connection)
            own: T = transaction.state[self]
            return own
        # Read the stamps first: a change during the load then leaves a stale stamp, not stale data.
        epoch, version, entry = self._db.epoch, self._version, self._entry
        if entry and entry[0] == epoch and entry[1] == version:
            return entry[2]
        with self._db.reading() as connection:
            value = self._load(connection)
        self._entry = epoch, version, value
        return value

    def invalidate(self) -> None:
        """Drop the cached value. Call this after writing what it is read from."""
        if transaction := self._db.current:
            self._dirty = True
            transaction.state.pop(self, None)
        else:
            self._version += 1

    def began(self, connection: apsw.Connection) -> None:
        return

    def committing(self, connection: apsw.Connection) -> None:
        return

    def ended(self, connection: apsw.Connection, committed: bool) -> None:
        if self._dirty:
            self._dirty = False
            self._version += 1
