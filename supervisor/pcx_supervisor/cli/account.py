"""The `account` command, which manages the accounts and tokens of one app or several."""

import getpass
import sys
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from pcx_supervisor.cli import account_reports, addresses
from pcx_supervisor.cli.addresses import Person
from pcx_supervisor.cli.printing import print_json, printable
from pcx_supervisor.cli.remote import ask, state_paths
from pcx_supervisor.config import values
from pcx_supervisor.config.loader import unknown_app
from pcx_supervisor.control.client import request
from pcx_supervisor.errors import EXIT_FAILED, NotRunning, SupervisorError, explain

ACTIONS = ("add", "invite", "token", "grants", "disable", "enable", "revoke", "list")
# Few enough for one run of a worker to end within its time limit, though each may need a mail.
PEOPLE_AT_ONCE = 20
_ACTIONS_OF_FLAG = {
    "name": ("add", "invite"),
    "password_stdin": ("add",),
    "no_mail": ("invite",),
    "duration": ("token", "invite"),
    "label": ("token",),
    "scope": ("token",),
    "grant": ("revoke",),
}

Result = dict[str, Any]
"""What a worker printed for one person, or an `error`. With several, each also has `app`."""


@dataclass(frozen=True)
class _Order:
    """An action with its flags, which can be given to any app."""

    arguments: Namespace
    action: str
    flags: list[str]
    password: str | None

    def run(self, app: str, *words: str, each: bool = False) -> Result:
        # After `--`, an address that begins with a hyphen is not taken for a flag.
        given = [self.action, "--json", *self.flags, *["--each"] * each]
        given += ["--", *words] if words else []
        result: Result = ask(self.arguments, app=app, arguments=given, password=self.password)
        return result

    def run_for_one(self, app: str, person: Person) -> Result:
        named = [f"--name={person.name}"] if person.name and self.action in _NAMING else []
        return replace(self, flags=named + self.flags).run(app, person.email)


_NAMING = _ACTIONS_OF_FLAG["name"]


def account(arguments: Namespace) -> int:
    apps, action, people = _read_words(arguments)
    _check(arguments, action, apps, people)
    flags = _worker_flags(arguments)
    order = _Order(arguments, action, flags, _read_password() if arguments.password_stdin else None)
    is_one_app = len(apps) == 1 and not arguments.all
    if is_one_app and len(people) <= 1 and not arguments.file:
        result = order.run_for_one(apps[0], people[0]) if people else order.run(apps[0])
        if arguments.json:
            print_json(result)
        else:
            account_reports.print_one(action, result)
        return EXIT_FAILED if "mailError" in result else 0
    if action in ("list", "grants"):
        found = [_listing(order, app, people) for app in apps]
    else:
        found = []
        for app in apps:
            for result in _change(order, app, people):
                found.append({"app": app, **result})
                if not arguments.json:  # At once, so that an interruption loses no password.
                    account_reports.print_outcome(action, found[-1])
    problems = list(account_reports.problems(action, found))
    if arguments.json:
        print_json({"results": found})
    elif action in ("list", "grants"):
        account_reports.print_listings(action, found)
    for problem in problems:
        print(f"error: {printable(problem)}", file=sys.stderr)
    return EXIT_FAILED if problems else 0


def _read_words(arguments: Namespace) -> tuple[list[str], str, list[Person]]:
    words = list(arguments.words)
    named = "" if arguments.all else words.pop(0)
    if not words or words[0] not in ACTIONS:
        raise SupervisorError(
            "expected `account APP[,APP...] ACTION` or `account ACTION --all`, where ACTION is"
            f" one of: {', '.join(ACTIONS)}"
        )
    people = addresses.from_words(words[1:])
    people += addresses.from_file(arguments.file) if arguments.file else []
    apps = list(dict.fromkeys(filter(None, (name.strip() for name in named.split(",")))))
    if len(apps) != 1:
        report = request(state_paths(arguments).control_socket, "status")
        known = [app["name"] for app in report["apps"]]
        for name in apps:  # Before anything is done in the others.
            if name not in known:
                raise unknown_app(name, known)
        apps = known if arguments.all else apps
    if not apps:
        raise SupervisorError("there is no app to work on")
    return apps, words[0], addresses.distinct(people)


def _check(arguments: Namespace, action: str, apps: list[str], people: list[Person]) -> None:
    if action not in ("list", "grants") and not people:
        raise SupervisorError(f"name the account: account {','.join(apps)} {action} EMAIL")
    if action == "list" and people:
        raise SupervisorError("`list` takes no EMAIL")
    for flag, actions in _ACTIONS_OF_FLAG.items():
        if getattr(arguments, flag) not in (None, False) and action not in actions:
            allowed = " and ".join(f"`{each}`" for each in actions)
            raise SupervisorError(f"--{flag.replace('_', '-')} goes with {allowed} only")
    if len(people) > 1 and (arguments.name or arguments.password_stdin or action == "grants"):
        raise SupervisorError("--name, --password-stdin and `grants` are for one address")
    if len(people) * len(apps) > 1 and arguments.grant:
        raise SupervisorError("--grant is for one address in one app")


def _worker_flags(arguments: Namespace) -> list[str]:
    switches = "superuser", "password_stdin", "no_mail"
    flags = [f"--{name.replace('_', '-')}" for name in switches if getattr(arguments, name)]
    for flag in ("name", "label", "grant"):
        if (value := getattr(arguments, flag)) is not None:
            flags.append(f"--{flag}={value}")
    flags += [f"--scope={scope}" for scope in arguments.scope or ()]
    if arguments.duration is not None:
        try:
            flags.append(f"--duration={round(values.duration(arguments.duration))}")
        except ValueError as error:
            raise SupervisorError(f"--duration: {error}") from None
    return flags


def _read_password() -> str:
    return getpass.getpass() if sys.stdin.isatty() else sys.stdin.readline().rstrip("\r\n")


def _listing(order: _Order, app: str, people: list[Person]) -> Result:
    try:
        return {"app": app, **order.run(app, *(person.email for person in people))}
    except NotRunning:
        raise
    except SupervisorError as error:
        return {"app": app, **_failure(error)}


def _change(order: _Order, app: str, people: list[Person]) -> Iterator[Result]:
    """One result for each person, whatever fails."""
    for start in range(0, len(people), PEOPLE_AT_ONCE):
        group = people[start : start + PEOPLE_AT_ONCE]
        try:
            yield from order.run(app, *map(str, group), each=True)["results"]
        except NotRunning:
            raise
        except SupervisorError as error:
            if "unrecognized arguments: --each" not in str(error):
                yield from ({"email": each.email, **_failure(error)} for each in people[start:])
                return
            yield from (_change_in_old_worker(order, app, person) for person in group)


def _change_in_old_worker(order: _Order, app: str, person: Person) -> Result:
    try:
        return order.run_for_one(app, person)
    except SupervisorError as error:
        return {"email": person.email, **_failure(error)}


def _failure(error: SupervisorError) -> Result:
    """The control socket passes on a worker's message, but not its code."""
    message = explain(error)
    codes = {" has no account ": "no_account", " already has an account ": "exists"}
    code = next((code for text, code in codes.items() if text in message), "failed")
    return {"error": {"code": code, "message": message}}
