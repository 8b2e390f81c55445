"""The superuser's settings routes."""

from collections.abc import Callable

from pcx_worker.api.auth.forms import UNREADABLE, Form, validate
from pcx_worker.app import App
from pcx_worker.auth import notices
from pcx_worker.errors import BadRequestError, FieldError, OperationError
from pcx_worker.log import log
from pcx_worker.records.collection import SUPERUSERS
from pcx_worker.records.record import Record
from pcx_worker.records.schema.limits import required, unless
from pcx_worker.routing import actions
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.guards import require_superuser
from pcx_worker.routing.hooks import SettingsListEvent, SettingsUpdateEvent
from pcx_worker.runtime import Runtime
from pcx_worker.settings import checks
from pcx_worker.values.convert import new_id, now

NOT_SAVED = "An error occurred while saving the new settings."
NO_BACKUP_SCHEDULE = "the schedule in backups.cron is not run; set backups in apps.toml instead"
TEST_FAILED = "Failed to send the test email."
_SAMPLES: dict[str, Callable[[App, Record], None]] = {
    "verification": notices.send_verification,
    "password-reset": notices.send_password_reset,
    "email-change": lambda app, record: notices.send_email_change(app, record, record["email"]),
    "otp": lambda app, record: notices.send_code(app, record, new_id(), "123456"),
    "login-alert": lambda app, record: notices.send_login_alert(app, record, f"{now()} - a test"),
}


def install(runtime: Runtime) -> None:
    if runtime.app.settings.backups.cron:
        log.warning(NO_BACKUP_SCHEDULE)
    router = runtime.app.router
    router.add("GET", "/api/settings", _show, require_superuser(), action=actions.ADMIN_READ)
    router.add("PATCH", "/api/settings", _update, require_superuser(), action=actions.ADMIN_WRITE)
    router.add(
        "POST",
        "/api/settings/test/email",
        _send_sample,
        require_superuser(),
        action=actions.Action("administer", "outbound"),
    )


def _show(event: RequestEvent) -> None:
    event.app.on.settings_list_request.trigger(
        SettingsListEvent(event, event.app.settings.copy()),
        lambda listing: listing.json(200, listing.settings.export()),
    )


def _update(event: RequestEvent) -> None:
    app = event.app
    # One transaction from reading to saving, so that two changes at once are both kept.
    with app.transaction():
        changed = app.settings.copy()
        try:
            changed.update(event.payload.values)
        except (ValueError, BadRequestError) as error:
            raise BadRequestError(UNREADABLE) from OperationError(str(error))
        update = SettingsUpdateEvent(event, app.settings.copy(), changed)
        app.on.settings_update_request.trigger(update, _save)


def _save(event: SettingsUpdateEvent) -> None:
    # A schedule that came with the data may stay, for the day it moves back to PocketBase.
    if event.new_settings.backups.cron not in ("", event.old_settings.backups.cron):
        error = FieldError("validation_unsupported", NO_BACKUP_SCHEDULE)
        raise BadRequestError(NOT_SAVED, {"backups": {"cron": error}})
    try:
        event.app.save(event.new_settings)
    except OperationError as error:
        raise BadRequestError(NOT_SAVED, error) from error
    event.json(200, event.app.settings.export())


def _send_sample(event: RequestEvent) -> None:
    app, form = event.app, Form(event)
    email, template = form.text("email"), form.text("template")
    name = form.text("collection") or SUPERUSERS
    collection = app.collections.get(name)
    validate(
        TEST_FAILED,
        email=checks.email(email),
        template=required(template) or checks.one_of(template, _SAMPLES),
        collection=checks.size(name, 1, 255)
        or unless(
            collection and collection.is_auth,
            "invalid_auth_collection",
            "Must be a valid auth collection id or name.",
        ),
    )
    nobody = app.new_record(name, {"id": new_id(), "email": email})
    nobody.refresh_token_key()
    try:
        _SAMPLES[template](app, nobody)
    except OperationError as error:
        raise BadRequestError(f"{TEST_FAILED} Raw error: \n{error}") from error
    event.no_content()
