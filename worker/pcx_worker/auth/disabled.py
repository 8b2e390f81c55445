"""Accounts that are kept but may not log in.

A collection's own bool field `disabled` says so. For a collection without one, pcx keeps a list in
a row of `_params` that PocketBase never reads.
"""

from functools import lru_cache
from typing import TYPE_CHECKING

from pcx_worker.errors import StartupError
from pcx_worker.records.collection import Collection
from pcx_worker.records.record import Record
from pcx_worker.records.wire import decode_json, encode_stored

if TYPE_CHECKING:
    from pcx_worker.app import App

FIELD = "disabled"
LIST_ROW = "pcxDisabledAccounts"
LIST_VERSION = 1

_Listed = frozenset[tuple[str, ...]]


def is_disabled(app: "App", record: Record) -> bool:
    return is_flagged(record) or (record.collection.id, record.id) in _listed(app)


def is_flagged(record: Record) -> bool:
    return _has_field(record.collection) and bool(record.get(FIELD))


def set_disabled(app: "App", record: Record, disabled: bool) -> None:
    """Either way, the tokens issued so far are void."""
    with app.transaction() as transaction:
        listed = _listed(app)
        changed = listed - {(record.collection.id, record.id)}
        if _has_field(record.collection):
            record.set(FIELD, disabled)
        elif disabled:
            changed |= {(record.collection.id, record.id)}
        if changed != listed:
            transaction.connection.execute(
                "INSERT OR REPLACE INTO _params (id, value) VALUES (?, ?)",
                (LIST_ROW, encode_stored({"version": LIST_VERSION, "accounts": sorted(changed)})),
            )
        record.refresh_token_key()
        # An old account that no longer passes validation must still be easy to lock out.
        app.save(record, validate=False)


def _has_field(collection: Collection) -> bool:
    field = collection.layout.fields.get(FIELD)
    return field is not None and field.type == "bool"


def _listed(app: "App") -> _Listed:
    with app.db.reading() as connection:
        return _parse(connection.execute("SELECT value FROM _params WHERE id = ?", (LIST_ROW,)).get)


@lru_cache(maxsize=1)
def _parse(stored: str | None) -> _Listed:
    if stored is None:
        return frozenset()
    document = decode_json(stored)
    if document["version"] != LIST_VERSION:
        raise StartupError("the list of disabled accounts was written by a newer pcx")
    return frozenset(map(tuple, document["accounts"]))
