"""PocketBase's forms: objects that check what they were given, and then act on it."""

import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pcx_worker.auth import samples
from pcx_worker.errors import OperationError, ValidationError
from pcx_worker.files.storage import open_bucket
from pcx_worker.files.upload import File
from pcx_worker.js.api.app import AppView
from pcx_worker.js.api.record import RecordView
from pcx_worker.js.engine.errors import UnsupportedError
from pcx_worker.js.engine.host import Host, names
from pcx_worker.js.engine.vm import Function
from pcx_worker.records.account_form import AccountForm
from pcx_worker.records.record import Record
from pcx_worker.records.schema.limits import between, found, required, shaped, unless
from pcx_worker.settings import checks
from pcx_worker.values.convert import new_id

_PASSWORD_KEYS = names("password passwordConfirm oldPassword")
_PRIVATE_KEY = r"[\s\S]*-----BEGIN PRIVATE KEY----[\s\S]+-----END PRIVATE KEY-----[\s\S]*"
_APPLE_MAX_SECONDS = 15_777_000


class _DryRunEnded(Exception):
    """Rolls a dry run's transaction back."""


class RecordUpsertForm(Host):
    """Saves a record with the limits of a client's write, but under no rule."""

    js_label = "RecordUpsertForm"
    js_missing = names("setContext")
    js_expected = (ValueError,)

    def __init__(self, view: AppView, record: Record) -> None:
        self._view = view
        self._record = record
        self._passwords: dict[str, Any] = {}
        self._manages = self._is_superuser = False

    def set_app(self, view: AppView) -> None:
        self._view = view

    def set_record(self, record: Record) -> None:
        self._record = record

    def reset_access(self) -> None:
        self._manages = self._is_superuser = False

    def grant_manager_access(self) -> None:
        self._manages, self._is_superuser = True, False

    def grant_superuser_access(self) -> None:
        self._manages = self._is_superuser = True

    def has_manage_access(self) -> bool:
        return self._manages

    def load(self, data: dict[str, Any]) -> None:
        collection = self._record.collection
        # A plain name is shorter than its modifiers, so it is set before they apply.
        for key in sorted(data, key=len):
            field, _ = collection.shape.setters.get(key, (None, None))
            is_password = collection.is_auth and key in _PASSWORD_KEYS
            if is_password:
                self._passwords[key] = data[key]
            if field and (self._is_superuser or is_password or not field.hidden):
                RecordView(self._record).set_if_field_exists(key, data[key])

    def submit(self) -> None:
        record = self._record
        if record.collection.is_auth:
            try_password = record.original().check_password
            AccountForm(self._passwords, record, try_password, manages=self._manages).check(record)
        self._view.save(record)

    def dry_submit(self, callback: Function | None) -> None:
        """Saves a copy without hooks or validation, calls `callback`, and undoes it all."""
        view, copy = self._view.unsafe_without_hooks(), self._record.copy()
        if view.is_transactional():
            raise UnsupportedError("RecordUpsertForm.drySubmit inside a transaction")
        copy.id = copy.id or new_id()
        with suppress(_DryRunEnded), view.app.transaction():
            view.save_no_validate(copy)
            if callback:
                callback(view, copy)
            raise _DryRunEnded


@dataclass(eq=False)
class _CheckedForm(Host):
    _view: AppView

    def js_problems(self) -> dict[str, Any]:
        raise NotImplementedError

    def validate(self) -> None:
        if problems := self.js_problems():
            raise ValidationError(problems)


@dataclass(eq=False)
class TestEmailSendForm(_CheckedForm):
    email: str = ""
    template: str = ""
    collection: str = ""

    def js_problems(self) -> dict[str, Any]:
        return samples.problems(self._view.app, self.email, self.template, self.collection)

    def submit(self) -> None:
        self.validate()
        samples.send(self._view.app, self.email, self.template, self.collection)


@dataclass(eq=False)
class TestS3FilesystemForm(_CheckedForm):
    js_expected = (OSError,)

    filesystem: str = ""

    def js_problems(self) -> dict[str, Any]:
        name = self.filesystem
        return found(filesystem=required(name) or checks.one_of(name, ("storage", "backups")))

    def submit(self) -> None:
        self.validate()
        app = self._view.app
        s3 = app.settings.s3 if self.filesystem == "storage" else app.settings.backups.s3
        if (address := s3.address) is None:
            raise OperationError("S3 storage filesystem is not enabled")
        if app.rehearsal:
            raise OperationError("the network is off in a rehearsal")
        bucket, key = open_bucket(app.data_dir, address), f"pb_settings_test_{new_id()}/test.txt"
        bucket.put(key, File(b"test", "test.txt"))
        bucket.delete(key)


@dataclass(eq=False)
class AppleClientSecretCreateForm(_CheckedForm):
    js_expected = (ValueError,)

    client_id: str = ""
    team_id: str = ""
    key_id: str = ""
    private_key: str = ""
    duration: int = 0

    def js_problems(self) -> dict[str, Any]:
        def ten_long(text: str) -> checks.Result:
            message = "The length must be exactly 10."
            return required(text) or unless(
                len(text) == 10, "length_invalid", message, min=10, max=10
            )

        return found(
            clientId=required(self.client_id),
            teamId=ten_long(self.team_id),
            keyId=ten_long(self.key_id),
            privateKey=required(self.private_key) or shaped(self.private_key, _PRIVATE_KEY),
            duration=required(self.duration) or between(self.duration, 1, _APPLE_MAX_SECONDS),
        )

    def submit(self) -> str:
        import jwt

        self.validate()
        now = int(time.time())
        claims = {"iss": self.team_id, "sub": self.client_id, "aud": ["https://appleid.apple.com"]}
        times = {"iat": now, "exp": now + self.duration}
        try:
            return jwt.encode(
                {**claims, **times}, self.private_key.strip(), "ES256", {"kid": self.key_id}
            )
        except jwt.InvalidKeyError as error:
            raise OperationError(str(error)) from error
