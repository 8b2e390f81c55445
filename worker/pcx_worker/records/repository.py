"""What writing records needs of an app."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from pcx_worker.files.store import FileStore
from pcx_worker.records.catalog import RecordSource
from pcx_worker.records.hooks import RecordHooks
from pcx_worker.records.record import Record
from pcx_worker.records.stages import Stages
from pcx_worker.store.transaction import Transaction

WriteListener = Callable[[Transaction, str, Record], None]
"""Called in the transaction with the action: after a row is written, or before it is deleted."""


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
