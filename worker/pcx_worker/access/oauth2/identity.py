"""Exchanging an authorization code for the identity of the person who granted it."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote_plus

from pcx_worker import outbound
from pcx_worker.access.oauth2.providers import Provider
from pcx_worker.errors import BadRequestError, OperationError
from pcx_worker.values.wire import decode_json

TIMEOUT_SECONDS = 10
MAX_ANSWER_BYTES = 1024 * 1024
MAX_AVATAR_BYTES = 5 * 1024 * 1024
CLOCK_LEEWAY_SECONDS = 300
GOOGLE_IMAGE_HOSTS = ".googleusercontent.com"


@dataclass(kw_only=True, slots=True)
class OAuth2User:
    """A user as a login provider describes them."""

    id: str
    email: str
    """Empty unless the provider has verified it."""
    proven_email: str
    """The address, if the provider also vouches that the user holds it now."""
    name: str
    username: str
    avatar_url: str
    raw_user: dict[str, Any]
    expiry: str
    access_token: str = field(repr=False)
    refresh_token: str = field(repr=False)

    def export(self) -> dict[str, Any]:
        return {
            "accessToken": self.access_token,
            "avatarURL": self.avatar_url,
            "avatarUrl": self.avatar_url,
            "email": self.email,
            "expiry": self.expiry,
            "id": self.id,
            "name": self.name,
            "rawUser": self.raw_user,
            "refreshToken": self.refresh_token,
            "username": self.username,
        }


def identify(provider: Provider, code: str, verifier: str, redirect_url: str) -> OAuth2User:
    try:
        grant = _redeem(provider, code, verifier, redirect_url)
    except OperationError as error:
        raise BadRequestError("Failed to fetch OAuth2 token.") from error
    try:
        claims = _claims(provider, grant)
    except OperationError as error:
        raise BadRequestError("Failed to fetch OAuth2 user.") from error
    # Some providers send the flag as text.
    verified = str(claims.get("email_verified")).lower() == "true"
    email = _text(claims, "email") if verified else ""
    # Anyone can open a Google account with another provider's address, and keep it after losing
    # that address. Google vouches only for those it hosts: Gmail's, and a Workspace's, with `hd`.
    is_hosted = email.lower().endswith("@gmail.com") or _text(claims, "hd")
    return OAuth2User(
        id=_text(claims, "sub"),
        email=email,
        proven_email=email if is_hosted or not provider.is_google else "",
        name=_text(claims, "name"),
        username=_text(claims, "preferred_username"),
        avatar_url=_text(claims, "picture"),
        raw_user=claims,
        expiry=_expiry(grant.get("expires_in")),
        access_token=grant["access_token"],
        refresh_token=_text(grant, "refresh_token"),
    )


def download_avatar(provider: Provider, url: str) -> bytes:
    """Download the user's avatar.

    A user may choose this URL, so only the provider's own hosts are ever contacted.
    """
    import httpx

    try:
        target = httpx.URL(url)
    except httpx.InvalidURL as error:
        raise OperationError("the picture's URL is malformed") from error
    own = httpx.URL(provider.user_info_url or provider.token_url)
    at_provider = (target.scheme, target.netloc) == (own.scheme, own.netloc)
    at_google = target.scheme == "https" and target.host.endswith(GOOGLE_IMAGE_HOSTS)
    if not (at_provider or (at_google and provider.is_google)):
        raise OperationError(f"{target.host} is not one of the provider's hosts")
    status, content = _fetch("GET", url, MAX_AVATAR_BYTES)
    if status != httpx.codes.OK:
        raise OperationError(f"{target.host} answered {status}")
    return content


def _redeem(provider: Provider, code: str, verifier: str, redirect_url: str) -> dict[str, Any]:
    form = {"grant_type": "authorization_code", "code": code}
    if redirect_url:
        form["redirect_uri"] = redirect_url
    if provider.pkce:
        form["code_verifier"] = verifier
    basic = quote_plus(provider.client_id), quote_plus(provider.client_secret)
    answer = _fetch("POST", provider.token_url, data=form, auth=basic)
    if answer[0] in (400, 401, 403) and b"invalid_grant" not in answer[1]:
        # RFC 6749 lets a provider want the client's credentials in the body instead.
        form |= {"client_id": provider.client_id, "client_secret": provider.client_secret}
        answer = _fetch("POST", provider.token_url, data=form)
    grant = _read_object(provider, answer)
    if not _text(grant, "access_token"):
        raise OperationError(f"{provider.name} sent no access token")
    return grant


def _claims(provider: Provider, grant: Mapping[str, Any]) -> dict[str, Any]:
    if provider.user_info_url:
        bearer = {"authorization": f"Bearer {grant['access_token']}"}
        claims = _read_object(provider, _fetch("GET", provider.user_info_url, headers=bearer))
    else:
        claims = _id_token_claims(provider, _text(grant, "id_token"))
    if not _text(claims, "sub"):
        raise OperationError(f"{provider.name} did not say who the user is")
    return claims


def _id_token_claims(provider: Provider, id_token: str) -> dict[str, Any]:
    """Read the claims of an ID token.

    The token came straight from the provider, so TLS stands in for its signature.
    """
    import jwt

    try:
        return jwt.decode(
            id_token,
            audience=provider.client_id,
            issuer=provider.issuers or None,
            leeway=CLOCK_LEEWAY_SECONDS,
            options={
                "verify_signature": False,
                "verify_aud": True,
                "verify_exp": True,
                "verify_iat": True,
                "verify_iss": True,
                "verify_nbf": True,
            },
        )
    except jwt.InvalidTokenError as error:
        raise OperationError(f"the ID token of {provider.name} is invalid: {error}") from None


def _fetch(
    method: str, url: str, limit: int = MAX_ANSWER_BYTES, **options: Any
) -> tuple[int, bytes]:
    return outbound.fetch(method, url, limit, TIMEOUT_SECONDS, **options)


def _read_object(provider: Provider, answer: tuple[int, bytes]) -> dict[str, Any]:
    status, content = answer
    try:
        value = decode_json(content)
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise OperationError(f"{provider.name} answered {status} with no JSON object")
    if status >= 300:
        # Only the error's code is logged: a provider may quote the request in the rest.
        cause = _text(value, "error").replace(provider.client_secret, "...")[:60]
        raise OperationError(f"{provider.name} answered {status} {cause}")
    return value


def _text(values: Mapping[str, Any], key: str) -> str:
    value = values.get(key)
    return value if isinstance(value, str) else ""


def _expiry(seconds: object) -> str:
    if not isinstance(seconds, int) or not 0 < seconds < 2**31:
        return ""
    moment = datetime.fromtimestamp(time.time() + seconds, UTC)
    return moment.strftime("%Y-%m-%d %H:%M:%S.%f")[:-3] + "Z"
