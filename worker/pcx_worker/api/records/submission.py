"""Putting a request's values on a record, and the checks that only a client's writes need."""

from dataclasses import replace

from pcx_worker.auth.throttle import failed_logins
from pcx_worker.errors import FieldError, ValidationError
from pcx_worker.records.fields import FileField
from pcx_worker.records.fields.base import blank
from pcx_worker.records.record import Record
from pcx_worker.records.request_info import RequestInfo
from pcx_worker.routing.event import RequestEvent
from pcx_worker.values.convert import to_text, to_text_list


def load(event: RequestEvent, record: Record) -> None:
    """Put the values on the record, and coerce `info.body` too, since rules must judge those."""
    collection, body = record.collection, event.info.body
    setters, trusted = collection.shape.setters, event.has_superuser_auth
    for key, files in event.payload.files.items():
        if key in setters and isinstance(setters[key][0], FileField):
            body[key] = [*to_text_list(body.get(key)), *files]
    given = []
    # A plain name is shorter than its modifiers, so it is set before they apply.
    for key in sorted(body, key=len):
        if key in setters:
            field, value = setters[key][0], body.pop(key)
            if trusted or not field.hidden or (collection.is_auth and field.name == "password"):
                record.set(key, value)
                given.append(field.name)
    for name in given:
        body[name] = record.get(name)


def with_uploads(info: RequestInfo, record: Record) -> RequestInfo:
    """Add the uploads for rules, which see each as its `name`, `originalName` and `size`."""
    if not record.new_files:
        return info

    def described(value: object) -> object:
        if isinstance(value, list):
            return [described(item) for item in value]
        file = record.new_files.get(value) if isinstance(value, str) else None
        return file.export() if file else value

    names = {field.name for field in record.collection.shape.files} & info.body.keys()
    return replace(info, body=info.body | {name: described(info.body[name]) for name in names})


class AccountForm:
    """The extra checks on a client's write to an account.

    Without the right to manage it, an account's holder must prove the old password, and can change
    neither the address nor `verified`.
    """

    def __init__(self, event: RequestEvent, record: Record, *, manages: bool) -> None:
        body, locked = event.info.body, {"verified"} if record.is_new else {"verified", "email"}
        self.guarded = set() if manages else locked
        """The fields that this caller may send but not change."""
        self._password, self._confirmation, self._old = (
            to_text(body.get(key)) for key in ("password", "passwordConfirm", "oldPassword")
        )
        self._needs_old = not (record.is_new or manages) and bool(
            self._password or self._confirmation
        )
        # bcrypt runs now, because a hook may hold the write connection by the time of `check`.
        self._old_matches = (
            self._needs_old
            and bool(self._old)
            and failed_logins.try_password(event, record.original(), self._old)
        )

    def check(self, record: Record) -> None:
        """Raise ValidationError if the client may not make this change."""
        mismatch = FieldError("validation_values_mismatch", "Values don't match.")
        errors = {name: mismatch for name in sorted(self.guarded) if record.changed(name)}
        if not self._set_by_the_app(record):
            if not self._password and (record.is_new or self._confirmation or self._old):
                errors["password"] = blank()
            if not self._confirmation and (record.is_new or self._password or self._old):
                errors["passwordConfirm"] = blank()
            elif self._confirmation != self._password:
                errors["passwordConfirm"] = mismatch
            if self._needs_old and not self._old_matches:
                wrong = FieldError(
                    "validation_invalid_old_password", "Missing or invalid old password."
                )
                errors["oldPassword"] = wrong if self._old else blank()
        if errors:
            raise ValidationError(errors)

    def _set_by_the_app(self, record: Record) -> bool:
        if plain := record.new_passwords.get("password"):
            return plain != self._password
        return record.is_new and bool(record.columns["password"])
