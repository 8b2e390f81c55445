"""`auth-with-password`.

With `?friendly=true`, as pcx's own pages send it, an address matches in any case, a disabled
account is told so, and a failure is put in plain words. Without it, the answers are PocketBase's.
"""

from pcx_worker.access.disabled import is_disabled
from pcx_worker.api.auth.forms import Form, auth_collection, validate
from pcx_worker.app import App
from pcx_worker.auth.linking import find_by_address
from pcx_worker.auth.responses import respond_with_token
from pcx_worker.auth.throttle import failed_logins
from pcx_worker.errors import BadRequestError, ForbiddenError
from pcx_worker.records import lookup
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import PasswordField
from pcx_worker.records.record import Record
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.hooks import PasswordLoginEvent
from pcx_worker.settings import checks
from pcx_worker.values import passwords
from pcx_worker.values.convert import to_bool

PASSWORDS_OFF = "The collection is not configured to allow password authentication."
NO_MATCH = "The password does not match, or there is no such account."
DISABLED = "This account is disabled. Ask an administrator to enable it."


def log_in(event: RequestEvent) -> None:
    collection = auth_collection(event)
    options = collection.password_auth
    if not options.enabled:
        raise ForbiddenError(PASSWORDS_OFF)
    form = Form(event)
    identity, password, field = map(form.text, ("identity", "password", "identityField"))
    validate(
        identity=checks.text(identity),
        password=checks.text(password),
        identityField=checks.size(field, 1, 255) or checks.one_of(field, options.identity_fields),
    )
    failed_logins.check(event, collection, identity)
    event.exchange.context = "password"
    is_friendly = to_bool(event.request.query.get("friendly", ""))
    fields = [field] if field else options.identity_fields
    record = _find(event.app, collection, fields, identity, any_case=is_friendly)

    def finish(login: PasswordLoginEvent) -> None:
        if not _matches(collection, login.record, login.password) or login.record is None:
            failed_logins.count(event, collection, identity)
            raise BadRequestError(NO_MATCH if is_friendly else "Failed to authenticate.")
        if is_friendly and is_disabled(event.app, login.record):
            raise ForbiddenError(DISABLED)
        respond_with_token(login, login.record, "password")

    with passwords.remembering():
        # A hook may open a transaction around `finish`, so the slow check is made beforehand.
        _matches(collection, record, password)
        login = PasswordLoginEvent(event, collection, record, identity, field, password)
        event.app.on.record_auth_with_password_request.trigger(login, finish)


def _find(
    app: App, collection: Collection, fields: list[str], identity: str, *, any_case: bool
) -> Record | None:
    # Email comes first, or a username that spells someone's address would shadow their account.
    for field in sorted(fields, key=lambda name: name != "email"):
        if any_case and field == "email":
            record = find_by_address(app, collection, identity)
        else:
            record = lookup.by_identity(app, collection, field, identity)
        if record:
            return record
    return None


def _matches(collection: Collection, record: Record | None, password: str) -> bool:
    """Whether the password is right.

    Takes as long for an unknown account, or one with no password of its own, as for others.
    """
    field = collection.field("password")
    cost = (field.cost if isinstance(field, PasswordField) else 0) or passwords.DEFAULT_COST
    if record and record.check_password(password):
        return True
    stored_cost = str(record.columns["password"])[4:6] if record else ""
    if stored_cost < f"{cost:02}":
        passwords.hash_password("", cost)
    return False
