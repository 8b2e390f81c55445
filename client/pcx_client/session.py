"""Decides which app a command talks to, and with which token."""

import os
import time
from argparse import Namespace
from contextlib import suppress
from typing import Any, NamedTuple

from pcx_client import logins
from pcx_client.errors import CommandError, HttpError, UsageError
from pcx_client.output import say
from pcx_client.server import Observer, Server, api_path, normalize_url

REFRESH_AFTER_SECONDS = 300
ASSERT_AGAIN_SECONDS = 120
_INFO_PATH = "/api/context/info"
SESSION_KEYS = ("token", "record")


class Variables(NamedTuple):
    """The environment variables that name a server, and hold the token for that server."""

    url: str
    token: str


APP = Variables("PCX_URL", "PCX_TOKEN")
TRACE_STORE = Variables("PCX_TRACES_URL", "PCX_TRACES_TOKEN")


def chosen_url(args: Namespace) -> str:
    if url := args.url or os.environ.get(APP.url):
        return normalize_url(url)
    saved = logins.saved_urls()
    # Nothing says that a token from the environment is for the app of a saved login.
    if len(saved) == 1 and not os.environ.get(APP.token):
        return saved[0]
    # Guessing between apps could send a write to the wrong one.
    known = "".join(f"\n  {url}" for url in saved)
    raise UsageError(
        "name the app with --url or PCX_URL" + (known and f"; logins exist for{known}")
    )


def connect(args: Namespace) -> Server:
    return connect_to(chosen_url(args), APP, args.capture)


def connect_to(url: str, variables: Variables, observer: Observer | None = None) -> Server:
    token = environment_token(url, variables)
    if not token and os.environ.get(variables.token, "").strip():
        say(f"pcx: warning: {variables.token} is not used, as {variables.url} names another app")
    return Server(url, token or _saved_token(url, variables.token), observer)


def environment_token(url: str, variables: Variables) -> str:
    """The token from the environment, or "" if it is meant for another server."""
    token = os.environ.get(variables.token, "").strip().removeprefix("Bearer ")
    owner = os.environ.get(variables.url)
    return "" if token and owner and normalize_url(owner) != url else token


def refresh(server: Server) -> dict[str, Any]:
    """Ask for a new token and the account's record."""
    path = api_path("collections", str(server.claims["collectionId"]), "auth-refresh")
    answer: dict[str, Any] = server.call("POST", path, keys=SESSION_KEYS)
    return answer


def app_info(url: str) -> dict[str, Any]:
    try:
        info: dict[str, Any] = Server(url).call("GET", _INFO_PATH, keys=["authCollection"])
    except HttpError as error:
        if error.status != 404:
            raise
        return {"authCollection": "users"}  # the Go server has no such route
    return info


def _saved_token(url: str, token_variable: str) -> str:
    login = logins.load(url)
    if login is None:
        raise CommandError(f"not logged in: run `pcx --url {url} login`, or set {token_variable}")
    claims = {}
    with suppress(CommandError):
        claims = Server(url, login.token).claims
    if claims.get("context_identity"):
        is_ending = claims["exp"] < time.time() + ASSERT_AGAIN_SECONDS
        return (is_ending and _assert_again(url)) or login.token
    if 0 <= time.time() - login.saved_at < REFRESH_AFTER_SECONDS:
        return login.token
    try:
        token: str = refresh(Server(url, login.token))["token"]
        logins.save(url, token)
    except (HttpError, OSError):
        return login.token  # it may still work; if not, the command's own request says so
    return token


def _assert_again(url: str) -> str:
    """A new token from a new assertion, or "" if there is no command to ask for one."""
    from pcx_client import assertion

    if (proof := assertion.from_command(url)) is None:
        return ""
    token: str = assertion.log_in(url, proof)["token"]
    with suppress(OSError):
        logins.save(url, token)
    return token
