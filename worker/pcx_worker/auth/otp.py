"""One-time codes, kept hashed in `_otps`."""

import time
from datetime import UTC, datetime

from pcx_worker.app import App
from pcx_worker.records.collection import Collection
from pcx_worker.records.record import Record
from pcx_worker.values.convert import new_id, now, random_string, to_date

OTPS = "_otps"
MAX_LIVE_CODES = 10


def new_code(collection: Collection) -> str:
    return random_string(collection.otp.length, "0123456789")


def prepare(app: App, collection: Collection, record_id: str, code: str) -> Record:
    """An unsaved `_otps` record whose code is hashed already."""
    values = {"id": new_id(), "collectionRef": collection.id, "recordRef": record_id}
    otp = app.new_record(OTPS, values | {"password": code})
    otp.set_raw("created", now())
    otp.hash_passwords()
    return otp


def codes_of(app: App, record: Record) -> list[Record]:
    return app.find_all_by(OTPS, collectionRef=record.collection.id, recordRef=record.id)


def set_recipient(app: App, code_id: str, address: str) -> None:
    with app.transaction() as transaction:
        change = "UPDATE _otps SET sentTo = ? WHERE id = ?"
        transaction.connection.execute(change, (address, code_id))


def delete_expired(app: App, collection: Collection) -> None:
    oldest_valid = datetime.fromtimestamp(time.time() - collection.otp.duration, UTC)
    with app.transaction() as transaction:
        transaction.connection.execute(
            "DELETE FROM _otps WHERE collectionRef = ? AND created < ?",
            (collection.id, to_date(oldest_valid)),
        )


def has_expired(otp: Record, collection: Collection) -> bool:
    created = otp.get_datetime("created")
    return created is None or time.time() - created.timestamp() > collection.otp.duration
