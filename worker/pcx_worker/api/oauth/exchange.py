"""The token and revocation endpoints.

Each answer holds the next generation of a grant's tokens. A refresh token is spent only once the
client has used a token of a later generation, which proves that the answer arrived. Until then it
can be sent again. After that, whoever sends it may have stolen it, and the grant ends. Of several
answers to one token, only the first to be refreshed goes on, so a thief keeps no line of their own.

All refresh tokens of a grant begin alike, so a spent one is recognised without being kept.
"""

import secrets
import time
from typing import Any
from urllib.parse import unquote_plus

from werkzeug.datastructures import Authorization

from pcx_worker.access.grant_store import Grant, digest
from pcx_worker.access.grants import ACCESS, MAY_NOT_LOG_IN, Grants
from pcx_worker.api.oauth import clients, protocol
from pcx_worker.api.oauth.protocol import OAuthError, Parameters, required
from pcx_worker.routing.event import RequestEvent

REFRESH = "refresh"
ACCESS_SECONDS = 3600
IDLE_SECONDS = 90 * 24 * 3600
"""A grant that is not refreshed for this long ends."""
MAX_TOKENS = 20
"""A grant keeps this many access tokens, and this many refresh tokens of one generation."""

Answer = dict[str, Any]


def issue_tokens(event: RequestEvent) -> Answer:
    grants, form = event.app.grants, _read_form(event)
    grant_type = required(form, "grant_type")
    if grant_type not in protocol.GRANT_TYPES:
        problem = f"The grant types are {' and '.join(protocol.GRANT_TYPES)}."
        raise OAuthError("unsupported_grant_type", problem)
    client_id = _client_id(event, form)
    protocol.check_resource(form, protocol.issuer_of(event.request))
    exchange = _refresh if grant_type == "refresh_token" else _redeem_code
    # A refusal that ends the grant is raised out here, so that it is not rolled back.
    if (answer := exchange(grants, client_id, form)) is None:
        raise OAuthError("invalid_grant", "This was used before, so the grant has ended.")
    return answer


def revoke(event: RequestEvent) -> None:
    """End the grant of a token (RFC 7009). An unknown token is no error."""
    grants, form = event.app.grants, _read_form(event)
    client_id, token = _client_id(event, form), required(form, "token")
    condition = "id IN (SELECT grant_id FROM tokens WHERE hash = ?)"
    for grant in grants.store.grants(condition, digest(token)):
        if grant.client != client_id:
            raise OAuthError("invalid_grant", "The token was issued to another client.")
        grants.revoke(grant, "by its client")


def _redeem_code(grants: Grants, client_id: str, form: Parameters) -> Answer | None:
    from authlib.oauth2.rfc7636 import challenge as pkce

    code, verifier = required(form, "code"), required(form, "code_verifier")
    if not pkce.CODE_VERIFIER_PATTERN.fullmatch(verifier):
        raise OAuthError("invalid_request", "The code_verifier is malformed.")
    with grants.store.transaction():
        grant = _live_grant(grants, client_id, "code_hash", code)
        if form.get("redirect_uri", grant.redirect_uri) != grant.redirect_uri:
            raise OAuthError("invalid_grant", "The code was issued for another redirect_uri.")
        if not pkce.compare_s256_code_challenge(verifier, grant.challenge):
            raise OAuthError("invalid_grant", "The code_verifier does not match the challenge.")
        if not grant.awaits_code:
            grants.revoke(grant, "its code was used twice")
            return None
        return _next_tokens(grants, grant, secrets.token_urlsafe(24), 1)


def _refresh(grants: Grants, client_id: str, form: Parameters) -> Answer | None:
    token, store = required(form, "refresh_token"), grants.store
    family = token.partition(".")[0]
    with store.transaction():
        grant = _live_grant(grants, client_id, "family_hash", family)
        found = store.rows("SELECT generation FROM tokens WHERE hash = ?", digest(token))
        if not found or found[0][0] < grant.received:
            grants.revoke(grant, "a spent refresh token was used")
            return None
        if not protocol.is_within(protocol.asked_scopes(form), grant.scope.split()):
            raise OAuthError("invalid_scope", "A refresh cannot widen the scope.")
        store.write(
            "DELETE FROM tokens WHERE grant_id = ? AND kind = ? AND generation <= ? AND hash != ?",
            *(grant.id, REFRESH, found[0][0], digest(token)),
        )
        return _next_tokens(grants, grant, family, found[0][0] + 1)


def _live_grant(grants: Grants, client_id: str, column: str, secret: str) -> Grant:
    for grant in grants.store.grants(f"{column} = ?", digest(secret)):
        if grant.client == client_id and (account := grants.holder(grant)):
            if not grants.may_log_in(account):
                raise OAuthError("invalid_grant", MAY_NOT_LOG_IN)
            return grant
    raise OAuthError("invalid_grant", "The grant is unknown, expired or revoked. Connect again.")


def _next_tokens(grants: Grants, grant: Grant, family: str, generation: int) -> Answer:
    store, now = grants.store, time.time()
    refresh_token, ends = f"{family}.{secrets.token_urlsafe(32)}", now + IDLE_SECONDS
    store.write(
        "UPDATE grants SET family_hash = ?, received = ?, expires = ? WHERE id = ?",
        *(digest(family), generation - 1, ends, grant.id),
    )
    store.insert("tokens", (digest(refresh_token), grant.id, REFRESH, generation, ends))
    access_token = grants.issue_access_token(grant, now + ACCESS_SECONDS, generation)
    _prune(grants, grant, generation)
    return {
        "access_token": access_token,
        "token_type": "Bearer",
        "expires_in": ACCESS_SECONDS,
        "refresh_token": refresh_token,
        "scope": grant.scope,
    }


def _prune(grants: Grants, grant: Grant, generation: int) -> None:
    """Delete the oldest of too many tokens."""
    own, write = "FROM tokens WHERE grant_id = ? AND kind = ?", grants.store.write
    for kind, since in ((ACCESS, 0), (REFRESH, generation)):
        surplus = f"SELECT rowid {own} AND generation >= ? ORDER BY rowid DESC LIMIT -1 OFFSET ?"
        write(f"DELETE FROM tokens WHERE rowid IN ({surplus})", grant.id, kind, since, MAX_TOKENS)


def _read_form(event: RequestEvent) -> Parameters:
    content_type = event.request.headers.get("content-type", "").lower()
    if not content_type.startswith("application/x-www-form-urlencoded"):
        raise OAuthError("invalid_request", "Send application/x-www-form-urlencoded.")
    form, repeated = protocol.parse_parameters(event.request.body.read())
    protocol.refuse_repeats(repeated)
    return form


def _client_id(event: RequestEvent, form: Parameters) -> str:
    """The client's id. Some libraries send it as a Basic user name, with no password."""
    header = event.request.headers.get("authorization", "")
    basic = Authorization.from_header(header) if header.isascii() else None
    client_id = form.get("client_id") or unquote_plus((basic and basic.username) or "")
    if not clients.is_known(event.app.grants.store, client_id):
        error = OAuthError("invalid_client", "The client is not registered.", 401 if basic else 400)
        if basic:
            error.headers = {**error.headers, "www-authenticate": 'Basic realm="oauth"'}
        raise error
    return client_id
