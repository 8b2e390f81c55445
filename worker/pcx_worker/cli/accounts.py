"""The commands `pcx-worker account` and `pcx-worker superuser`."""

import argparse
import json
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from pcx_worker.cli.importing import uncollected
from pcx_worker.errors import ApiError, OperationError, StartupError
from pcx_worker.options import Options

if TYPE_CHECKING:
    from pcx_worker.app import App
    from pcx_worker.auth.accounts import Accounts

TOKEN_SECONDS = 365 * 24 * 3600
MAX_TOKEN_SECONDS = 100 * TOKEN_SECONDS

# What an action does, and the verb that reports it.
_ACCOUNT_ACTIONS = {
    "add": ("create an account", "Added"),
    "invite": ("make a link on which a person sets a password, and mail it", "Invited"),
    "token": ("print a long-lived token", ""),
    "grants": ("list the grants of one account, or of all", ""),
    "revoke": ("void an account's tokens and grants, or one grant", "Voided the tokens of"),
    "disable": ("keep an account out, and void its tokens", "Disabled"),
    "enable": ("let a disabled account in again", "Enabled"),
    "list": ("list the accounts", ""),
}


def register(subparsers: Any) -> None:
    actions = _command(subparsers, "account", "manage the app's accounts")
    for name, (meaning, _) in _ACCOUNT_ACTIONS.items():
        parser = actions.add_parser(name, help=meaning)
        parser.set_defaults(run=_run_account)
        parser.set_defaults(emails=[], name="", each=False, grant=None, password_stdin=False)
        if name == "grants":
            parser.add_argument("email", nargs="?")
        elif name != "list":
            parser.add_argument("emails", nargs="+", metavar="EMAIL", help="or `Name <EMAIL>`")
            parser.add_argument(
                "--each", action="store_true", help="print a list of results, even for one address"
            )
        parser.add_argument("--superuser", action="store_true", help="work on the superusers")
        parser.add_argument("--json", action="store_true", help="print one line of JSON")
    add, invite, token = (actions.choices[name] for name in ("add", "invite", "token"))
    for parser in (add, invite):
        parser.add_argument("--name", default="", help="a new account's name")
    invite.add_argument("--duration", type=int, metavar="SECONDS", help="default: a week")
    invite.add_argument("--no-mail", action="store_true", help="only print the link")
    invite.add_argument("--url", default="", help="where links lead if BASE_URL is not set")
    add.add_argument("--password-stdin", action="store_true", help="read the password from stdin")
    token.add_argument(
        "--duration", type=int, default=TOKEN_SECONDS, metavar="SECONDS", help="default: a year"
    )
    token.add_argument("--label", help="make a grant with this name; needs --scope")
    token.add_argument(
        "--scope", action="extend", nargs="+", help="read, write or write:COLLECTION"
    )
    actions.choices["revoke"].add_argument("--grant", metavar="ID", help="end only this grant")

    actions = _command(subparsers, "superuser", "manage superusers, as PocketBase's command does")
    for name, meaning, run, *words in (
        ("upsert", "create one, or change its password", _save_superuser, "email", "password"),
        ("create", "create one", _save_superuser, "email", "password"),
        ("update", "change a password", _save_superuser, "email", "password"),
        ("delete", "delete one", _delete_superuser, "email"),
        ("otp", "print a one-time code", _print_code, "email"),
        ("ips", "set the addresses that superusers may come from", _set_addresses),
    ):
        parser = actions.add_parser(name, help=meaning)
        parser.set_defaults(run=run)
        for word in words:
            parser.add_argument(word)
    actions.choices["ips"].add_argument("addresses", nargs="*", metavar="ADDRESS")


def _command(subparsers: Any, name: str, meaning: str) -> Any:
    parser = subparsers.add_parser(name, help=meaning)
    return parser.add_subparsers(dest="action", metavar="ACTION", required=True)


@contextmanager
def _opened(options: Options, *, writes: bool = True, create: bool = False) -> Iterator["App"]:
    with uncollected():
        from pcx_worker.runtime import open_app
        from pcx_worker.store.process_locks import writing

    turn = writing(options.data_dir, options.maintenance_wait_ms) if writes else nullcontext()
    with turn, open_app(options, create=create) as app:
        yield app


def _superusers(app: "App") -> "Accounts":
    from pcx_worker.auth.accounts import Accounts
    from pcx_worker.records.collection import SUPERUSERS

    return Accounts(app, SUPERUSERS)


def _members(app: "App", options: Options) -> "Accounts":
    from pcx_worker.auth.accounts import DEFAULT_COLLECTION, Accounts
    from pcx_worker.config import load_config

    config = load_config(options.context_config) if options.context_config else None
    return Accounts(app, config.auth_collection if config else DEFAULT_COLLECTION)


def _run_account(options: Options, arguments: argparse.Namespace) -> int:
    try:
        result = _act(options, arguments)
    except Exception as error:
        failure = _describe(error)
        if not arguments.json:
            raise StartupError(failure["message"]) from None
        print(json.dumps({"error": failure}))
        return 1
    results = result.get("results", [result])
    if arguments.json:
        print(json.dumps(result))
        return 0  # Each result tells its own failure.
    print("\n".join(_as_text(arguments.action, each) for each in results))
    return int(any("error" in each or "mailError" in each for each in results))


def _describe(error: Exception) -> dict[str, Any]:
    from pcx_worker.store.errors import describe_failure

    expected = isinstance(error, OperationError | ApiError)
    return describe_failure(StartupError(str(error)) if expected else error)


def _act(options: Options, arguments: argparse.Namespace) -> dict[str, Any]:
    with uncollected():
        from pcx_worker.auth.accounts import AccountError, NoAccountError
        from pcx_worker.migrations import pending_files

    action = arguments.action
    if action == "token" and not 0 < arguments.duration <= MAX_TOKEN_SECONDS:
        raise AccountError("bad_request", f"--duration must be from 1 to {MAX_TOKEN_SECONDS}")
    if len(arguments.emails) > 1 and (arguments.name or arguments.password_stdin):
        raise AccountError("bad_request", "--name and --password-stdin are for one address")
    password = _read_password() if arguments.password_stdin else ""
    if action == "token" and (arguments.label is None) != (arguments.scope is None):
        raise AccountError("bad_request", "a grant needs both --label and --scope")
    # Grants are kept outside the gate, so the maintenance lock does not hold them up.
    writes = action not in ("list", "token", "grants") and arguments.grant is None
    adds = action in ("add", "invite")
    create = adds and arguments.superuser
    with _opened(options, writes=writes, create=create) as app:
        if adds and not create and pending_files(app, options.migrations_dir):
            raise AccountError(
                "failed", "migrations are pending; apply them before adding accounts"
            )
        accounts = _superusers(app) if arguments.superuser else _members(app, options)
        if action == "list":
            return {"collection": accounts.collection.name, "accounts": accounts.describe_all()}
        if action == "grants":
            owner = None if arguments.email is None else accounts.require(arguments.email)
            return {"grants": app.grants.describe_all(owner)}
        results = []
        for word in arguments.emails:
            named = re.fullmatch(r"(.*)<([^<>]+)>", word)
            email, name = (named[2], named[1].strip()) if named else (word, "")
            try:
                done = _act_on(app, accounts, arguments, email, arguments.name or name, password)
            except Exception as error:
                if len(arguments.emails) == 1 and not arguments.each:
                    raise
                code = {"code": "no_account"} if isinstance(error, NoAccountError) else {}
                done = {"email": email, "error": _describe(error) | code}
            results.append(done)
        return {"results": results} if len(results) > 1 or arguments.each else results[0]


def _act_on(
    app: "App",
    accounts: "Accounts",
    arguments: argparse.Namespace,
    email: str,
    name: str,
    password: str,
) -> dict[str, Any]:
    from pcx_worker.auth import handover, invitations

    action = arguments.action
    if action == "add":
        chosen = password or accounts.generate_password()
        record = accounts.add(email, chosen, name)
        return accounts.describe(record) | ({} if password else {"password": chosen})
    if action == "invite":
        seconds = invitations.DEFAULT_SECONDS if arguments.duration is None else arguments.duration
        wanted = invitations.Terms(seconds, not arguments.no_mail, arguments.url)
        return invitations.invite(app, accounts, email, name, wanted)
    record = accounts.require(email)
    if arguments.grant is not None:
        return accounts.describe(record) | accounts.revoke_grant(record, arguments.grant)
    if action == "token" and arguments.scope:
        terms = arguments.label, arguments.scope, arguments.duration
        return accounts.describe(record) | accounts.issue_grant(record, *terms)
    if action == "token":
        return accounts.describe(record) | accounts.issue_token(record, arguments.duration)
    change = {"revoke": accounts.revoke, "disable": accounts.disable, "enable": accounts.enable}
    change[action](record)
    if action == "disable" and not record.is_superuser:
        return accounts.describe(record) | {"notes": handover.notes_on(app, record)}
    return accounts.describe(record)


def _read_password() -> str:
    from getpass import getpass

    from pcx_worker.auth.accounts import AccountError

    try:
        data = getpass().encode() if sys.stdin.isatty() else sys.stdin.buffer.readline()
        line = data.decode(json.detect_encoding(data))
    except UnicodeError:
        raise AccountError("bad_request", "the password on standard input is not UTF-8") from None
    if not (password := line.rstrip("\r\n")):
        raise AccountError("bad_request", "there is no password on standard input")
    return password


def _as_text(action: str, result: dict[str, Any]) -> str:
    if "error" in result:
        return _printable(f"Failed for {result['email']}: {result['error']['message']}")
    if action == "token":
        return str(result["token"])
    if action == "grants":
        return "\n".join(map(_grant_line, result["grants"])) or "There are no grants."
    if "grant" in result:
        return f"Revoked the grant {result['grant']} of {result['email']}."
    if action == "list":
        rows = [
            (
                each["id"],
                "disabled" if each["disabled"] else "active  ",
                each["email"],
                each["name"],
            )
            for each in result["accounts"]
        ]
        lines = [_printable("  ".join(row).rstrip()) for row in rows]
        return "\n".join(lines) or f"{result['collection']} has no accounts."
    lines = [f"{_ACCOUNT_ACTIONS[action][1]} {result['email']} in {result['collection']}."]
    labels = {"password": "Password", "mailError": "Not mailed"}
    labels |= {} if result.get("mailed") else {"link": "Link"}
    lines += [f"{label}: {result[key]}" for key, label in labels.items() if key in result]
    return "\n".join(map(_printable, lines + result.get("notes", [])))


def _grant_line(grant: dict[str, Any]) -> str:
    scopes, used = ",".join(grant["scopes"]), grant["lastUsed"] or "never used"
    return _printable("  ".join((grant["id"], grant["email"], scopes, used, grant["label"])))


def _printable(text: str) -> str:
    """Escapes control characters, so that an account's name cannot steer the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _save_superuser(options: Options, arguments: argparse.Namespace) -> None:
    action, email = arguments.action, arguments.email
    with _opened(options, create=action != "update") as app:
        superusers = _superusers(app)
        if action == "create" or (action == "upsert" and not superusers.get(email)):
            superusers.add(email, arguments.password)
        else:
            superusers.set_password(superusers.require(email), arguments.password)
    print(f"Saved the superuser {email}.")


def _delete_superuser(options: Options, arguments: argparse.Namespace) -> None:
    with _opened(options) as app:
        if record := _superusers(app).get(arguments.email):
            app.delete(record)
    print(f"{'Deleted the' if record else 'There is no'} superuser {arguments.email}.")


def _print_code(options: Options, arguments: argparse.Namespace) -> None:
    with _opened(options) as app:
        superusers = _superusers(app)
        otp_id, code = superusers.issue_code(superusers.require(arguments.email))
    print(f"Id:    {otp_id}\nPass:  {code}\nValid: {superusers.collection.otp.duration}s")


def _set_addresses(options: Options, arguments: argparse.Namespace) -> None:
    from pcx_worker.values.networks import parse_network

    for address in arguments.addresses:
        if not parse_network(address):
            raise StartupError(f"{address!r} is neither an IP address nor a subnet")
    with _opened(options) as app, app.transaction():
        settings = app.settings.copy()
        settings.superuser_ips = arguments.addresses
        app.save(settings)
    print(f"Superusers may come from {', '.join(arguments.addresses) or 'any address'}.")
