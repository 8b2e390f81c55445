"""Removes a record's content from its row, the history, `audit_log` and the file store."""

from pathlib import Path
from typing import Any

import apsw

from pcx_worker.errors import MissingError
from pcx_worker.files.store import file_key
from pcx_worker.history import entries
from pcx_worker.history.recorder import AUDIT_LOG
from pcx_worker.records import accounts, lookup, writes
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import Field
from pcx_worker.records.record import Record
from pcx_worker.records.repository import Repository
from pcx_worker.records.schema.indexes import is_in_unique_key
from pcx_worker.store.sql import quote
from pcx_worker.values.wire import encode_stored

# These hold the record's place among the others, and decide who sees it.
_KEPT_TYPES = ("relation", "select", "bool", "autodate", "password")
_KEPT_NAMES = ("id", "revision", "tokenKey")
_AUDITED_RECORD = ("record", "record_id")


def erase(repo: Repository, collection: Collection, record_id: str) -> dict[str, Any]:
    """Erase a record, deleted or not, and return what was found. No rule or hook applies."""
    folder = file_key(collection.id, record_id)
    files = [each for each in repo.files.list(f"{folder}/") if "/thumbs_" not in each.key]
    with repo.db.transaction() as transaction:
        connection = transaction.connection
        if record := lookup.by_id(repo, collection, record_id):
            _blank(repo, record)
        found = {
            "row": record is not None,
            "historyEntries": _erase_history(connection, collection, record_id),
            "auditEntries": _erase_audit_log(repo, connection, collection, record_id),
            "files": len(files),
        }
    if not any(found.values()):
        raise MissingError(f"{collection.name} has no record {record_id!r}, and no trace of one")
    repo.files.delete(folder)
    return found


def holds_content(database: Path, collection: Collection, record_id: str) -> bool:
    """Whether a backup's database has anything of the record that `erase` would remove."""
    flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
    connection = apsw.Connection(f"{database.as_uri()}?immutable=1", flags=flags)
    try:
        clause = "record = ? AND collection = ? ORDER BY position DESC LIMIT 1"
        if last := list(entries.select(connection, clause, (record_id, collection.id))):
            return last[0].origin != "erased"
        name = connection.execute(
            "SELECT name FROM _collections WHERE id = ?", (collection.id,)
        ).get
        places = [(name, "id"), *((AUDIT_LOG, column) for column in _AUDITED_RECORD)]
        return any(
            connection.execute(
                f"SELECT 1 FROM {quote(table)} WHERE {column} = ? LIMIT 1", (record_id,)
            ).get
            for table, column in places
            if table
            and connection.table_exists("main", table)
            and _has_column(connection, table, column)
        )
    finally:
        connection.close(force=True)


def _has_column(connection: apsw.Connection, table: str, column: str) -> bool:
    query = "SELECT 1 FROM pragma_table_info(?) WHERE name = ?"
    return bool(connection.execute(query, (table, column)).get)


def _blank(repo: Repository, record: Record) -> None:
    for field in record.collection.fields:
        if field.type not in _KEPT_TYPES and field.name not in _KEPT_NAMES:
            record.set(field.name, _stand_in(record, field))
    if record.collection.is_auth:
        record.discard_password()
        accounts.forget_logins(repo, record)
    writes.save(repo, record, checked=False, hooks=False)


def _stand_in(record: Record, field: Field) -> object:
    """What takes a value's place: a blank, unless a unique key or the field needs more."""
    is_unique = is_in_unique_key(record.collection.indexes, field.name)
    if not record[field.name] or not (is_unique or field.required):
        return None
    texts = {
        "text": f"erased-{record.id}" if is_unique else "erased",
        "editor": "erased",
        "email": f"{record.id}@erased.invalid",
        "url": f"https://erased.invalid/{record.id}",
    }
    return texts.get(field.type, record[field.name] if is_unique and field.type != "file" else None)


def _erase_history(connection: apsw.Connection, collection: Collection, record_id: str) -> int:
    """Entries keep who wrote which fields and when, and lose the values."""
    # All are read before any is written, and each is let go at once, since they may be large.
    rows = [
        (*(_without_values(each) for each in (entry.before, entry.after)), entry.position)
        for entry in entries.select(
            connection, "record = ? AND collection = ?", (record_id, collection.id)
        )
    ]
    for row in rows:
        connection.execute(
            f"""UPDATE {entries.TABLE} SET "before" = ?, "after" = ?, origin = 'erased'
            WHERE position = ?""",
            row,
        )
    return len(rows)


def _without_values(values: entries.Values) -> str | None:
    return encode_stored(dict.fromkeys(values)) if values else None


def _erase_audit_log(
    repo: Repository, connection: apsw.Connection, collection: Collection, record_id: str
) -> int:
    """For the conventions' table, and for an app's own that keeps its values in JSON fields."""
    log = repo.collections.get(AUDIT_LOG)
    if log is None or log.is_view:
        return 0
    values = [f"{quote(field.name)} = NULL" for field in log.fields if field.type == "json"]
    named = [f"{name} = :id" for name in _AUDITED_RECORD if log.field(name)]
    if not (values and named):
        return 0
    same_table = "collection IN (:name, :collection)" if log.field("collection") else "TRUE"
    connection.execute(
        f"UPDATE {AUDIT_LOG} SET {', '.join(values)} WHERE ({' OR '.join(named)}) AND {same_table}",
        {"id": record_id, "name": collection.name, "collection": collection.id},
    )
    return connection.changes()
