"""Accounts that are kept but may not log in.

A collection's own bool field `disabled` says so. For a collection without one, pcx keeps a list in
a table of its own, which is made when the first such account is disabled.
"""

import apsw

from pcx_worker.records import writes
from pcx_worker.records.catalog import RecordSource
from pcx_worker.records.collection import Collection
from pcx_worker.records.record import Record
from pcx_worker.records.repository import Repository

FIELD = "disabled"
TABLE = "_pcx_disabled_accounts_v1"
_IS_ACCOUNT = "collectionRef = ? AND recordRef = ?"


def is_disabled(source: RecordSource, record: Record) -> bool:
    return is_flagged(record) or _is_listed(source, record)


def is_flagged(record: Record) -> bool:
    return _has_field(record.collection) and bool(record.get(FIELD))


def set_disabled(source: Repository, record: Record, disabled: bool) -> None:
    """Disable or enable an account. Either way, the tokens issued so far are void."""
    key = record.collection.id, record.id
    with source.db.transaction() as transaction:
        execute = transaction.connection.execute
        if _is_listed(source, record):
            execute(f"DELETE FROM {TABLE} WHERE {_IS_ACCOUNT}", key)
        if _has_field(record.collection):
            record.set(FIELD, disabled)
        elif disabled:
            add_to_list(transaction.connection, key)
        record.refresh_token_key()
        # An old account that no longer passes validation must still be easy to lock out.
        writes.save(source, record, checked=False)


def add_to_list(connection: apsw.Connection, key: tuple[str, str]) -> None:
    """List an account, by the ids of its collection and of itself."""
    connection.execute(
        f"CREATE TABLE IF NOT EXISTS {TABLE} "
        "(collectionRef TEXT, recordRef TEXT, PRIMARY KEY (collectionRef, recordRef))"
    )
    connection.execute(f"INSERT OR IGNORE INTO {TABLE} VALUES (?, ?)", key)


def _has_field(collection: Collection) -> bool:
    field = collection.shape.fields.get(FIELD)
    return field is not None and field.type == "bool"


def _is_listed(source: RecordSource, record: Record) -> bool:
    with source.db.reading() as connection:
        return bool(
            connection.execute("SELECT 1 FROM sqlite_schema WHERE name = ?", (TABLE,)).get
            and connection.execute(
                f"SELECT 1 FROM {TABLE} WHERE {_IS_ACCOUNT}", (record.collection.id, record.id)
            ).get
        )
