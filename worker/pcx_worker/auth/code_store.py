"""What one-time codes keep in `grants.db`, so that they work under the maintenance lock.

That is the codes issued under the lock, and the ids of all used codes. No address is kept here,
where `erase` would not reach it.
"""

import time

import msgspec

from pcx_worker.access.grant_store import digest
from pcx_worker.app import App
from pcx_worker.auth.otp import OTPS
from pcx_worker.records.record import Record
from pcx_worker.records.schema.auth_checks import MAX_CODE_SECONDS


def add(app: App, code: Record, account: Record) -> None:
    """Keep an unsaved `_otps` record until it expires, or the account's address or key changes."""
    row = msgspec.json.encode(code.columns | {"sentTo": ""}).decode()
    expires = time.time() + account.collection.otp.duration
    with app.grants.store.transaction():
        _prune(app)
        app.grants.store.insert("codes", (code.id, _key(account), row, 0, expires))
        set_recipient(app, code.id, account, code["sentTo"])


def set_recipient(app: App, code_id: str, account: Record, address: str) -> None:
    change = "UPDATE codes SET reached_account = ? WHERE id = ?"
    app.grants.store.write(change, address == account["email"], code_id)


def find(app: App, code_id: str) -> Record | None:
    query = "SELECT key_hash, row, reached_account FROM codes WHERE id = ?"
    for key_hash, row, reached_account in app.grants.store.rows(query, code_id):
        code = _record(app, row)
        collection = app.collections.get(code["collectionRef"])
        account = app.get_record(collection, code["recordRef"]) if collection else None
        if account and _key(account) == key_hash:
            code["sentTo"] = account["email"] if reached_account else ""
            return code
    return None


def codes_of(app: App, account: Record) -> list[Record]:
    found = app.grants.store.rows("SELECT row FROM codes WHERE key_hash = ?", _key(account))
    return [_record(app, row) for (row,) in found]


def delete_codes_of(app: App, account: Record) -> None:
    if codes_of(app, account):
        app.grants.store.write("DELETE FROM codes WHERE key_hash = ?", _key(account))


def is_spent(app: App, code_id: str) -> bool:
    return bool(app.grants.store.rows("SELECT 1 FROM spent_codes WHERE id = ?", code_id))


def spend(app: App, code_id: str) -> bool:
    """Mark a code as used. False if it was already."""
    with app.grants.store.transaction():
        if is_spent(app, code_id):
            return False
        _prune(app)
        app.grants.store.insert("spent_codes", (code_id, time.time() + MAX_CODE_SECONDS))
    return True


def give_back(app: App, code_id: str) -> None:
    app.grants.store.write("DELETE FROM spent_codes WHERE id = ?", code_id)


def _prune(app: App) -> None:
    for table in ("codes", "spent_codes"):
        app.grants.store.write(f"DELETE FROM {table} WHERE expires < ?", time.time())


def _key(account: Record) -> str:
    """What a code is bound to. A restore can change the address and keep the token key."""
    return digest(f"{account['tokenKey']} {account['email']}")


def _record(app: App, row: str) -> Record:
    collection, columns = app.find_collection(OTPS), msgspec.json.decode(row)
    return Record.from_row(collection, map(columns.get, collection.shape.names))
