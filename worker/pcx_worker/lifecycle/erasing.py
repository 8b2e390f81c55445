"""The `erase` operation: a record's content leaves every file that the worker keeps."""

from pathlib import Path
from typing import Any

from pcx_worker.backups.catalog import list_backups
from pcx_worker.backups.space import database_bytes, require_space
from pcx_worker.errors import CommandError, MissingError
from pcx_worker.history import erasure
from pcx_worker.reads.search.stored import purge_deleted_text
from pcx_worker.runtime import Runtime
from pcx_worker.store.gate import WriteTicket


def erase_record(runtime: Runtime, name: str, record_id: str, backups_dir: Path) -> dict[str, Any]:
    """Return what was found, with the ids of the backups that still hold the content."""
    app = runtime.app
    collection = app.collections.get(name)
    if collection is None or collection.is_view:
        raise CommandError(f"there is no collection {name} with rows of its own", "not_found")
    if not app.db.gate.is_open:
        raise CommandError("the app is locked for maintenance; unlock it first", "bad_request")
    # The whole database is written again, through its log.
    require_space((app.data_dir, database_bytes(app.db.path)))
    with WriteTicket("erase"):
        try:
            found = erasure.erase(app, collection, record_id)
        except MissingError as error:
            raise CommandError(str(error), "not_found") from None
        with app.transaction() as transaction:
            purge_deleted_text(transaction.connection)
        is_compact = app.db.compact()
        if runtime.reads:
            runtime.reads.discard_snapshots()
    if not is_compact:
        raise CommandError(
            "the record is erased, but a long read kept its old text in the write-ahead log; "
            "run the command again"
        )
    holders = [
        backup.folder.name
        for backup in list_backups(backups_dir)
        if erasure.holds_content(backup.database, collection, record_id)
    ]
    return found | {"backups": holders}
