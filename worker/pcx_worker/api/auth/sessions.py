"""Recognising a token, renewing it, and issuing one in another's name."""

from pcx_worker.access import tokens
from pcx_worker.api.auth.forms import NO_AUTH_COLLECTION, Form, own_account, validate
from pcx_worker.auth.responses import refuse_unlisted_superuser, respond_with_token
from pcx_worker.errors import NotFoundError
from pcx_worker.records.schema.limits import between
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.hooks import AccountEvent
from pcx_worker.routing.scoping import continue_in_scope
from pcx_worker.tracing import span


def load_caller(event: RequestEvent) -> None:
    """Middleware that identifies the caller. A missing or invalid token makes it a guest."""
    with span("auth"):
        if event.auth is None and (token := _token(event)):
            event.exchange.caller = tokens.identify(event.app, token, tokens.AUTH)
    if account := event.auth:
        refuse_unlisted_superuser(event, account)
    continue_in_scope(event)


def refresh(event: RequestEvent) -> None:
    token = _token(event)
    renewable = tokens.unverified_claims(token).get("refreshable") is True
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


def _token(event: RequestEvent) -> str:
    return tokens.from_header(event.request.headers.get("authorization", ""))
