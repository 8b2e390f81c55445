"""The providers that a collection offers: those stored in it, and Google from the environment."""

import base64
import hashlib
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlencode

from pcx_worker.records.auth_options import OAuth2Provider
from pcx_worker.records.collection import Collection
from pcx_worker.settings import environment
from pcx_worker.values.convert import random_string, to_text_list

GOOGLE = "google"
SCOPE = "openid email profile"
_DEFAULTS = {
    GOOGLE: OAuth2Provider(
        display_name="Google",
        auth_url="https://accounts.google.com/o/oauth2/v2/auth",
        token_url="https://oauth2.googleapis.com/token",
        user_info_url="https://www.googleapis.com/oauth2/v3/userinfo",
    ),
    **dict.fromkeys(("oidc", "oidc2", "oidc3"), OAuth2Provider(display_name="OIDC")),
}
SUPPORTED = frozenset(_DEFAULTS)


@dataclass(frozen=True, kw_only=True, slots=True)
class Provider:
    """A login provider's client credentials and endpoints."""

    name: str
    display_name: str
    client_id: str
    client_secret: str = field(repr=False)
    auth_url: str
    token_url: str
    user_info_url: str
    pkce: bool
    issuers: list[str]
    workspace_domain: str
    """Only this Google Workspace's members get in, and their first login makes an account."""
    existing_accounts_only: bool
    links_callers: bool
    """Whether an unknown user joins the account whose token the request carries.

    Not for the operator's client: whoever held a token could add a login that outlives it.
    """

    @property
    def is_google(self) -> bool:
        return self.name == GOOGLE

    def invitation(self) -> dict[str, Any]:
        """What a client needs to begin one login. The server keeps none of it."""
        state = random_string(30)
        verifier = random_string(43) if self.pkce else ""
        digest = hashlib.sha256(verifier.encode()).digest()
        challenge = base64.urlsafe_b64encode(digest).rstrip(b"=").decode() if self.pkce else ""
        method = "S256" if self.pkce else ""
        query = {
            "client_id": self.client_id,
            "code_challenge": challenge,
            "code_challenge_method": method,
            "hd": self.workspace_domain,
            "response_type": "code",
            "scope": SCOPE,
            "state": state,
        }
        encoded = urlencode({name: value for name, value in query.items() if value})
        url = f"{self.auth_url}{'&' if '?' in self.auth_url else '?'}{encoded}&redirect_uri="
        return {
            "name": self.name,
            "displayName": self.display_name,
            "logo": "",
            "state": state,
            "authURL": url,
            "authUrl": url,
            "codeVerifier": verifier,
            "codeChallenge": challenge,
            "codeChallengeMethod": method,
        }


def providers_of(collection: Collection, app_accounts: Collection | None) -> dict[str, Provider]:
    """The providers that a collection offers.

    The environment's client applies only to `app_accounts`, the app's main auth collection.
    """
    given = environment.current()
    is_main = app_accounts is not None and collection.id == app_accounts.id
    client = given.google if is_main else None
    stored = {each.name: each for each in collection.oauth2.providers if each.name in SUPPORTED}
    offered = dict(stored) if collection.oauth2.enabled else {}
    if client:
        offered[GOOGLE] = stored.get(GOOGLE, OAuth2Provider(name=GOOGLE))
    return {
        name: _complete(options, client, given.workspace_domain if is_main else "")
        if name == GOOGLE
        else _complete(options, None, "")
        for name, options in offered.items()
    }


def _complete(
    stored: OAuth2Provider, client: environment.GoogleClient | None, domain: str
) -> Provider:
    default = _DEFAULTS[stored.name]
    return Provider(
        name=stored.name,
        display_name=stored.display_name or default.display_name,
        client_id=client.id if client else stored.client_id,
        client_secret=client.secret if client else stored.client_secret,
        auth_url=stored.auth_url or default.auth_url,
        token_url=stored.token_url or default.token_url,
        user_info_url=stored.user_info_url or default.user_info_url,
        pkce=stored.pkce is not False,
        issuers=to_text_list(stored.extra.get("issuers")),
        workspace_domain=domain,
        existing_accounts_only=client is not None and not domain,
        links_callers=client is None and not domain,
    )
