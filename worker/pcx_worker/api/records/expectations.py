"""`@expected` in an update: the values that the client read, which must still be stored."""

from typing import Any

from pcx_worker.errors import BadRequestError, ConflictError, FieldError
from pcx_worker.records.record import Record
from pcx_worker.routing.event import RequestEvent

KEY = "@expected"


def take(request: RequestEvent) -> dict[str, Any]:
    """Remove the expected values from the request's body, and return them."""
    request.info.body.pop(KEY, None)
    expected = request.payload.values.pop(KEY, {})
    if not isinstance(expected, dict):
        raise BadRequestError(f"{KEY} must be an object of field names and values")
    return expected


def check(record: Record, expected: dict[str, Any]) -> None:
    """Raise a conflict if a field has another value. Call it after the rule has passed."""
    if not expected:
        return
    stored, changed = record.original(), {}
    for name, value in expected.items():
        field = record.collection.field(name)
        # A comparison would let the caller guess a value that no answer shows.
        if field is None or field.hidden or (record.collection.is_auth and name == "email"):
            raise BadRequestError(f"{KEY} cannot compare the field {name[:50]}")
        if value not in (stored[name], stored.columns[name]):
            changed[name] = FieldError("validation_stale_value", "It has another value now.")
    if changed:
        raise ConflictError("The record has changed since it was read. Read it again", changed)
