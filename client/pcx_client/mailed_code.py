"""Login with a one-time code that the app sends by mail."""

import sys
from typing import Any

from pcx_client import session
from pcx_client.errors import CommandError, UsageError
from pcx_client.server import Server, api_path


def request(server: Server, collection: str, email: str) -> str:
    """Have a code mailed, and return the id that goes with it."""
    # The app would answer as if it had sent one, so as not to tell who has an account.
    if not session.app_info(server.url).get("sendsMail", True):
        raise CommandError("this app cannot mail a code: its operator has not set up SMTP")
    path = api_path("collections", collection, "request-otp")
    return str(server.call("POST", path, {"email": email}, keys=["otpId"])["otpId"])


def log_in(server: Server, collection: str, otp_id: str) -> dict[str, Any]:
    if sys.stdin.isatty():
        print("Code: ", end="", file=sys.stderr, flush=True)
    if not (code := "".join(sys.stdin.readline().split())):
        raise UsageError("give the mailed code on standard input")
    path = api_path("collections", collection, "auth-with-otp")
    proof = {"otpId": otp_id, "password": code}
    answer: dict[str, Any] = server.call("POST", path, proof, keys=session.SESSION_KEYS)
    return answer
