"""Accounts that are kept but may not log in.

A collection's own bool field `disabled` says so. For a collection without one, pcx keeps a list in
a table of its own, which is made when the first such account is disabled.
"""

from typing import TYPE_CHECKING

from pcx_worker.records.collection import Collection
from pcx_worker.records.record import Record

if TYPE_CHECKING:
    from pcx_worker.app import App

FIELD = "disabled"
TABLE = "_pcx_disabled_accounts_v1"
_IS_ACCOUNT = "collectionRef = ? AND recordRef = ?"


def is_disabled(app: "App", record: Record) -> bool:
    return is_flagged(record) or _is_listed(app, record)


def is_flagged(record: Record) -> bool:
    return _has_field(record.collection) and bool(record.get(FIELD))


def set_disabled(app: "App", record: Record, disabled: bool) -> None:
    """Either way, the tokens issued so far are void."""
    key = record.collection.id, record.id
    with app.transaction() as transaction:
        execute = transaction.connection.execute
        if _is_listed(app, record):
            execute(f"DELETE FROM {TABLE} WHERE {_IS_ACCOUNT}", key)
        if _has_field(record.collection):
            record.set(FIELD, disabled)
        elif disabled:
            execute(
                f"CREATE TABLE IF NOT EXISTS {TABLE} "
                "(collectionRef TEXT, recordRef TEXT, PRIMARY KEY (collectionRef, recordRef))"
            )
            execute(f"INSERT INTO {TABLE} VALUES (?, ?)", key)
        record.refresh_token_key()
        # An old account that no longer passes validation must still be easy to lock out.
        app.save(record, validate=False)


def _has_field(collection: Collection) -> bool:
    field = collection.layout.fields.get(FIELD)
    return field is not None and field.type == "bool"


def _is_listed(app: "App", record: Record) -> bool:
    with app.db.reading() as connection:
        return bool(
            connection.execute("SELECT 1 FROM sqlite_schema WHERE name = ?", (TABLE,)).get
            and connection.execute(
                f"SELECT 1 FROM {TABLE} WHERE {_IS_ACCOUNT}", (record.collection.id, record.id)
            ).get
        )
