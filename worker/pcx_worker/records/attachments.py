"""Keeps the file store in step with a record's file fields.

New files are on disk before the commit that names them, and old ones go after the commit that
drops them. So a committed row never names a missing file. `remove_orphans` cleans up after a crash.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import apsw

from pcx_worker.errors import MissingError
from pcx_worker.files import pending
from pcx_worker.files.store import file_key, thumbnails_key
from pcx_worker.log import log
from pcx_worker.records import lookup
from pcx_worker.records.collection import Collection
from pcx_worker.records.record import Record
from pcx_worker.records.repository import Repository
from pcx_worker.store.errors import DurabilityError

Step = Callable[[], None]


def key_of(record: Record, name: str) -> str:
    """The key of one of the record's files. Raises MissingError for a name that cannot be one."""
    return file_key(record.collection.id, record.stored_id or record.id, name)


def remove_collection(repo: Repository, collection: Collection) -> None:
    with suppress(MissingError):
        repo.files.delete(file_key(collection.id))


@contextmanager
def uploading(repo: Repository, record: Record) -> Iterator[None]:
    """Store the record's new files around the block that writes its row."""
    files = [
        file for field in record.collection.shape.files for file in record.unsaved_files(field.name)
    ]
    withdraw, tidy = _note(
        repo, (record.collection.id, record.stored_id or record.id), {file.name for file in files}
    )
    if outer := repo.db.current:
        outer.after_rollback(lambda _: tidy())
    try:
        for file in files:
            repo.files.put(key_of(record, file.name), file)
        yield
    except DurabilityError:
        # The row may have been committed all the same.
        raise
    except BaseException:
        # The row may name them even so: by an earlier save, or if the error came after its write.
        repo.db.once_committed(tidy)
        raise
    record.new_files = {}
    repo.db.once_committed(withdraw)


def release_replaced(repo: Repository, stored: Record) -> None:
    """Once the transaction commits, remove those of the stored row's files that it has lost."""
    release(repo, stored.collection.id, stored.id, file_names(stored))


def release(repo: Repository, collection_id: str, record_id: str, names: set[str]) -> None:
    """Once the transaction commits, remove those of these files that nothing names."""
    if not names or (transaction := repo.db.current) is None:
        return
    withdraw, tidy = _note(repo, (collection_id, record_id), names)
    transaction.after_commit(tidy)
    transaction.after_rollback(lambda _: withdraw())


def remove_orphans(repo: Repository, abandoned_notes: Iterable[Path]) -> None:
    """Finish the work of writes that a crash cut short."""
    for path in abandoned_notes:
        with _logging_failure():
            if note := pending.read_note(path):
                repo.files.delete_partial(file_key(note.collection, note.record))
                _remove_unreferenced(repo, note.collection, note.record, set(note.names))
            path.unlink()


def _note(repo: Repository, owner: tuple[str, str], names: set[str]) -> tuple[Step, Step]:
    """Write a note of the files. Both steps withdraw it; the second first removes the orphans."""
    withdraw = pending.write_note(repo.data_dir, *owner, sorted(names))

    def tidy() -> None:
        with _logging_failure():
            _remove_unreferenced(repo, *owner, names)
            withdraw()

    return withdraw, tidy


def _remove_unreferenced(
    repo: Repository, collection_id: str, record_id: str, names: set[str]
) -> None:
    """Delete those of `names` that neither the committed row nor history names."""
    collection = repo.collections.get(collection_id)
    record = lookup.by_id(repo, collection, record_id) if collection else None
    for name in names - (file_names(record) if record else set()):
        with suppress(MissingError):
            key = file_key(collection_id, record_id, name)
            if not repo.keeps_file(collection_id, record_id, name):
                repo.files.delete(key)
            repo.files.delete(thumbnails_key(key))


def file_names(record: Record) -> set[str]:
    return {name for field in record.collection.shape.files for name in record.get_list(field.name)}


@contextmanager
def _logging_failure() -> Iterator[None]:
    """Log a failed cleanup. Its note stays, so the next start tries again."""
    try:
        yield
    except (OSError, MissingError, apsw.Error) as error:
        log.warning("cannot clear up the files of a write", error=str(error))
