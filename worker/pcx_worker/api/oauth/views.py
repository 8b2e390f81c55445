"""The authorization server's routes, as a blueprint."""

from typing import Any
from urllib.parse import urlsplit

from quart import Blueprint, current_app, render_template

from pcx_worker.access.oauth2.providers import providers_of
from pcx_worker.api.oauth import authorization, clients, exchange, protocol
from pcx_worker.api.oauth.authorization import Authorization
from pcx_worker.api.oauth.protocol import RESOURCE_METADATA_PATH, RESOURCE_PATH, OAuthError
from pcx_worker.errors import ApiError
from pcx_worker.pages import account
from pcx_worker.pages.info import app_name, sends_mail
from pcx_worker.pages.quart_app import AUTH_COLLECTION, current_event, run_sync

_NO_STORE = {"cache-control": "no-store"}
_PAGE_HEADERS = {
    **account.HEADERS,
    **_NO_STORE,
    "x-frame-options": "DENY",
    # An assistant opens the page in a popup, and must still hear from that when it comes back.
    "cross-origin-opener-policy": "unsafe-none",
}
_DENIED = {"error": "access_denied", "error_description": "The person declined."}

blueprint = Blueprint("oauth", __name__)
Reply = tuple[dict[str, Any] | str, int, dict[str, str]]


@blueprint.get(RESOURCE_METADATA_PATH)
@blueprint.get(RESOURCE_METADATA_PATH + RESOURCE_PATH)
def resource_metadata() -> dict[str, Any]:
    event = current_event()
    return protocol.resource_metadata(protocol.issuer_of(event.request), app_name(event.app))


@blueprint.get("/.well-known/oauth-authorization-server")
def server_metadata() -> dict[str, Any]:
    return protocol.server_metadata(protocol.issuer_of(current_event().request))


@blueprint.post("/oauth/register")
def register() -> Reply:
    protocol.issuer_of(current_event().request)
    return clients.register(current_event()), 201, _NO_STORE


@blueprint.get("/oauth/authorize")
async def authorize() -> Reply:
    try:
        request = await run_sync(Authorization.read, current_event())
    except ApiError as error:
        fields = (
            error.fields if isinstance(error, OAuthError) else {"error_description": str(error)}
        )
        return await render_template("refusal.html", **fields), error.status, _PAGE_HEADERS
    try:
        page = await run_sync(_describe, request)
    except OAuthError as error:
        location = await run_sync(request.response_url, error.fields)
        # Anybody can register an address, so a link to this app must not lead there unasked.
        is_browser = "text/html" in request.event.request.headers.get("accept", "")
        if is_browser and not clients.is_local(location):
            page = {"back": location, "destination": urlsplit(location).hostname, **error.fields}
            return await render_template("refusal.html", **page), 400, _PAGE_HEADERS
        return "", 303, _PAGE_HEADERS | {"location": location}
    return await render_template("consent.html", **page), 200, _PAGE_HEADERS


@blueprint.post("/oauth/consent")
def consent() -> Reply:
    url = authorization.consent(current_event(), current_app.config[AUTH_COLLECTION])
    return {"redirect": url}, 200, _NO_STORE


@blueprint.post("/oauth/token")
def token() -> Reply:
    return exchange.issue_tokens(current_event()), 200, _NO_STORE


@blueprint.post("/oauth/revoke")
def revoke() -> Reply:
    exchange.revoke(current_event())
    return {}, 200, _NO_STORE


def _describe(request: Authorization) -> dict[str, Any]:
    """What the consent page shows. Raises OAuthError."""
    app, client_id = request.event.app, request.parameters["client_id"]
    accounts = app.collections.require(current_app.config[AUTH_COLLECTION])
    password = accounts.password_auth
    return {
        "scopes": request.check(),
        "app": app_name(app),
        "client": request.client.name,
        "publisher": urlsplit(client_id).hostname if clients.has_document(client_id) else "",
        "destination": urlsplit(request.redirect_uri).hostname,
        "is_local": clients.is_local(request.redirect_uri),
        "denial": request.response_url(_DENIED),
        "collection": accounts.name,
        "identity_fields": password.identity_fields if password.enabled else [],
        "by_code": accounts.otp.enabled and sends_mail(app),
        "is_locked": app.is_locked,
        "providers": list(providers_of(accounts, accounts)),
    }
