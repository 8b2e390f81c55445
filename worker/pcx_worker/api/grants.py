"""`/api/context/grants`: making, listing and revoking grants."""

import time
from typing import Annotated

import msgspec

from pcx_worker.access.grants import DEFAULT_SECONDS, MAX_SECONDS, MAY_NOT_LOG_IN
from pcx_worker.api.auth.sessions import has_renewable_token
from pcx_worker.errors import BadRequestError, ForbiddenError, NotFoundError
from pcx_worker.routing import actions
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.guards import require_auth
from pcx_worker.runtime import Runtime
from pcx_worker.values.convert import to_bool

PATH = "/api/context/grants"
BODY_LIMIT = 64 * 1024


class _Wanted(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    label: str
    scopes: list[str]
    expires_in: Annotated[int, msgspec.Meta(ge=1, le=MAX_SECONDS)] = DEFAULT_SECONDS


def install(runtime: Runtime) -> None:
    # No grant may use a login route. These write outside the gate, and so never wait for it.
    action, add = actions.login("read"), runtime.app.router.add
    add("POST", PATH, _create, require_auth(), action=action, body_limit=BODY_LIMIT)
    add("GET", PATH, _list, require_auth(), action=action)
    add("DELETE", PATH + "/{id}", _revoke, require_auth(), action=action)


def _create(event: RequestEvent) -> None:
    caller = event.exchange.caller
    assert caller
    try:
        wanted = msgspec.json.decode(event.request.body.read(), type=_Wanted)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise BadRequestError(f"Send JSON with label, scopes and expiresIn: {error}") from None
    seconds: float = wanted.expires_in
    if not has_renewable_token(event):  # Or a short impersonation could be made to last.
        seconds = min(seconds, caller.expires - time.time())
    elif not event.app.grants.may_log_in(caller.account):
        raise ForbiddenError(MAY_NOT_LOG_IN)
    made = event.app.grants.create_with_token(caller.account, wanted.label, wanted.scopes, seconds)
    event.response.headers["cache-control"] = "no-store"
    event.json(200, made)


def _list(event: RequestEvent) -> None:
    query, account = event.request.query, None if event.has_superuser_auth else event.auth
    items = event.app.grants.describe_all(account, ended=to_bool(query.get("ended", "")))
    if wanted := query.get("account"):
        items = [item for item in items if item["account"] == wanted]
    event.response.headers["cache-control"] = "no-store"
    event.json(200, {"items": items})


def _revoke(event: RequestEvent) -> None:
    account, grant = event.auth, event.app.grants.get(event.request.params["id"])
    assert account
    is_own = grant and (grant.collection, grant.account) == (account.collection.id, account.id)
    if grant is None or not (is_own or account.is_superuser):
        raise NotFoundError("You have no grant with this id")
    event.app.grants.revoke(grant, "by its account" if is_own else "by a superuser")
    event.no_content()
