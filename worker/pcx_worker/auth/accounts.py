"""What an operator does to the accounts of one auth collection."""

from datetime import UTC, datetime
from typing import Any

from pcx_worker.access import tokens
from pcx_worker.access.disabled import is_disabled, set_disabled
from pcx_worker.app import App
from pcx_worker.auth import otp
from pcx_worker.auth.linking import find_by_address
from pcx_worker.errors import BadRequestError, StartupError, ValidationError
from pcx_worker.records.collection import SUPERUSERS
from pcx_worker.records.fields import PasswordField
from pcx_worker.records.record import Record
from pcx_worker.values import formats
from pcx_worker.values.convert import random_string, to_text

DEFAULT_COLLECTION = "users"
GENERATED_PASSWORD_LENGTH = 24

Description = dict[str, Any]


class AccountError(StartupError):
    """A failed account operation. `code` is for the supervisor, and the text for the operator."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class NoAccountError(AccountError):
    """The address has no account."""


class Accounts:
    """The operator's commands on the accounts of one auth collection."""

    def __init__(self, app: App, collection_name: str) -> None:
        collection = app.collections.get(collection_name)
        if collection is None or not collection.is_auth:
            raise AccountError("not_found", f"the app has no auth collection {collection_name}")
        self._app = app
        self.collection = collection

    def get(self, email: str) -> Record | None:
        if not formats.is_email(email):
            raise AccountError("bad_request", f"{email!r} is not an email address")
        return find_by_address(self._app, self.collection, email)

    def require(self, email: str) -> Record:
        if (record := self.get(email)) is None:
            is_superuser = find_by_address(self._app, self._app.find_collection(SUPERUSERS), email)
            hint = "; for the superuser, add --superuser" if is_superuser else ""
            message = f"{self.collection.name} has no account {email}{hint}"
            raise NoAccountError("not_found", message)
        return record

    def describe(self, record: Record) -> Description:
        return {
            "id": record.id,
            "email": record["email"],
            "collection": self.collection.name,
            "name": to_text(record.get("name")),
            "disabled": is_disabled(self._app, record),
        }

    def describe_all(self) -> list[Description]:
        return [self.describe(record) for record in self._app.find_all_by(self.collection)]

    def add(self, email: str, password: str | None, name: str = "") -> Record:
        """Create an account. Without a password, it gets one that nobody knows."""
        if self.get(email):
            raise AccountError("exists", f"{self.collection.name} already has an account {email}")
        # The operator vouches for the address, so a first Google login keeps the password.
        record = self._app.new_record(self.collection, {"email": email, "verified": True})
        field = self.collection.field("name")
        if name and not field:
            raise AccountError("bad_request", f"{self.collection.name} has no field for a name")
        if name or getattr(field, "required", False):
            record["name"] = _utf8(name, "name") or email.partition("@")[0]
        self.set_password(record, password)
        return record

    def generate_password(self) -> str:
        field = self.collection.field("password")
        least, most = (field.min, field.max) if isinstance(field, PasswordField) else (0, 0)
        length = max(least, GENERATED_PASSWORD_LENGTH)
        return random_string(min(length, most or length))

    def set_password(self, record: Record, password: str | None) -> None:
        if password is None:
            record.discard_password()
        else:
            record["password"] = _utf8(password, "password")
        try:
            self._app.save(record)
        except ValidationError as error:
            raise AccountError("bad_request", f"cannot save {record['email']}: {error}") from None

    def issue_token(self, record: Record, seconds: int) -> Description:
        self.require_enabled(record)
        token = tokens.static_token(record, seconds)
        expires = datetime.fromtimestamp(tokens.unverified_claims(token)["exp"], UTC)
        return {"token": token, "expires": f"{expires:%Y-%m-%dT%H:%M:%SZ}"}

    def issue_grant(
        self, record: Record, label: str, scopes: list[str], seconds: int
    ) -> Description:
        self.require_enabled(record)
        try:
            made = self._app.grants.create_with_token(record, label, scopes, seconds)
        except BadRequestError as error:
            raise AccountError("bad_request", error.message) from None
        return {"grant": made["id"]} | {key: made[key] for key in ("token", "expires", "scopes")}

    def revoke_grant(self, record: Record, grant_id: str) -> Description:
        for grant in self._app.grants.of(record):
            if grant.id == grant_id:
                self._app.grants.revoke(grant, "by the operator")
                return {"grant": grant.id}
        raise AccountError("not_found", f"{record['email']} has no grant {grant_id!r}")

    def issue_code(self, record: Record) -> tuple[str, str]:
        """The id of a new one-time code, and the code."""
        if not self.collection.otp.enabled:
            raise AccountError("bad_request", f"otp is not enabled for {self.collection.name}")
        code = otp.new_code(self.collection)
        stored = otp.prepare(self._app, self.collection, record.id, code)
        self._app.save(stored)
        return stored.id, code

    def revoke(self, record: Record) -> None:
        record.refresh_token_key()
        self._app.save(record, validate=False)

    def disable(self, record: Record) -> None:
        set_disabled(self._app, record, True)

    def enable(self, record: Record) -> None:
        if is_disabled(self._app, record):
            set_disabled(self._app, record, False)

    def require_enabled(self, record: Record) -> None:
        if is_disabled(self._app, record):
            raise AccountError("bad_request", f"{record['email']} is disabled; enable it first")


def _utf8(argument: str, what: str) -> str:
    """Require valid UTF-8: Python passes on a command line's other bytes as surrogates."""
    try:
        argument.encode()
    except UnicodeEncodeError:
        raise AccountError("bad_request", f"the {what} is not UTF-8") from None
    return argument
