"""Commands that the running supervisor carries out."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pcx_supervisor.cli.printing import local_time, print_json, print_table, printable
from pcx_supervisor.config.loader import find_config, load_state_dir
from pcx_supervisor.config.paths import StatePaths
from pcx_supervisor.config.values import format_duration, format_size
from pcx_supervisor.control.client import request
from pcx_supervisor.errors import EXIT_FAILED
from pcx_supervisor.lifecycle.states import TROUBLED, State

_FOR_THE_CLIENT = {"command", "handler", "config", "json"}
_HEADINGS = ("APP", "STATE", "LISTEN", "PID", "UPTIME", "MEMORY", "CPU", "RESTARTS", "RELEASE")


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
    apps = report["apps"]
    if arguments.json:
        print_json(report)
    else:
        print_table(_HEADINGS, map(_status_row, apps))
        if notes := [
            f"{app['name']}: {printable(note)}" for app in apps for note in _status_notes(app)
        ]:
            print("", *notes, sep="\n")
    return EXIT_FAILED if any(map(_is_troubled, apps)) else 0


def _is_troubled(app: dict[str, Any]) -> bool:
    # A broken app spends much of its time in its next try, and is no better then.
    return app["state"] in TROUBLED or (app["state"] == State.STARTING and bool(app["reason"]))


def _status_row(app: dict[str, Any]) -> list[object]:
    usage: list[object] = [None] * 3
    if app["pid"]:
        uptime, memory = format_duration(app["uptime_seconds"]), format_size(app["memory_bytes"])
        usage = [uptime, memory, f"{app['cpu_percent']:.0f}%"]
    first = [app[key] for key in ("name", "state", "listen", "pid")]
    return [*first, *usage, app["restarts"], app["release"]]


def _status_notes(app: dict[str, Any]) -> Iterator[str]:
    name = app["name"]
    if app["reason"]:
        yield app["reason"]
    if app["next_try_seconds"] is not None:
        yield f"next try in {format_duration(app['next_try_seconds'])}; `start {name}` tries now"
    if app["state"] == State.STOPPED:
        yield f"stopped by the operator, until `start {name}`"
    if app["operation"]:
        yield f"`{app['operation']}` is under way"
    if app["locked"]:
        yield f"locked for maintenance: writes wait for `unlock {name}`"
    if app["update_waiting"]:
        yield f"an update is waiting; apply it with `upgrade {name}`"
    if app["version_mismatch"]:
        yield f"version mismatch: {app['version_mismatch']}"
