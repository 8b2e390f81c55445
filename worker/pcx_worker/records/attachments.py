"""Keeping storage in step with a record's file fields.

New files are on disk before the commit that names them, and old ones go after the commit that
drops them. So a committed row never names a missing file, and `settle` removes what a crash left.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import apsw

from pcx_worker.errors import MissingError
from pcx_worker.files import unsettled
from pcx_worker.log import log
from pcx_worker.records import lookup
from pcx_worker.records.record import Record
from pcx_worker.store.errors import DurabilityError

if TYPE_CHECKING:
    from pcx_worker.app import App

Step = Callable[[], None]


@contextmanager
def uploading(app: "App", record: Record) -> Iterator[None]:
    """Store the record's new files around the block that writes its row."""
    files = [
        file
        for field in record.collection.layout.files
        for file in record.unsaved_files(field.name)
    ]
    withdraw, tidy = _undertake(app, record, {file.name for file in files})
    if outer := app.db.current:
        outer.after_rollback(lambda _: tidy())
    try:
        for file in files:
            app.storage.put(app.storage.path(record, file.name), file)
        yield
    except DurabilityError:
        # The row may have been committed all the same.
        raise
    except BaseException:
        # The row may name them even so: by an earlier save, or if the error came after its write.
        app.db.once_committed(tidy)
        raise
    record.new_files = {}
    app.db.once_committed(withdraw)


def release_replaced(app: "App", record: Record) -> None:
    """Call in the transaction, before the row is updated or deleted."""
    stored, transaction = lookup.by_id(app, record.collection, record.stored_id), app.db.current
    if stored is None or transaction is None or not (before := _names(stored)):
        return
    withdraw, tidy = _undertake(app, stored, before)
    transaction.after_commit(tidy)
    transaction.after_rollback(lambda _: withdraw())


def settle(app: "App", abandoned_notes: Iterable[Path]) -> None:
    """Finish the work of writes that a crash cut short."""
    for path in abandoned_notes:
        with _warning_of_failure():
            if note := unsettled.read_note(path):
                app.storage.remove_partial_files(note.collection, note.record)
                _remove_unnamed(app, note.collection, note.record, set(note.names))
            path.unlink()


def _undertake(app: "App", record: Record, names: set[str]) -> tuple[Step, Step]:
    """Notes the files. Both steps end the note; the second first removes those left unnamed."""
    owner = record.collection.id, record.stored_id or record.id
    withdraw = unsettled.write_note(app.data_dir, *owner, sorted(names))

    def tidy() -> None:
        with _warning_of_failure():
            _remove_unnamed(app, *owner, names)
            withdraw()

    return withdraw, tidy


def _remove_unnamed(app: "App", collection_id: str, record_id: str, names: set[str]) -> None:
    """The only way that a record's file goes: the committed row has the last word."""
    collection = app.collections.get(collection_id)
    record = lookup.by_id(app, collection, record_id) if collection else None
    for name in names - (_names(record) if record else set()):
        with suppress(MissingError):
            app.storage.remove(app.storage.locate(collection_id, record_id, name))


def _names(record: Record) -> set[str]:
    return {
        name for field in record.collection.layout.files for name in record.get_list(field.name)
    }


@contextmanager
def _warning_of_failure() -> Iterator[None]:
    """The note then stays, and the next start tries again."""
    try:
        yield
    except (OSError, MissingError, apsw.Error) as error:
        log.warning("cannot clear up the files of a write", error=str(error))
