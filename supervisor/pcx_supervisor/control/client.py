"""The commands' end of the control socket. It needs no event loop, so commands start fast."""

import json
import socket
import sys
from pathlib import Path
from typing import Any

from pcx_supervisor.config.paths import short_path
from pcx_supervisor.control import VERSION
from pcx_supervisor.errors import NotRunning, SupervisorError


def request(socket_file: Path, command: str, *, yes: bool = False, **arguments: object) -> Any:
    """Sends a command, prints its progress, asks its questions and returns its result."""
    with _connect(socket_file) as connection, connection.makefile("rb") as replies:
        try:
            _send(connection, {"version": VERSION, "command": command, "arguments": arguments})
            for line in replies:
                reply = json.loads(line)
                if "say" in reply:
                    print(reply["say"], flush=True)
                elif "ask" in reply:
                    _send(connection, {"yes": yes or confirm(reply["ask"])})
                elif "error" in reply:
                    raise SupervisorError(reply["error"])
                else:
                    return reply["result"]
        except (ConnectionResetError, json.JSONDecodeError):
            pass
    raise SupervisorError(
        f"the supervisor ended before `{command}` did; its next start finishes or undoes"
        " whatever was under way"
    )


def is_running(socket_file: Path) -> bool:
    try:
        _connect(socket_file).close()
    except SupervisorError as error:
        return not isinstance(error, NotRunning)
    return True


def _connect(socket_file: Path) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        with short_path(socket_file) as path:
            connection.connect(path)
    except OSError as error:
        connection.close()
        if isinstance(error, PermissionError):
            raise SupervisorError(
                f"{socket_file} is private to the supervisor's account; try again with sudo"
            ) from None
        raise NotRunning(
            f"no supervisor is running on {socket_file.parents[1]}; start one with"
            " `pcx-supervisor run`"
        ) from None
    return connection


def _send(connection: socket.socket, message: dict[str, object]) -> None:
    connection.sendall(json.dumps(message).encode() + b"\n")


def confirm(question: str) -> bool:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not answer.endswith("\n") or not sys.stdin.isatty():
        print(file=sys.stderr)
    return answer.strip().lower() in ("y", "yes")
