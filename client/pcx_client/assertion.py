"""Login with an assertion from a hosted identity service."""

import os
import subprocess
from typing import Any

from pcx_client.errors import CommandError, HttpError
from pcx_client.server import Server

COMMAND_VARIABLE = "PCX_ASSERTION_COMMAND"
_PATH = "/api/context/auth-with-assertion"


def from_command(url: str) -> str | None:
    """A new assertion for the app from the user's command, or None if there is no command."""
    if not (command := os.environ.get(COMMAND_VARIABLE)):
        return None
    ran = subprocess.run(
        command,
        shell=True,
        check=False,
        env=os.environ | {"PCX_AUDIENCE": url},
        stdin=subprocess.DEVNULL,  # Standard input may hold the command's own records.
        stdout=subprocess.PIPE,
    )
    if ran.returncode or not ran.stdout.strip():
        raise CommandError(f"{COMMAND_VARIABLE} gave no assertion (exit status {ran.returncode})")
    return ran.stdout.decode(errors="replace").strip()


def log_in(url: str, assertion: str) -> dict[str, Any]:
    try:
        body = {"assertion": assertion}
        answer: dict[str, Any] = Server(url).call("POST", _PATH, body, keys=("token", "record"))
    except HttpError as error:
        if error.status == 404:
            raise CommandError("this app has no hosted identity; log in another way") from None
        if error.status == 401:
            raise CommandError(
                f"the assertion was refused: it must be for {url}, unused and under a minute old;"
                " the app's log has the cause"
            ) from None
        raise
    return answer
