"""The last step of every login: deciding that the account may have a token, and answering."""

from dataclasses import replace
from typing import Any

from pcx_worker.access import tokens
from pcx_worker.access.disabled import is_disabled
from pcx_worker.auth import alerts
from pcx_worker.errors import ForbiddenError
from pcx_worker.records.query.access import can_access
from pcx_worker.records.query.present import enrich
from pcx_worker.records.record import Record
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.hooks import AuthEvent
from pcx_worker.values.networks import is_listed

AUTH_RULE_FAILED = "The request doesn't satisfy the collection requirements to authenticate."


def respond_with_token(
    event: RequestEvent, record: Record, method: str = "", meta: Any = None, *, token: str = ""
) -> None:
    """Answer with a token for the account.

    Without a `method`, the request is not a new login and raises no alert.
    """
    app = event.app
    refuse_unlisted_superuser(event, record)
    refuse_disabled(event, record)
    # The start refuses MFA, but a hook or another process could turn it on later.
    if record.collection.mfa.enabled:
        raise ForbiddenError("The collection requires MFA, which this server does not support.")
    if not can_access(app, record, record.collection.auth_rule, event.info):
        raise ForbiddenError(AUTH_RULE_FAILED)
    login = AuthEvent(event, record, token or tokens.auth_token(record), method, meta)
    app.on.record_auth_request.trigger(login, _answer)


def refuse_disabled(event: RequestEvent, record: Record) -> None:
    if is_disabled(event.app, record):
        raise ForbiddenError(AUTH_RULE_FAILED)


def refuse_unlisted_superuser(event: RequestEvent, record: Record) -> None:
    if is_unlisted_superuser(event, record):
        raise ForbiddenError


def is_unlisted_superuser(event: RequestEvent, record: Record) -> bool:
    allowed = event.app.settings.superuser_ips if record.is_superuser else []
    return bool(allowed) and not is_listed(event.real_ip, allowed)


def _answer(event: AuthEvent) -> None:
    if event.response.written:
        return
    record = event.record
    enrich(event.app, [record], replace(event.info, auth=record))
    if event.auth_method and record.collection.auth_alert.enabled:
        user_agent = event.request.headers.get("user-agent", "")
        alerts.note_login(event.app, record, event.real_ip, user_agent)
    answer = {"record": record, "token": event.token}
    event.response.headers["cache-control"] = "no-store"
    event.json(200, answer if event.meta is None else {"meta": event.meta, **answer})
