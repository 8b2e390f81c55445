"""Making grants, and an OAuth client that takes each step by hand."""

import secrets
from urllib.parse import parse_qsl, urlsplit

from authlib.oauth2.rfc7636 import create_s256_code_challenge

GRANTS = "/api/context/grants"
CALLBACK = "https://assistant.example.com/callback"


def grant(worker, account, *scopes, **more):
    """A client with a new grant's token, and the grant's id as `.id`."""
    made = account.post(GRANTS, json={"label": "Helper", "scopes": scopes, **more})
    assert made.status_code == 200, made.text
    client = worker.client(f"Bearer {made.json()['token']}")
    client.id, client.token = made.json()["id"], made.json()["token"]
    return client


def works(http, token):
    status = http.get("/api/context/schema", headers={"Authorization": token}).status_code
    assert status in (200, 401)
    return status == 200


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


def oauth_error(response):
    return response.status_code, response.json()["error"]


class Assistant:
    """`http` is an httpx client of the app, with no token. A change of None leaves a value out."""

    def __init__(self, http, client_id=None, **metadata):
        self.http = http
        self.verifier = secrets.token_urlsafe(48)
        metadata = {"client_name": "Assistant", "redirect_uris": [CALLBACK], **metadata}
        self.id = client_id or http.post("/oauth/register", json=metadata).json()["client_id"]

    def request(self, **changes):
        return _given(
            response_type="code",
            client_id=self.id,
            redirect_uri=CALLBACK,
            state="a b&c=é",
            code_challenge=create_s256_code_challenge(self.verifier),
            code_challenge_method="S256",
            resource=str(self.http.base_url.join("/mcp")),
            changes=changes,
        )

    def authorize(self, **changes):
        return self.http.get("/oauth/authorize", params=self.request(**changes))

    def consent(self, token, scopes=("read",), **changes):
        options = {"params": self.request(**changes), "headers": {"Authorization": token}}
        return self.http.post("/oauth/consent", json={"scopes": scopes}, **options)

    def code(self, token, scopes=("read",)):
        return query_of(self.consent(token, scopes).raise_for_status().json()["redirect"])["code"]

    def redeem(self, code, /, **changes):
        form = {"code": code, "code_verifier": self.verifier, "redirect_uri": CALLBACK}
        return self._ask("authorization_code", form | changes)

    def refresh(self, tokens, **changes):
        return self._ask("refresh_token", {"refresh_token": tokens["refresh_token"]} | changes)

    def connect(self, token, scopes=("read",)):
        return self.redeem(self.code(token, scopes)).raise_for_status().json()

    def _ask(self, grant_type, changes):
        form = _given(grant_type=grant_type, client_id=self.id, changes=changes)
        return self.http.post("/oauth/token", data=form)


def _given(changes, **values):
    return {name: value for name, value in (values | changes).items() if value is not None}
