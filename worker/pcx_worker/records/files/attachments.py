"""Keeping storage in step with a record's file fields.

New files are on disk before the commit that names them, and old ones go after the commit that
drops them. So a committed row never names a missing file.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from pcx_worker.errors import MissingError
from pcx_worker.log import log
from pcx_worker.records import lookup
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
            _remove(app, paths)
        raise
    record.new_files = {}
    if transaction := app.db.current:
        transaction.after_rollback(lambda _: _remove(app, paths))


def release_replaced(app: "App", record: Record) -> None:
    """Call in the transaction, before the row is updated or deleted."""
    collection, record_id, transaction = record.collection, record.stored_id, app.db.current
    stored = lookup.by_id(app, collection, record_id)
    if stored is None or transaction is None or not (before := _names(stored)):
        return

    def release() -> None:
        present = app.collections.get(collection.id)
        remaining = lookup.by_id(app, present, record_id) if present else None
        for name in before - (_names(remaining) if remaining else set()):
            with suppress(MissingError):
                _remove(app, [app.storage.path(stored, name)])

    transaction.after_commit(release)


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
