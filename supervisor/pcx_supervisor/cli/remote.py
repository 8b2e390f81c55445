"""Commands that the running supervisor carries out."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from pcx_supervisor.cli.printing import local_time, print_json, print_table
from pcx_supervisor.config.loader import find_config, load_state_dir
from pcx_supervisor.config.values import format_size
from pcx_supervisor.control.client import request
from pcx_supervisor.layout import StateLayout

_FOR_THE_CLIENT = {"command", "handler", "config", "json"}


def state_layout(arguments: Namespace) -> StateLayout:
    return StateLayout(load_state_dir(find_config(arguments.config)))


def ask(arguments: Namespace, /, **given: Any) -> Any:
    """Sends the command with `given` as its arguments, or else with those of the command line."""
    given = given or {k: v for k, v in vars(arguments).items() if k not in _FOR_THE_CLIENT}
    try:
        return request(state_layout(arguments).control_socket, arguments.command, **given)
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
