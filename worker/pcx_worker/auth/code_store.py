"""What one-time codes keep in `grants.db`, so that they work under the maintenance lock.

That is the codes issued under the lock, and the id of every code that has been used: the lock may
keep its row in `_otps` from being deleted.
"""

import time

import msgspec

from pcx_worker.access.grant_store import digest
from pcx_worker.app import App
from pcx_worker.auth.otp import OTPS
from pcx_worker.records.record import Record
from pcx_worker.records.schema.auth_checks import MAX_CODE_SECONDS


def add(app: App, code: Record, account: Record) -> None:
    """Keep an unsaved `_otps` record until it expires, or the account's tokens are voided."""
    store, now = app.grants.store, time.time()
    row = msgspec.json.encode(code.columns).decode()
    with store.transaction():
        store.write("DELETE FROM codes WHERE expires < ?", now)
        expires = now + account.collection.otp.duration
        store.insert("codes", (code.id, digest(account["tokenKey"]), row, expires))


def set_recipient(app: App, code_id: str, address: str) -> None:
    change = "UPDATE codes SET row = json_set(row, '$.sentTo', ?) WHERE id = ?"
    app.grants.store.write(change, address, code_id)


def find(app: App, code_id: str) -> Record | None:
    found = app.grants.store.rows("SELECT key_hash, row FROM codes WHERE id = ?", code_id)
    for key_hash, row in found:
        code = _record(app, row)
        account = app.get_record(code["collectionRef"], code["recordRef"])
        if account and digest(account["tokenKey"]) == key_hash:
            return code
    return None


def codes_of(app: App, account: Record) -> list[Record]:
    query = "SELECT row FROM codes WHERE key_hash = ? AND expires >= ?"
    found = app.grants.store.rows(query, digest(account["tokenKey"]), time.time())
    return [_record(app, row) for (row,) in found]


def is_spent(app: App, code_id: str) -> bool:
    return bool(app.grants.store.rows("SELECT 1 FROM spent_codes WHERE id = ?", code_id))


def spend(app: App, code_id: str) -> bool:
    """Mark a code as used. False if it was already."""
    store = app.grants.store
    with store.transaction():
        if is_spent(app, code_id):
            return False
        store.write("DELETE FROM spent_codes WHERE spent < ?", time.time() - MAX_CODE_SECONDS)
        store.insert("spent_codes", (code_id, time.time()))
    return True


def give_back(app: App, code_id: str) -> None:
    app.grants.store.write("DELETE FROM spent_codes WHERE id = ?", code_id)


def _record(app: App, row: str) -> Record:
    collection, columns = app.find_collection(OTPS), msgspec.json.decode(row)
    return Record.from_row(collection, map(columns.get, collection.shape.names))
