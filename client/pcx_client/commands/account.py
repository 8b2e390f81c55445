"""The commands login, logout and whoami."""

import os
import shlex
import sys
from argparse import Namespace
from typing import Any

from pcx_client import logins, session
from pcx_client.arguments import input_line
from pcx_client.commands import Commands
from pcx_client.errors import CommandError, HttpError, UsageError
from pcx_client.outbound import is_loopback
from pcx_client.output import print_record, say
from pcx_client.server import Server, api_path


def register(commands: Commands) -> None:
    parser = commands.add("login", login)
    parser.add_argument("--email", help="default: $PCX_EMAIL, or ask")
    method = parser.add_mutually_exclusive_group()
    method.add_argument("--otp", action="store_true", help="sign in with a code sent by mail")
    method.add_argument("--otp-id", metavar="ID", help="give the code that --otp asked for")
    method.add_argument("--google", action="store_true", help="sign in with Google in a browser")
    method.add_argument(
        "--assertion",
        action="store_true",
        help="sign in with a hosted identity's assertion, from $PCX_ASSERTION_COMMAND or stdin",
    )
    parser.add_argument("--collection", help="the auth collection (default: the app's own)")
    parser.add_argument("--port", type=int, default=8765, help="for Google's callback")
    parser.add_argument("--no-browser", action="store_true", help="only print Google's address")
    commands.add("logout", logout)
    commands.add("whoami", whoami)


def login(args: Namespace) -> None:
    """Log in and save the token. The password comes from $PCX_PASSWORD, a prompt or stdin."""
    if args.google and args.email:
        raise UsageError("with --google the account is chosen in the browser; leave out --email")
    if args.assertion and (args.email or args.collection):
        raise UsageError("an assertion names its account; leave out --email and --collection")
    server = Server(session.chosen_url(args))
    if server.url.startswith("http:") and not is_loopback(server.url):
        say(f"pcx: warning: {server.url} is not encrypted")
    collection = args.collection or session.app_info(server.url)["authCollection"]
    if args.google:
        from pcx_client import google

        answer = google.log_in(server, collection, port=args.port, open_browser=not args.no_browser)
    elif args.assertion:
        from pcx_client import assertion

        if not (proof := assertion.from_command(server.url) or input_line().strip()):
            raise UsageError("give the assertion on standard input, or set PCX_ASSERTION_COMMAND")
        answer = assertion.log_in(server.url, proof)
    elif args.otp_id:
        answer = _log_in_with_code(server, collection, args.otp_id)
    elif args.otp:
        email = args.email or _ask_email()
        otp_id = _request_code(server, collection, email)
        say(f"If {email} may sign in, a code is on its way.")
        # An assistant cannot keep a command waiting while it asks its person for the code.
        if not sys.stdin.isatty():
            words = ["--url", server.url, "login", "--collection", collection, "--otp-id", otp_id]
            say(f"Not logged in yet. Finish with: echo CODE | pcx {shlex.join(words)}")
            print_record({"otpId": otp_id}, args.format)
            return
        answer = _log_in_with_code(server, collection, otp_id)
    else:
        credentials = {"identity": args.email or _ask_email(), "password": _ask_password()}
        path = api_path("collections", collection, "auth-with-password") + "?friendly=true"
        try:
            answer = server.call("POST", path, credentials, keys=session.SESSION_KEYS)
        except HttpError as error:
            if error.status != 400 or args.collection:
                raise
            raise CommandError(f"{error}\nA superuser needs --collection _superusers.") from None
    logins.save(server.url, answer["token"])
    record = answer["record"]
    say(f"Logged in to {server.url} as {record.get('email') or record['id']}.")
    if session.environment_token(server.url, session.APP):
        say("pcx: warning: PCX_TOKEN is set, and is used in place of this login")


def logout(args: Namespace) -> None:
    """Forget the saved token."""
    url = session.chosen_url(args)
    say(f"Logged out of {url}." if logins.forget(url) else f"No login was saved for {url}.")


def whoami(args: Namespace) -> None:
    """Show the account that commands run as."""
    server = session.connect(args)
    record = session.refresh(server)["record"]
    identity = {key: record.get(key, "") for key in ("id", "email", "name", "collectionName")}
    print_record({"url": server.url, **identity, "expires": server.expiry}, args.format)


def _request_code(server: Server, collection: str, email: str) -> str:
    """Have a code mailed, and return the id that goes with it."""
    # The app would answer as if it had sent one, so as not to tell who has an account.
    if not session.app_info(server.url).get("sendsMail", True):
        raise CommandError("this app cannot mail a code: its operator has not set up SMTP")
    path = api_path("collections", collection, "request-otp")
    return str(server.call("POST", path, {"email": email}, keys=["otpId"])["otpId"])


def _log_in_with_code(server: Server, collection: str, otp_id: str) -> dict[str, Any]:
    if sys.stdin.isatty():
        print("Code: ", end="", file=sys.stderr, flush=True)
    if not (code := "".join(input_line().split())):
        raise UsageError("give the mailed code on standard input")
    path = api_path("collections", collection, "auth-with-otp")
    proof = {"otpId": otp_id, "password": code}
    answer: dict[str, Any] = server.call("POST", path, proof, keys=session.SESSION_KEYS)
    return answer


def _ask_email() -> str:
    if email := os.environ.get("PCX_EMAIL"):
        return email
    if not sys.stdin.isatty():
        raise UsageError("name the account with --email or PCX_EMAIL")
    print("Email: ", end="", file=sys.stderr, flush=True)
    return input().strip()


def _ask_password() -> str:
    if password := os.environ.get("PCX_PASSWORD"):
        return password
    if sys.stdin.isatty():
        from getpass import getpass

        return getpass()
    if password := input_line():
        return password
    raise UsageError("give the password in PCX_PASSWORD or on standard input")
