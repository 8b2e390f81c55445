"""Google login: the authorization code flow with PKCE and a loopback callback."""

import base64
import hashlib
import secrets
import threading
import webbrowser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import Empty, SimpleQueue
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from pcx_client.errors import CommandError
from pcx_client.outbound import is_loopback
from pcx_client.output import say
from pcx_client.server import Server, api_path
from pcx_client.session import SESSION_KEYS

WAIT_SECONDS = 300


def log_in(server: Server, collection: str, *, port: int, open_browser: bool) -> dict[str, Any]:
    advertised = _authorization_url(server, collection)
    state, verifier = secrets.token_urlsafe(24), secrets.token_urlsafe(48)
    challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest())
    with _Callback(port, state) as callback:
        redirect_url = f"http://127.0.0.1:{callback.server_port}/callback"
        parts = urlsplit(advertised)
        query = dict(parse_qsl(parts.query)) | {
            "redirect_uri": redirect_url,
            "state": state,
            "code_challenge": challenge.decode().rstrip("="),
            "code_challenge_method": "S256",
        }
        url = parts._replace(query=urlencode(query)).geturl()
        say(f"Sign in with Google at:\n{url}")
        if open_browser:
            # On a thread, because some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        code = callback.wait_for_code()
    answer: dict[str, Any] = server.call(
        "POST",
        api_path("collections", collection, "auth-with-oauth2"),
        {"provider": "google", "code": code, "codeVerifier": verifier, "redirectURL": redirect_url},
        keys=SESSION_KEYS,
    )
    return answer


def _authorization_url(server: Server, collection: str) -> str:
    methods = server.call(
        "GET", api_path("collections", collection, "auth-methods"), keys=["oauth2"]
    )
    for provider in methods["oauth2"]["providers"] or ():
        if provider["name"] != "google":
            continue
        url: str = provider["authURL"]
        # A remote app must not be able to send its users to a look-alike sign-in page.
        local = is_loopback(server.url) and is_loopback(url) and url.startswith("http")
        if not (url.startswith("https://accounts.google.com/") or local):
            raise CommandError("the app's Google sign-in address is not on accounts.google.com")
        return url
    raise CommandError("this app has no Google login; use `pcx login --email ADDRESS`")


class _Callback(ThreadingHTTPServer):
    def __init__(self, port: int, state: str) -> None:
        self.state = state
        self.answers: SimpleQueue[dict[str, str]] = SimpleQueue()
        try:
            super().__init__(("127.0.0.1", port), _CallbackHandler)
        except (OSError, OverflowError) as error:
            raise CommandError(f"cannot listen on port {port} ({error}); try --port") from None

    def wait_for_code(self) -> str:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        try:
            answer = self.answers.get(timeout=WAIT_SECONDS)
        except Empty:
            raise CommandError(f"no answer from the browser in {WAIT_SECONDS} seconds") from None
        finally:
            self.shutdown()
        if "code" not in answer:
            raise CommandError(f"Google refused the login: {answer.get('error', 'no code')}")
        return answer["code"]


class _CallbackHandler(BaseHTTPRequestHandler):
    server: _Callback

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        answer = dict(parse_qsl(url.query))
        state = answer.get("state", "").encode()
        if url.path != "/callback" or not secrets.compare_digest(state, self.server.state.encode()):
            self._reply(400, "This is not the login that pcx is waiting for.")
            return
        self._reply(200, "You can close this tab and go back to the terminal.")
        self.server.answers.put(answer)

    def log_message(self, format: str, *args: Any) -> None:
        """Log nothing: the request line holds the code."""

    def _reply(self, status: int, text: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())
