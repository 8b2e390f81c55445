"""Samples of the mails that accounts get, for trying the mail settings."""

from collections.abc import Callable
from typing import Any

from pcx_worker.app import App
from pcx_worker.auth import notices
from pcx_worker.records.collection import SUPERUSERS
from pcx_worker.records.record import Record
from pcx_worker.records.schema.limits import found, required, unless
from pcx_worker.settings import checks
from pcx_worker.values.convert import new_id, now

_SAMPLES: dict[str, Callable[[App, Record], None]] = {
    "verification": notices.send_verification,
    "password-reset": notices.send_password_reset,
    "email-change": lambda app, record: notices.send_email_change(app, record, record["email"]),
    "otp": lambda app, record: notices.send_code(app, record, new_id(), "123456"),
    "login-alert": lambda app, record: notices.send_login_alert(app, record, f"{now()} - a test"),
}


def problems(app: App, email: str, template: str, collection_name: str) -> dict[str, Any]:
    collection = app.collections.get(collection_name or SUPERUSERS)
    return found(
        email=checks.email(email),
        template=required(template) or checks.one_of(template, _SAMPLES),
        collection=checks.size(collection_name, 1, 255)
        or unless(
            collection and collection.is_auth,
            "invalid_auth_collection",
            "Must be a valid auth collection id or name.",
        ),
    )


def send(app: App, email: str, template: str, collection_name: str) -> None:
    nobody = app.new_record(collection_name or SUPERUSERS, {"id": new_id(), "email": email})
    nobody.refresh_token_key()
    _SAMPLES[template](app, nobody)
