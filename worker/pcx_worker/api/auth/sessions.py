"""Recognising a token, renewing it, and issuing one in another's name."""

from pcx_worker.access import tokens
from pcx_worker.access.caller import Caller
from pcx_worker.api.auth.forms import NO_AUTH_COLLECTION, Form, own_account, validate
from pcx_worker.auth.responses import refuse_unlisted_superuser, respond_with_token
from pcx_worker.errors import NotFoundError, UnauthorizedError
from pcx_worker.records.schema.limits import between
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.hooks import AccountEvent
from pcx_worker.routing.scoping import continue_in_scope
from pcx_worker.tracing import span


def load_caller(event: RequestEvent) -> None:
    """Middleware that identifies the caller, and holds a grant to its scopes.

    A missing or invalid token makes the caller a guest.
    """
    with span("auth"):
        if event.auth is None and (token := _token(event)):
            caller = event.exchange.caller = _identify(event, token)
            event.request.account_id = caller.account.id if caller else ""
    if account := event.auth:
        refuse_unlisted_superuser(event, account)
    continue_in_scope(event)


def refresh(event: RequestEvent) -> None:
    token, renewable = _token(event), has_renewable_token(event)
    event.app.on.record_auth_refresh_request.trigger(
        AccountEvent(event, own_account(event)),
        lambda each: respond_with_token(each, each.record, token="" if renewable else token),
    )


def impersonate(event: RequestEvent) -> None:
    collection = event.app.collections.get(event.request.params["collection"])
    if collection is None or not collection.is_auth:
        raise NotFoundError(NO_AUTH_COLLECTION)
    record = event.app.find_record(collection, event.request.params["id"])
    seconds = Form(event).integer("duration")
    validate(duration=between(seconds, 0))
    respond_with_token(event, record, token=tokens.static_token(record, seconds))


def has_renewable_token(event: RequestEvent) -> bool:
    """Whether the caller's token comes from a login, and not from an operator or a grant."""
    return tokens.unverified_claims(_token(event)).get("refreshable") is True


def _identify(event: RequestEvent, token: str) -> Caller | None:
    app = event.app
    if caller := tokens.identify(app, token, tokens.AUTH) or app.grants.identify(token):
        return caller
    # As a guest, an assistant would get empty lists and take them for the truth.
    needs_no_account = event.exchange.action.kind in ("open", "login")
    if not needs_no_account and tokens.unverified_claims(token).get("type") == tokens.GRANT:
        raise UnauthorizedError("The token has expired, or its grant was revoked")
    return None


def _token(event: RequestEvent) -> str:
    return tokens.from_header(event.request.headers.get("authorization", ""))
