"""Connections to the app's database that belong to no snapshot."""

import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import apsw

from pcx_worker.reads.errors import DeadlinePassed, SchemaChanged
from pcx_worker.reads.slots import Deadline
from pcx_worker.reads.snapshots.selection import Selection
from pcx_worker.reads.snapshots.snapshot import filters_read
from pcx_worker.reads.snapshots.storage import Storage
from pcx_worker.reads.sql.messages import Rules


class Sources:
    """A pool of connections that can run filters. Each has a scratch database as `copy`."""

    def __init__(self, new_storage: Callable[[], Storage], count: int) -> None:
        self._count = count
        self._mutex = threading.Lock()
        self._idle: queue.LifoQueue[Storage] = queue.LifoQueue()
        for _ in range(count):
            self._idle.put(new_storage())

    @contextmanager
    def borrowed(
        self, selections: Sequence[Selection], deadline: Deadline
    ) -> Iterator[apsw.Connection]:
        try:
            storage = self._idle.get(timeout=deadline.remaining)
        except queue.Empty:
            raise DeadlinePassed from None
        try:
            storage.deadline = deadline.at
            yield storage.connect(filters_read(selections))
        except BaseException:
            storage.disconnect()
            raise
        finally:
            self._idle.put(storage)

    def disconnect(self) -> None:
        with self._mutex:
            for storage in [self._idle.get() for _ in range(self._count)]:
                storage.disconnect()
                self._idle.put(storage)


@contextmanager
def one_moment(connection: apsw.Connection, rules: Rules) -> Iterator[None]:
    """A transaction on the schema that the rules were drawn from."""
    if connection.execute("BEGIN; PRAGMA main.schema_version").get != rules.schema_version:
        raise SchemaChanged
    yield
    connection.execute("COMMIT")
