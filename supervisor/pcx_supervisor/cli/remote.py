"""Commands that the running supervisor carries out."""

import sys
import time
from argparse import ArgumentTypeError, Namespace
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from pcx_supervisor.cli.printing import local_time, print_json, print_table, printable
from pcx_supervisor.config.loader import find_config, load_state_dir
from pcx_supervisor.config.paths import StatePaths
from pcx_supervisor.config.values import duration, format_duration, format_size
from pcx_supervisor.control.client import request
from pcx_supervisor.errors import EXIT_FAILED
from pcx_supervisor.lifecycle.states import TROUBLED, State

_FOR_THE_CLIENT = {"command", "handler", "config", "json"}
_HEADINGS = (
    *("APP", "STATE", "LISTEN", "PID", "UPTIME", "MEMORY", "CPU", "RESTARTS"),
    *("BACKUP", "DRILL", "LAG", "FREE", "RELEASE"),
)


def state_paths(arguments: Namespace) -> StatePaths:
    return StatePaths(load_state_dir(find_config(arguments.config)))


def ask(arguments: Namespace, /, **given: Any) -> Any:
    """Sends the command with `given` as its arguments, or else with those of the command line."""
    given = given or {k: v for k, v in vars(arguments).items() if k not in _FOR_THE_CLIENT}
    try:
        return request(state_paths(arguments).control_socket, arguments.command, **given)
    except KeyboardInterrupt:
        print("\nthe supervisor carries on; see `pcx-supervisor status`", file=sys.stderr)
        raise


def forward(arguments: Namespace) -> None:
    ask(arguments)


def restore(arguments: Namespace) -> None:
    # The supervisor has a working directory of its own.
    if Path(arguments.backup).exists():
        arguments.backup = str(Path(arguments.backup).absolute())
    ask(arguments)


def moment(text: str) -> float:
    """Reads the time of `recover --at`. One without a zone is local."""
    try:
        if text.endswith(" ago"):
            return time.time() - duration(text.removesuffix(" ago"))
        found = datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        examples = '"2026-01-14 09:30", "2026-01-14T08:30:00Z" or "15m ago"'
        raise ArgumentTypeError(f"expected a time such as {examples}, found {text!r}") from None
    if found > time.time():
        raise ArgumentTypeError(f"{text} is in the future; a time without a zone is local")
    return found


def backups(arguments: Namespace) -> None:
    found = ask(arguments)
    if arguments.json:
        print_json({"backups": found})
    elif not found:
        print(f"{arguments.app} has no backups; make one with `backup {arguments.app}`")
    else:
        rows = [
            (b["id"], local_time(b["created"]), b["kind"], b["release"], format_size(b["bytes"]))
            for b in found
        ]
        print_table(("BACKUP", "TIME", "KIND", "RELEASE", "SIZE"), rows)


def status(arguments: Namespace) -> int:
    report = ask(arguments)
    apps, undelivered = report["apps"], report["supervisor"].get("alert_errors", [])
    if arguments.json:
        print_json(report)
    else:
        print_table(_HEADINGS, map(_status_row, apps))
        notes = [f"{app['name']}: {note}" for app in apps for note in _status_notes(app)]
        if notes or undelivered:
            print("", *map(printable, notes + undelivered), sep="\n")
    return EXIT_FAILED if undelivered or any(map(_is_troubled, apps)) else 0


def _is_troubled(app: dict[str, Any]) -> bool:
    # After a failed upgrade the old release goes on as before.
    if app.get("problems", {}).keys() - {"upgrade"}:
        return True
    # A broken app spends much of its time in its next try, and is no better then.
    return app["state"] in TROUBLED or (app["state"] == State.STARTING and bool(app["reason"]))


def _status_row(app: dict[str, Any]) -> list[object]:
    usage: list[object] = [None] * 3
    if app["pid"]:
        uptime, memory = format_duration(app["uptime_seconds"]), format_size(app["memory_bytes"])
        usage = [uptime, memory, f"{app['cpu_percent']:.0f}%"]
    first = [app[key] for key in ("name", "state", "listen", "pid")]
    # A running supervisor of an earlier version reports none of these.
    offsite, free = app.get("offsite") or {}, app.get("free_disk_bytes")
    ages = app.get("backup_age_seconds"), *map(offsite.get, ("drill_age_seconds", "lag_seconds"))
    safety = [None if age is None else format_duration(age).replace(" ", "") for age in ages]
    return [*first, *usage, app["restarts"], *safety, free and format_size(free), app["release"]]


def _status_notes(app: dict[str, Any]) -> Iterator[str]:
    name = app["name"]
    problems, offsite = app.get("problems", {}), app.get("offsite") or {}
    if app["reason"] and app["reason"] not in problems.values():
        yield app["reason"]
    if app["next_try_seconds"] is not None:
        yield f"next try in {format_duration(app['next_try_seconds'])}; `start {name}` tries now"
    if app["state"] == State.STOPPED and not offsite.get("barred"):
        yield f"stopped by the operator, until `start {name}`"
    for kind, problem in problems.items():
        yield (
            f"the last upgrade failed: {problem.splitlines()[0]}" if kind == "upgrade" else problem
        )
    if offsite.get("barred") and not (app["reason"] or "lease" in problems):
        yield offsite["barred"]
    if offsite.get("error") and not (offsite.get("barred") or "lag" in problems):
        yield f"offsite: {offsite['error']}"
    if app["operation"]:
        yield f"`{app['operation']}` is under way"
    if app["locked"]:
        yield f"locked for maintenance: writes wait for `unlock {name}`"
    if app["update_waiting"]:
        yield f"an update is waiting; apply it with `upgrade {name}`"
    if app["version_mismatch"]:
        yield f"version mismatch: {app['version_mismatch']}"
