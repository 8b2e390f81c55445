"""One-time codes, kept hashed in `_otps`."""

import time

from pcx_worker.app import App
from pcx_worker.records.collection import Collection
from pcx_worker.records.record import Record
from pcx_worker.values.convert import new_id, now, random_string

OTPS = "_otps"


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
    """The account's codes, newest first."""
    codes = app.find_all_by(OTPS, collectionRef=record.collection.id, recordRef=record.id)
    return sorted(codes, key=lambda otp: str(otp["created"]), reverse=True)


def has_expired(otp: Record, collection: Collection) -> bool:
    created = otp.get_datetime("created")
    return created is None or time.time() - created.timestamp() > collection.otp.duration
