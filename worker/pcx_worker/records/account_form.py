"""The extra checks on a client's write to an account."""

from collections.abc import Callable, Mapping
from typing import Any

from pcx_worker.errors import FieldError, ValidationError
from pcx_worker.records.fields.base import blank
from pcx_worker.records.record import Record
from pcx_worker.values.convert import to_text


class AccountForm:
    """The passwords and the guarded fields of one write.

    Without the right to manage it, an account's holder must prove the old password, and can change
    neither the address nor `verified`.
    """

    def __init__(
        self,
        body: Mapping[str, Any],
        record: Record,
        try_password: Callable[[str], bool],
        *,
        manages: bool,
    ) -> None:
        locked = {"verified"} if record.is_new else {"verified", "email"}
        self.guarded = set() if manages else locked
        """The fields that this caller may send but not change."""
        self._password, self._confirmation, self._old = (
            to_text(body.get(key)) for key in ("password", "passwordConfirm", "oldPassword")
        )
        self._needs_old = not (record.is_new or manages) and bool(
            self._password or self._confirmation
        )
        # bcrypt runs now, because a hook may hold the write connection by the time of `check`.
        self._old_matches = self._needs_old and bool(self._old) and try_password(self._old)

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
