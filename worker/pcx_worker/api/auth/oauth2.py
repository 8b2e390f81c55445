"""`auth-with-oauth2`, and the redirect that carries a popup's code back to the page."""

from typing import Any

from pcx_worker.access.oauth2.identity import OAuth2User
from pcx_worker.access.oauth2.providers import Provider, providers_of
from pcx_worker.api.auth.forms import UNREADABLE, Form, auth_collection, validate
from pcx_worker.api.auth.locking import has_write_hooks, is_under_lock
from pcx_worker.api.auth.redemption import redeem
from pcx_worker.api.records.writing import write_record
from pcx_worker.app import App
from pcx_worker.auth import linking
from pcx_worker.auth.responses import refuse_disabled, respond_with_token
from pcx_worker.auth.throttle import failed_logins
from pcx_worker.errors import BadRequestError, ForbiddenError, OperationError
from pcx_worker.records.collection import SUPERUSERS
from pcx_worker.records.fields import PasswordField
from pcx_worker.records.record import Record
from pcx_worker.records.schema.limits import required, unless
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.hooks import OAuth2LoginEvent
from pcx_worker.routing.payload import Payload
from pcx_worker.settings import checks
from pcx_worker.values import passwords
from pcx_worker.values.convert import to_text
from pcx_worker.values.wire import encode_json

TOPIC = "@oauth2"
FAILED = "Failed to authenticate."
UNPROVEN = (
    "Google vouches only for Gmail and Workspace addresses, so this Google account cannot open an"
    " account here. Log in another way."
)


def log_in(app_accounts: str, event: RequestEvent) -> None:
    app, collection = event.app, auth_collection(event)
    providers = providers_of(collection, app.collections.get(app_accounts))
    if not (providers or collection.oauth2.enabled) or collection.name == SUPERUSERS:
        raise ForbiddenError("The collection is not configured to allow OAuth2 authentication.")
    form = Form(event)
    name, code, create_data = form.text("provider"), form.text("code"), form.mapping("createData")
    validate(
        UNREADABLE,
        provider=required(name)
        or checks.size(name, 0, 100)
        or unless(
            name in providers,
            "invalid_provider",
            f"Provider with name {name} is missing or is not enabled.",
            name=name,
        ),
        code=required(code),
    )
    provider = providers[name]
    failed_logins.check(event, collection)
    verifier, redirect_url = form.text("codeVerifier"), form.text("redirectURL")
    try:
        user = redeem(event, provider, code, verifier, redirect_url)
    except BadRequestError:
        failed_logins.count(event, collection)
        raise
    linking.check_workspace(provider, user)
    event.exchange.context = "oauth2"
    if link := linking.find_link(app, collection, provider, user):
        record = app.get_record(collection, link["recordRef"])
    else:
        caller = _caller(event, collection.id) if provider.links_callers else None
        record = caller or linking.find_by_address(app, collection, user.proven_email)
    may_sign_up = record is None and not provider.existing_accounts_only
    # Downloads and hashes come first: a hook may open a transaction around the rest.
    profile = linking.profile_values(app, collection, provider, user) if may_sign_up else {}
    with passwords.remembering():
        for key, value in (profile | create_data).items() if may_sign_up else ():
            if isinstance(field := collection.field(key), PasswordField) and to_text(value):
                passwords.prepare_hash(to_text(value), field.cost)
        app.on.record_auth_with_oauth2_request.trigger(
            OAuth2LoginEvent(event, collection, record, name, user, create_data),
            lambda login: _finish(login, provider, profile, was_linked=bool(link and record)),
        )


def _finish(
    event: OAuth2LoginEvent, provider: Provider, profile: dict[str, Any], *, was_linked: bool
) -> None:
    app, record, user = event.app, event.record, event.oauth2_user
    if record is not None:
        refuse_disabled(event, record)
    elif user.email != user.proven_email and (
        provider.existing_accounts_only
        or linking.find_by_address(app, event.collection, user.email)
    ):
        raise ForbiddenError(UNPROVEN)
    elif provider.existing_accounts_only:
        raise ForbiddenError("This Google account has no account here. Ask the operator for one.")
    if record is None or _must_write(app, record, provider, user, was_linked=was_linked):
        try:
            with app.transaction():
                # Verifying the address ends earlier links, which must not come back this way.
                if was_linked and not linking.find_link(app, event.collection, provider, user):
                    raise OperationError("the account's link ended during the login")
                if record is None:
                    record = event.record = _sign_up(event, provider, profile)
                    if linking.confirm_address(record, user):
                        app.save(record)
                else:
                    caller = _caller(event, record.collection.id)
                    by_itself = caller is not None and caller.id == record.id
                    linking.take_over(app, record, user, by_itself=by_itself)
                linking.link(app, record, provider, user)
        except OperationError as error:
            raise BadRequestError(FAILED, error) from error
    respond_with_token(event, record, "oauth2", user.export() | {"isNew": event.is_new_record})


def _must_write(
    app: App, record: Record, provider: Provider, user: OAuth2User, *, was_linked: bool
) -> bool:
    if linking.is_up_to_date(app, record, provider, user):
        return False
    # The next login finds the account by its address too, and makes the link then.
    may_put_off_link = is_under_lock(app) and not (
        was_linked or has_write_hooks(app, linking.LINKS)
    )
    return not (may_put_off_link and linking.needs_only_a_link(app, record, provider, user))


def _sign_up(event: OAuth2LoginEvent, provider: Provider, profile: dict[str, Any]) -> Record:
    app, collection, email = event.app, event.collection, event.oauth2_user.email
    if provider.workspace_domain and collection.create_rule is None:
        # The operator has invited the domain, but no rule says what a client may set.
        record = app.new_record(collection, profile | {"email": email})
        record.discard_password()
        app.save(record)
        return record
    body = profile | event.create_data
    if provider.workspace_domain or not to_text(body.get("email")):
        body["email"] = email
    return write_record(event, "create", collection, Payload(body))


def _caller(event: RequestEvent, collection_id: str) -> Record | None:
    return event.auth if event.auth and event.auth.collection.id == collection_id else None


def pass_code_to_opener(event: RequestEvent) -> None:
    is_get = event.request.method != "POST"
    outcome = "success" if _forward(event, is_get) else "failure"
    event.response.headers["referrer-policy"] = "no-referrer"
    event.redirect(307 if is_get else 303, f"../_/#/auth/oauth2-redirect-{outcome}")


def _forward(event: RequestEvent, is_get: bool) -> bool:
    try:
        values = event.request.query if is_get else event.payload.values
    except BadRequestError:
        return False
    state, code, error = (to_text(values.get(key)) for key in ("state", "code", "error"))
    client = event.app.realtime.clients.get(state)
    if client is None or client.dropped or not client.has_subscription(TOPIC):
        return False
    client.unsubscribe(TOPIC)
    # Otherwise a link with a stranger's `state` would hand them the code of whoever opens it.
    if client.ip != event.real_ip:
        return False
    message = {"state": state, "code": code} | ({"error": error} if error else {})
    client.send(TOPIC, encode_json(message))
    return bool(code) and not error
