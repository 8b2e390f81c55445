"""The `account` command, which manages an app's accounts and tokens."""

import getpass
import sys
from argparse import Namespace
from typing import Any

from pcx_supervisor.cli.printing import local_time, print_json, print_table, printable
from pcx_supervisor.cli.remote import ask
from pcx_supervisor.config import values
from pcx_supervisor.errors import SupervisorError

_DONE = {
    "add": "added {email}",
    "disable": "disabled {email}; its tokens no longer work",
    "enable": "enabled {email}",
    "revoke": "the tokens of {email} no longer work",
}
_ACTION_OF_FLAG = {
    "name": "add",
    "password_stdin": "add",
    "duration": "token",
    "label": "token",
    "scope": "token",
    "grant": "revoke",
}


def account(arguments: Namespace) -> None:
    worker_arguments = _worker_arguments(arguments)
    password = _read_password() if arguments.password_stdin else None
    result = ask(arguments, app=arguments.app, arguments=worker_arguments, password=password)
    if arguments.json:
        print_json(result)
    else:
        _print(arguments.action, result)


def _worker_arguments(arguments: Namespace) -> list[str]:
    if arguments.action not in ("list", "grants") and not arguments.email:
        raise SupervisorError(f"name the account: account {arguments.app} {arguments.action} EMAIL")
    if arguments.action == "list" and arguments.email:
        raise SupervisorError("`list` takes no EMAIL")
    for flag, action in _ACTION_OF_FLAG.items():
        if getattr(arguments, flag) not in (None, False) and arguments.action != action:
            raise SupervisorError(f"--{flag.replace('_', '-')} goes with `{action}` only")
    flags = ["--superuser"] * arguments.superuser + ["--password-stdin"] * arguments.password_stdin
    for flag in ("name", "label", "grant"):
        if (value := getattr(arguments, flag)) is not None:
            flags.append(f"--{flag}={value}")
    flags += [f"--scope={scope}" for scope in arguments.scope or ()]
    if arguments.duration is not None:
        try:
            flags.append(f"--duration={round(values.duration(arguments.duration))}")
        except ValueError as error:
            raise SupervisorError(f"--duration: {error}") from None
    # After `--`, an address that begins with a hyphen is not taken for a flag.
    return [
        arguments.action,
        "--json",
        *flags,
        *(["--", arguments.email] if arguments.email else []),
    ]


def _read_password() -> str:
    return getpass.getpass() if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n")


def _grant_row(grant: dict[str, Any]) -> tuple[str, ...]:
    used = local_time(grant["lastUsed"]) if grant["lastUsed"] else "never"
    names = grant["id"], grant["email"], grant["label"], " ".join(grant["scopes"])
    return *names, used, local_time(grant["expires"])


def _print(action: str, result: dict[str, Any]) -> None:
    if action == "list":
        rows = [
            (
                found["email"],
                found["name"],
                found["id"],
                "disabled" if found["disabled"] else "active",
            )
            for found in result["accounts"]
        ]
        print_table(("EMAIL", "NAME", "ID", "STATE"), rows)
    elif action == "grants":
        columns = "ID", "EMAIL", "LABEL", "SCOPES", "LAST USED", "EXPIRES"
        print_table(columns, [_grant_row(grant) for grant in result["grants"]])
    elif action == "revoke" and "grant" in result:
        print(printable(f"the grant {result['grant']} of {result['email']} no longer works"))
    elif action == "token":
        # The token stands alone on standard output, for `PCX_TOKEN=$(...)`.
        print(result["token"])
        if sys.stdout.isatty():
            print(f"valid until {local_time(result['expires'])}", file=sys.stderr)
    else:
        print(printable(_DONE[action].format(email=result["email"])))
        if "password" in result:
            print(f"password: {result['password']}")
