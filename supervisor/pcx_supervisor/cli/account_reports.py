"""Prints the results of the `account` command."""

import sys
from collections.abc import Iterator
from typing import Any

from pcx_supervisor.cli.printing import local_time, print_table, printable

_DONE = {
    "add": "added {email}",
    "disable": "disabled {email}; its tokens and grants no longer work",
    "enable": "enabled {email}",
    "revoke": "the tokens of {email} no longer work",
    "token": "token of {email}: {token}",
}
_GRANT_HEADINGS = "ID", "EMAIL", "LABEL", "SCOPES", "LAST USED", "EXPIRES"
# With several apps or people, these are outcomes and no failures.
_HARMLESS = {"exists": "{email} has an account already", "no_account": "{email} has no account"}

Result = dict[str, Any]


def print_one(action: str, result: Result) -> None:
    """Prints the result for one app and at most one person."""
    if action == "list":
        rows = [(a["email"], a["name"], a["id"], _state(a)) for a in result["accounts"]]
        print_table(("EMAIL", "NAME", "ID", "STATE"), rows)
    elif action == "grants":
        print_table(_GRANT_HEADINGS, map(_grant_row, result["grants"]))
    elif action == "token":
        # The token stands alone on standard output, for `PCX_TOKEN=$(...)`.
        print(result["token"])
        if sys.stdout.isatty():
            print(f"valid until {local_time(result['expires'])}", file=sys.stderr)
    else:
        print(printable(_outcome(action, result)))
        if "password" in result:
            print(f"password: {result['password']}")
        _print_notes(result)


def print_outcome(action: str, result: Result) -> None:
    """Prints what happened to one of several people, on a line that `grep` can find."""
    if error := result.get("error"):
        text = _HARMLESS.get(error["code"], "failed for {email}: {message}").format(
            **result, **error
        )
    else:
        text = _outcome(action, result)
        text += f"; password: {result['password']}" if "password" in result else ""
    print(printable(f"{result['app']}: {text}"))
    _print_notes(result)
    sys.stdout.flush()


def print_listings(action: str, results: list[Result]) -> None:
    """Prints the grants of several apps, or a table of people by apps."""
    if action == "grants":
        rows = [(r["app"], *_grant_row(grant)) for r in results for grant in r.get("grants", ())]
        print_table(("APP", *_GRANT_HEADINGS), rows)
        return
    people: dict[str, dict[str, Any]] = {}
    for result in results:
        for found in result.get("accounts", ()):
            person = people.setdefault(found["email"].lower() or found["id"], {"": ""})
            person[""], person[result["app"]] = person[""] or found["name"], _state(found)
    unknown = {result["app"]: "unknown" if "error" in result else "" for result in results}
    table = [
        (email, person[""], *(person.get(app, blank) for app, blank in unknown.items()))
        for email, person in sorted(people.items())
    ]
    print_table(("EMAIL", "NAME", *unknown), table)


def problems(action: str, results: list[Result]) -> Iterator[str]:
    """What is left for the operator to do after a command on several apps or people."""
    codes = [result.get("error", {}).get("code") for result in results]
    failed = [r for r, code in zip(results, codes, strict=True) if code and code not in _HARMLESS]
    if action in ("list", "grants"):
        yield from (f"{result['app']}: {result['error']['message']}" for result in failed)
        return
    if failed:
        apps = ", ".join(dict.fromkeys(result["app"] for result in failed))
        yield f"`{action}` failed for {len(failed)} of {len(results)} accounts, in {apps}"
    if unsent := sum("mailError" in result for result in results):
        yield f"{unsent} of the invitations were not mailed; pass their links on yourself"
    # A misspelt address must not look like a person who has been shut out.
    emails = [result["email"].lower() for result in results]
    found = {email for email, code in zip(emails, codes, strict=True) if code != "no_account"}
    yield from (f"{each} has no account in these apps" for each in sorted(set(emails) - found))


def _outcome(action: str, result: Result) -> str:
    email = result["email"]
    if action == "invite":
        whom = email if result["created"] else f"{email}, who has an account already"
        until = f"until {local_time(result['expires'])}"
        if result["mailed"]:
            return f"mailed an invitation to {whom}; it lasts {until}"
        return f"invited {whom}; pass on this link, which lasts {until}: {result['link']}"
    if action == "revoke" and "grant" in result:
        return f"the grant {result['grant']} of {email} no longer works"
    return _DONE[action].format(**result)


def _print_notes(result: Result) -> None:
    notes = [f"not mailed: {result['mailError']}"] if "mailError" in result else []
    for note in notes + result.get("notes", []):
        print("  " + printable(note).replace("\n", " "))


def _state(account: Result) -> str:
    return "disabled" if account["disabled"] else "active"


def _grant_row(grant: Result) -> tuple[str, ...]:
    used = local_time(grant["lastUsed"]) if grant["lastUsed"] else "never"
    names = grant["id"], grant["email"], grant["label"], " ".join(grant["scopes"])
    return *names, used, local_time(grant["expires"])
