"""What the OAuth endpoints share: the issuer, the metadata, errors and parameters."""

import os
import re
from typing import Any
from urllib.parse import parse_qsl

from pcx_worker.access.caller import READ, WRITE
from pcx_worker.errors import NotFoundError, ShapedError
from pcx_worker.routing.messages import Request

RESOURCE_PATH = "/mcp"
RESOURCE_METADATA_PATH = "/.well-known/oauth-protected-resource"
GRANT_TYPES = ("authorization_code", "refresh_token")
LOOPBACK_HOST = r"(?:localhost|127\.0\.0\.1|\[::1\])"
MAX_PARAMETERS = 50

Parameters = dict[str, str]


class OAuthError(ShapedError):
    """An error with a code from the OAuth RFCs. They allow only plain ASCII in a description."""

    def __init__(self, code: str, description: str, status: int = 400) -> None:
        self.fields = {"error": code, "error_description": description}
        super().__init__(status, self.fields, headers={"cache-control": "no-store"})


def find_issuer(request: Request) -> str:
    """The app's public URL, or the loopback address that was asked for. Empty if neither holds.

    Any other `Host` is the client's word, and is not believed.
    """
    host = request.headers.get("host", "")
    local = f"http://{host}" if re.fullmatch(rf"{LOOPBACK_HOST}(:[0-9]{{1,5}})?", host) else ""
    # Not from settings/environment.py, which hides a variable that the app's hooks claim.
    return os.environ.get("BASE_URL", "").rstrip("/") or local


def issuer_of(request: Request) -> str:
    if not (issuer := find_issuer(request)):
        raise NotFoundError("OAuth is off: the operator must set the app's public_url")
    return issuer


def challenge(request: Request, refusal: str = "") -> str:
    """The `WWW-Authenticate` of a 401 from the resource, or a 403's with the metadata added."""
    parts = [refusal.removeprefix("Bearer ")] if refusal else []
    if not refusal and "authorization" in request.headers:
        parts.append('error="invalid_token"')
    if issuer := find_issuer(request):
        parts.append(f'resource_metadata="{issuer}{RESOURCE_METADATA_PATH}{RESOURCE_PATH}"')
        if "scope=" not in refusal:
            parts.append(f'scope="{READ} {WRITE}"')
    return f"Bearer {', '.join(parts)}".rstrip()


def resource_metadata(issuer: str, name: str) -> dict[str, Any]:
    """The document of RFC 9728."""
    return {
        "resource": issuer + RESOURCE_PATH,
        "resource_name": name,
        "authorization_servers": [issuer],
        "scopes_supported": [READ, WRITE],
        "bearer_methods_supported": ["header"],
    }


def server_metadata(issuer: str) -> dict[str, Any]:
    """The document of RFC 8414."""
    return {
        "issuer": issuer,
        "authorization_endpoint": f"{issuer}/oauth/authorize",
        "token_endpoint": f"{issuer}/oauth/token",
        "registration_endpoint": f"{issuer}/oauth/register",
        "revocation_endpoint": f"{issuer}/oauth/revoke",
        "scopes_supported": [READ, WRITE],
        "response_types_supported": ["code"],
        "response_modes_supported": ["query"],
        "grant_types_supported": GRANT_TYPES,
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["none"],
        "revocation_endpoint_auth_methods_supported": ["none"],
        "client_id_metadata_document_supported": True,
        "authorization_response_iss_parameter_supported": True,
    }


def parse_parameters(text: str | bytes) -> tuple[Parameters, set[str]]:
    """Read a query or a form. Returns the values, and the names that are given more than once.

    An empty value counts as left out, as RFC 6749 says.
    """
    try:
        text = text.decode() if isinstance(text, bytes) else text
        pairs = parse_qsl(text, errors="strict", max_num_fields=MAX_PARAMETERS)
    except ValueError:
        raise OAuthError("invalid_request", "The parameters are too many, or not UTF-8.") from None
    names = [name for name, _ in pairs]
    return dict(pairs), {name for name in names if names.count(name) > 1}


def refuse_repeats(repeated: set[str]) -> None:
    if repeated:
        code = "invalid_target" if repeated == {"resource"} else "invalid_request"
        raise OAuthError(code, "A parameter is given more than once.")


def required(parameters: Parameters, name: str) -> str:
    if name not in parameters:
        raise OAuthError("invalid_request", f"The parameter {name} is missing.")
    return parameters[name]


def check_resource(parameters: Parameters, issuer: str) -> None:
    """Refuse to make a token for any resource but this app (RFC 8707)."""
    resource = parameters.get("resource", issuer).rstrip("/").lower()
    if resource.removesuffix(RESOURCE_PATH) != issuer.lower():
        raise OAuthError("invalid_target", f"The only resource is {issuer}{RESOURCE_PATH}.")


def asked_scopes(parameters: Parameters) -> list[str]:
    # Every client gets a refresh token, whether it asks for one or not.
    return [scope for scope in parameters.get("scope", "").split() if scope != "offline_access"]


def is_within(scopes: list[str], limit: list[str]) -> bool:
    """Whether `limit` allows all that `scopes` do."""
    return all(
        scope in (READ, *limit) or (WRITE in limit and scope.startswith(f"{WRITE}:"))
        for scope in scopes
    )
