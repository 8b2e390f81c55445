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
from pcx_worker.log import log
from pcx_worker.records import lookup
from pcx_worker.records.files import unsettled
from pcx_worker.records.record import Record
from pcx_worker.store.durability import DurabilityError

if TYPE_CHECKING:
    from pcx_worker.app import App


@contextmanager
def uploading(app: "App", record: Record) -> Iterator[None]:
    """Store the record's new files around the block that writes its row."""
    files = [
        file
        for field in record.collection.layout.files
        for file in record.unsaved_files(field.name)
    ]
    paths = [app.storage.path(record, file.name) for file in files]
    commits = record.commits
    withdraw = _note(app, record, [file.name for file in files])

    def discard(_: object = None) -> None:
        _remove(app, paths)
        withdraw()

    try:
        for path, file in zip(paths, files, strict=True):
            app.storage.put(path, file)
        yield
    except DurabilityError:
        # The row may have been committed all the same.
        raise
    except BaseException:
        # What runs after a commit can fail too, and then the row needs its files.
        if record.commits == commits:
            discard()
        else:
            withdraw()
        raise
    record.new_files = {}
    if transaction := app.db.current:
        transaction.after_rollback(discard)
        transaction.after_commit(withdraw)
    else:
        withdraw()


def release_replaced(app: "App", record: Record) -> None:
    """Call in the transaction, before the row is updated or deleted."""
    collection, record_id, transaction = record.collection, record.stored_id, app.db.current
    stored = lookup.by_id(app, collection, record_id)
    if stored is None or transaction is None or not (before := _names(stored)):
        return
    withdraw = _note(app, stored, sorted(before))

    def release() -> None:
        _remove_unnamed(app, collection.id, record_id, before)
        withdraw()

    transaction.after_commit(release)
    transaction.after_rollback(lambda _: withdraw())


def settle(app: "App", abandoned_notes: Iterable[Path]) -> None:
    """Finish the work of writes that a crash cut short."""
    for path in abandoned_notes:
        try:
            if note := unsettled.read_note(path):
                app.storage.remove_partial_files(note.collection, note.record)
                _remove_unnamed(app, note.collection, note.record, set(note.names))
            path.unlink()
        except (OSError, MissingError, apsw.Error) as error:
            log.warning("cannot clear up after a write", note=str(path), error=str(error))


def _note(app: "App", record: Record, names: list[str]) -> Callable[[], None]:
    record_id = record.stored_id or record.id
    return unsettled.write_note(app.data_dir, record.collection.id, record_id, names)


def _remove_unnamed(app: "App", collection_id: str, record_id: str, names: set[str]) -> None:
    collection = app.collections.get(collection_id)
    record = lookup.by_id(app, collection, record_id) if collection else None
    for name in names - (_names(record) if record else set()):
        with suppress(MissingError):
            _remove(app, [app.storage.locate(collection_id, record_id, name)])


def _names(record: Record) -> set[str]:
    return {
        name for field in record.collection.layout.files for name in record.get_list(field.name)
    }


def _remove(app: "App", paths: list[Path]) -> None:
    for path in paths:
        try:
            app.storage.remove(path)
        except OSError as error:
            log.warning("cannot remove a stored file", path=str(path), error=str(error))
