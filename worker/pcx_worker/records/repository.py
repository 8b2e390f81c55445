"""What writing records needs of an app."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from pcx_worker.files.store import FileStore
from pcx_worker.records.catalog import RecordSource
from pcx_worker.records.hooks import RecordHooks
from pcx_worker.records.origin import Origin
from pcx_worker.records.record import Record
from pcx_worker.records.stages import Stages
from pcx_worker.store.transaction import Transaction


class RowWrite(Struct, frozen=True):
    """One row's create, update or delete."""

    action: str
    record: Record
    before: Record | None
    """The row as it was stored, unless it is new."""
    origin: Origin


WriteListener = Callable[[Transaction, RowWrite], None]
"""Called in the transaction: after a row is written, or before it is deleted."""


class Repository(RecordSource, Protocol):
    """The interface that writes need. Only `App` implements it; hooks get it as `app`."""

    @property
    def data_dir(self) -> Path: ...

    @property
    def files(self) -> FileStore: ...

    @property
    def on(self) -> RecordHooks: ...

    @property
    def stages(self) -> Mapping[str, Stages]: ...

    @property
    def write_listeners(self) -> Sequence[WriteListener]: ...

    @property
    def cascade_seconds(self) -> float: ...

    def keeps_file(self, collection_id: str, record_id: str, name: str) -> bool:
        """Whether a file that its record no longer names is still wanted."""
