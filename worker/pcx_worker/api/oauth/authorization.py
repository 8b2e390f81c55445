"""The authorization request, and the person's consent to it.

Nothing is stored until the consent, which sends the request again with the login's token. So no
cookie is needed, and another site cannot forge a consent.
"""

import re
import secrets
from dataclasses import dataclass

import msgspec

from pcx_worker.access.caller import READ, WRITE
from pcx_worker.access.grant_store import digest
from pcx_worker.access.grants import MAY_NOT_LOG_IN
from pcx_worker.api.auth.sessions import has_renewable_token
from pcx_worker.api.oauth import clients, protocol
from pcx_worker.api.oauth.protocol import OAuthError, Parameters, required
from pcx_worker.errors import BadRequestError, ForbiddenError, UnauthorizedError
from pcx_worker.routing.event import RequestEvent

CODE_SECONDS = 300
_S256_CHALLENGE = re.compile(r"[A-Za-z0-9_-]{43}")


@dataclass(frozen=True)
class Authorization:
    """A request whose client and redirect URI are sound, so that errors may be sent there."""

    event: RequestEvent
    issuer: str
    client: clients.Client
    redirect_uri: str
    parameters: Parameters
    repeated: set[str]

    @classmethod
    def read(cls, event: RequestEvent) -> "Authorization":
        """Raises an OAuthError, which is for the person to see and must not be redirected."""
        issuer = protocol.issuer_of(event.request)
        parameters, repeated = protocol.parse_parameters(event.request.query_string)
        protocol.refuse_repeats(repeated & {"client_id", "redirect_uri"})
        client = clients.find(event, required(parameters, "client_id"))
        if len(client.redirect_uris) == 1:
            parameters.setdefault("redirect_uri", client.redirect_uris[0])
        if not client.redirects_to(uri := required(parameters, "redirect_uri")):
            raise OAuthError("invalid_request", "The client has not registered this redirect_uri.")
        return cls(event, issuer, client, uri, parameters, repeated)

    def check(self) -> list[str]:
        """Check the rest of the request, and return the scopes that it asks for."""
        parameters = self.parameters
        protocol.refuse_repeats(self.repeated)
        if required(parameters, "response_type") != "code":
            raise OAuthError("unsupported_response_type", "The response_type must be code.")
        is_s256 = parameters.get("code_challenge_method") == "S256"
        if not (_S256_CHALLENGE.fullmatch(required(parameters, "code_challenge")) and is_s256):
            raise OAuthError("invalid_request", "Send a code_challenge made with the method S256.")
        protocol.check_resource(parameters, self.issuer)
        try:
            return self.event.app.grants.normalize(
                protocol.asked_scopes(parameters) or [READ, WRITE]
            )
        except BadRequestError:
            problem = "The scopes are read, write and write:COLLECTION."
            raise OAuthError("invalid_scope", problem) from None

    def response_url(self, fields: dict[str, str]) -> str:
        from authlib.common.urls import add_params_to_uri

        state = {"state": self.parameters["state"]} if "state" in self.parameters else {}
        return str(add_params_to_uri(self.redirect_uri, fields | state | {"iss": self.issuer}))


class _Consent(msgspec.Struct, forbid_unknown_fields=True):
    scopes: list[str]


def consent(event: RequestEvent, auth_collection: str) -> str:
    """Make the grant that the person has chosen, and return the URL that carries its code."""
    account, grants = event.auth, event.app.grants
    if account is None:
        raise UnauthorizedError("Sign in again")
    if account.collection.name != auth_collection or not has_renewable_token(event):
        raise ForbiddenError(f"Only a login to an account of {auth_collection} can consent")
    if not grants.may_log_in(account):
        raise ForbiddenError(MAY_NOT_LOG_IN)
    request = Authorization.read(event)
    asked = request.check()
    try:
        chosen = msgspec.json.decode(event.request.body.read(), type=_Consent).scopes
    except (msgspec.DecodeError, UnicodeError) as error:
        raise BadRequestError(f"Send JSON with scopes: {error}") from None
    if not protocol.is_within(grants.normalize(chosen), asked):
        raise BadRequestError("The assistant did not ask for this much")
    code = secrets.token_urlsafe(32)
    grants.create(
        account,
        request.client.name,
        chosen,
        CODE_SECONDS,
        client=request.parameters["client_id"],
        redirect_uri=request.redirect_uri,
        challenge=request.parameters["code_challenge"],
        code_hash=digest(code),
    )
    return request.response_url({"code": code})
