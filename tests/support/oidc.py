"""A real OpenID Connect provider on loopback, to stand in for Google."""

import base64
import hashlib
import os
import threading
from contextlib import closing, contextmanager
from urllib.parse import parse_qs, quote, urlsplit

import flask
import httpx
import oidc_provider_mock
from werkzeug.serving import make_server

CALLBACK = "http://127.0.0.1:8765/callback"
PICTURE = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


class Provider:
    def __init__(self, url, requests):
        self.url = url
        self.requests = requests
        """The path of every request that the provider has had."""
        self.http = httpx.Client(base_url=url, trust_env=False, timeout=60)
        client = self.http.post("/oauth2/clients", json={"redirect_uris": [CALLBACK]}).json()
        self.strict_client = client["client_id"], client["client_secret"]
        """A client whose secret is checked. Any other id is accepted with any secret."""

    def options(self, name="google", **changes):
        """An entry for a collection's `oauth2.providers`."""
        return {
            "name": name,
            "clientId": "stored-client",
            "clientSecret": "stored-secret",
            "authURL": f"{self.url}/oauth2/authorize",
            "tokenURL": f"{self.url}/oauth2/token",
            "userInfoURL": f"{self.url}/userinfo",
            **changes,
        }

    def add_user(self, subject, **claims):
        self.http.put(f"/users/{subject}", json={"email_verified": True, **claims})

    def consent(self, auth_url, subject):
        """Does what a person does in the browser, and returns the URL they are sent back to."""
        assert auth_url.startswith(self.url), "the login would leave this machine"
        return self.http.post(auth_url, data={"sub": subject}).headers["location"]

    def login_body(self, invitation, subject):
        """The body for `auth-with-oauth2`, given an entry of `auth-methods`."""
        back = self.consent(invitation["authURL"] + quote(CALLBACK, safe=""), subject)
        return {
            "provider": invitation["name"],
            "code": parse_qs(urlsplit(back).query)["code"][0],
            "codeVerifier": invitation["codeVerifier"],
            "redirectURL": CALLBACK,
        }


@contextmanager
def oidc_provider():
    os.environ["AUTHLIB_INSECURE_TRANSPORT"] = "1"
    app, requests = oidc_provider_mock.app(), []
    app.before_request(lambda: requests.append(flask.request.path))
    app.add_url_rule("/picture", "picture", lambda: PICTURE)
    _enforce_pkce(app)
    server = make_server("127.0.0.1", 0, app, threaded=True)
    thread = threading.Thread(target=server.serve_forever, args=(0.05,))
    thread.start()
    try:
        provider = Provider(f"http://127.0.0.1:{server.server_port}", requests)
        with closing(provider.http):
            yield provider
    finally:
        server.shutdown()
        thread.join()
        server.server_close()


def _enforce_pkce(app):
    """oidc-provider-mock ignores the challenge, which Google checks."""
    challenges = {}

    @app.after_request
    def remember(response):
        for code in parse_qs(urlsplit(response.location or "").query).get("code", ()):
            challenges[code] = flask.request.args.get("code_challenge")
        return response

    @app.before_request
    def verify():
        form = flask.request.form
        digest = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
        proof = base64.urlsafe_b64encode(digest).rstrip(b"=").decode()
        if challenges.get(form.get("code")) not in (None, proof):
            return {"error": "invalid_grant"}, 400
        return None
