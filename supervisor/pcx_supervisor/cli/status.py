"""`status`."""

from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from pcx_supervisor.cli import EXIT_FAILED
from pcx_supervisor.cli.printing import print_json, print_table, printable
from pcx_supervisor.cli.remote import ask
from pcx_supervisor.config.values import format_duration, format_size
from pcx_supervisor.lifecycle import TROUBLED, State

_HEADINGS = ("APP", "STATE", "LISTEN", "PID", "UPTIME", "MEMORY", "CPU", "RESTARTS", "RELEASE")


def status(arguments: Namespace) -> int:
    report = ask(arguments)
    apps = report["apps"]
    if arguments.json:
        print_json(report)
    else:
        print_table(_HEADINGS, map(_row, apps))
        if notes := [f"{app['name']}: {printable(note)}" for app in apps for note in _notes(app)]:
            print("", *notes, sep="\n")
    return EXIT_FAILED if any(map(_is_troubled, apps)) else 0


def _is_troubled(app: dict[str, Any]) -> bool:
    # A broken app spends much of its time in its next try, and is no better then.
    return app["state"] in TROUBLED or (app["state"] == State.STARTING and bool(app["reason"]))


def _row(app: dict[str, Any]) -> list[object]:
    usage: list[object] = [None] * 3
    if app["pid"]:
        uptime, memory = format_duration(app["uptime_seconds"]), format_size(app["memory_bytes"])
        usage = [uptime, memory, f"{app['cpu_percent']:.0f}%"]
    first = [app[key] for key in ("name", "state", "listen", "pid")]
    return [*first, *usage, app["restarts"], app["release"]]


def _notes(app: dict[str, Any]) -> Iterator[str]:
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
