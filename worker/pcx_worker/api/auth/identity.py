"""`POST /api/context/auth-with-assertion`: login through a hosted identity service."""

import time
from functools import partial

import msgspec

from pcx_worker.access import assertions, tokens
from pcx_worker.auth import identity
from pcx_worker.auth.responses import respond_with_token
from pcx_worker.config.model import IdentityConfig
from pcx_worker.errors import (
    BadRequestError,
    ForbiddenError,
    OperationError,
    UnauthorizedError,
)
from pcx_worker.routing import actions
from pcx_worker.routing.event import RequestEvent
from pcx_worker.runtime import Runtime

PATH = "/api/context/auth-with-assertion"
MAX_BODY_BYTES = 18_000
TOKEN_SECONDS = 900
INVALID = "Invalid identity assertion."


class _Body(msgspec.Struct, forbid_unknown_fields=True):
    assertion: str = ""


def install(runtime: Runtime, body_limit: int) -> None:
    app, config = runtime.app, runtime.config.identity if runtime.config else None
    if config is None:
        return
    with app.db.reading() as connection:
        has_tables = identity.has_tables(connection)
    # An app's own code may query the tables. Behind a closed gate, the first login makes them.
    if not has_tables and app.db.gate.is_open:
        with app.transaction() as transaction:
            identity.create_tables(transaction.connection)
    log_in = partial(_log_in, config, assertions.IssuerKeys(config.issuer))
    action = actions.login("outbound", "authWithAssertion", "auth")
    app.router.add("POST", PATH, log_in, action=action, body_limit=body_limit)


def _log_in(config: IdentityConfig, keys: assertions.IssuerKeys, event: RequestEvent) -> None:
    """Log in. The causes of a refusal go to the log, and not to the caller."""
    event.response.headers["cache-control"] = "no-store"
    try:
        assertion = assertions.verify(config, keys, _read_assertion(event))
    except OperationError as error:
        raise UnauthorizedError(INVALID) from error
    event.store["contextIdentityEmail"] = assertion.email
    expires = int(min(assertion.iat, time.time())) + TOKEN_SECONDS
    # The hooks run inside, so that their refusal leaves no account, binding or used assertion.
    with event.app.transaction() as transaction:
        connection = transaction.connection
        identity.create_tables(connection)
        try:
            identity.spend(connection, config, assertion)
        except OperationError as error:
            raise UnauthorizedError(INVALID) from error
        try:
            record = identity.admit(event.app, connection, config, assertion)
        except (OperationError, BadRequestError, ForbiddenError) as error:
            raise ForbiddenError("Identity is not admitted to this application.") from error
        token = tokens.identity_token(record, expires)
        respond_with_token(event, record, "context-identity", token=token)


def _read_assertion(event: RequestEvent) -> str:
    if len(body := event.request.body.read()) > MAX_BODY_BYTES:
        raise BadRequestError("Invalid assertion request.")
    try:
        return msgspec.json.decode(body, type=_Body).assertion
    except (msgspec.DecodeError, UnicodeError):
        raise BadRequestError("Expected one assertion.") from None
