"""`pcx grants`: limited tokens for assistants."""

from argparse import Namespace
from typing import Any

from pcx_client import session
from pcx_client.commands import Commands
from pcx_client.errors import UsageError
from pcx_client.output import print_json, print_rows, say
from pcx_client.server import api_path

_PATH = "/api/context/grants"
_COLUMNS = ("id", "label", "scopes", "email", "lastUsed", "expires")
_DAY_SECONDS = 24 * 3600


def register(commands: Commands) -> None:
    parser = commands.add("grants", grants)
    parser.add_argument("action", nargs="?", choices=["add", "revoke"], help="default: list them")
    parser.add_argument("subject", nargs="?", metavar="LABEL|ID", help="what to add or revoke")
    parser.add_argument(
        "--scope", action="extend", nargs="+", help="read (default), write or write:COLLECTION"
    )
    parser.add_argument("--days", type=int, help="how long the token lasts (default: 365)")


def grants(args: Namespace) -> None:
    """List your assistants' grants, add one and print its token, or revoke one."""
    if args.action != "add" and (args.scope or args.days is not None):
        raise UsageError("--scope and --days go with `grants add` only")
    if args.action and not args.subject:
        raise UsageError("use `grants add LABEL` or `grants revoke ID`")
    {"add": _add, "revoke": _revoke, None: _list}[args.action](args)


def _list(args: Namespace) -> None:
    answer = session.connect(args).call("GET", _PATH, keys=["items"])
    if args.format == "json":
        print_json(answer)
        return
    items = [item | {"scopes": " ".join(item["scopes"])} for item in answer["items"]]
    print_rows(_COLUMNS, [[item[name] for name in _COLUMNS] for item in items], args.format)


def _add(args: Namespace) -> None:
    wanted: dict[str, Any] = {"label": args.subject, "scopes": args.scope or ["read"]}
    if args.days is not None:
        if args.days < 1:
            raise UsageError("--days must be 1 or more")
        wanted["expiresIn"] = args.days * _DAY_SECONDS
    made = session.connect(args).call("POST", _PATH, wanted, keys=["id", "token"])
    # The token stands alone on standard output, for `PCX_TOKEN=$(...)`.
    print(made["token"])
    scopes = " ".join(made["scopes"])
    say(f"Grant {made['id']} ({scopes}) lasts until {made['expires']}. Its token is shown once.")


def _revoke(args: Namespace) -> None:
    session.connect(args).send("DELETE", api_path("context", "grants", args.subject))
    say(f"Revoked the grant {args.subject}.")
