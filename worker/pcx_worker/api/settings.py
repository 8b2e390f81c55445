"""The superuser's settings routes."""

from pcx_worker.api.auth.forms import UNREADABLE, Form, validate
from pcx_worker.auth import samples
from pcx_worker.errors import BadRequestError, FieldError, OperationError
from pcx_worker.log import log
from pcx_worker.routing import actions
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.guards import require_superuser
from pcx_worker.routing.hooks import SettingsListEvent, SettingsUpdateEvent
from pcx_worker.runtime import Runtime

NOT_SAVED = "An error occurred while saving the new settings."
NO_BACKUP_SCHEDULE = "the schedule in backups.cron is not run; set backups in apps.toml instead"
TEST_FAILED = "Failed to send the test email."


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
    form = Form(event)
    wanted = form.text("email"), form.text("template"), form.text("collection")
    validate(TEST_FAILED, **samples.problems(event.app, *wanted))
    try:
        samples.send(event.app, *wanted)
    except OperationError as error:
        raise BadRequestError(f"{TEST_FAILED} Raw error: \n{error}") from error
    event.no_content()
