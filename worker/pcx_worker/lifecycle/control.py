"""The worker's end of the control socket. docs/protocol.md describes the messages."""

import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import msgspec

from pcx_worker import __version__
from pcx_worker.errors import CommandError
from pcx_worker.options import BACKUPS_VARIABLE
from pcx_worker.store.errors import describe_failure

PROTOCOL = 1
# What is left of the three seconds that a worker may outlive its supervisor.
ORPHAN_SECONDS = 2.5

Message = dict[str, Any]


class ControlChannel:
    """The control socket. A thread reads it, so even a stuck worker exits with its supervisor."""

    def __init__(self, descriptor: int) -> None:
        self.on_orphaned: Callable[[], object] | None = None
        """What begins a graceful stop if the supervisor dies. If None, the worker just exits."""
        self.divert: Callable[[Message], bool] = lambda _: False
        """A filter that returns True to take a request, which `receive` then does not see."""
        self._socket = socket.socket(fileno=descriptor)
        self._socket.setblocking(True)
        self._socket.set_inheritable(False)
        self._sending = threading.Lock()
        self._requests: SimpleQueue[Message] = SimpleQueue()
        self._backups: SimpleQueue[Message] = SimpleQueue()
        self._identity = {
            "protocol": PROTOCOL,
            "version": __version__,
            "release": Path.cwd().name,
            "pid": os.getpid(),
        }
        threading.Thread(target=self._read, name="control", daemon=True).start()

    def receive(self) -> Message:
        return self._requests.get()

    def announce(self, event: str, facts: Message) -> None:
        self._send({"event": event, **self._identity, **facts})

    def request_backup(self) -> str:
        """Have the supervisor make a backup, and return its id. One thread at a time may ask."""
        if BACKUPS_VARIABLE not in os.environ:
            raise CommandError("this supervisor is too old; run `pcx-supervisor backup`")
        self.announce("backup_wanted", {})
        outcome = self._backups.get()
        if not outcome.get("backup"):
            raise CommandError(str(outcome.get("error")))
        return str(outcome["backup"])

    def answer(self, request: Message, result: Message) -> None:
        self._send({"id": request.get("id"), "result": result})

    def refuse(self, request: Message, error: Exception, code: str = "failed") -> None:
        self._send({"id": request.get("id"), "error": describe_failure(error, code)})

    def _send(self, message: Message) -> None:
        # If the supervisor has gone, the reader finds out.
        with self._sending, suppress(OSError):
            self._socket.sendall(msgspec.json.encode(message) + b"\n")

    def _read(self) -> None:
        with suppress(OSError):
            for line in self._socket.makefile("rb"):
                try:
                    request = msgspec.json.decode(line, type=Message)
                except (msgspec.DecodeError, ValueError) as error:
                    self.refuse({}, error, "bad_request")
                    continue
                if request.get("op") == "backup_ended":
                    self._backups.put(request)
                    self.answer(request, {})
                elif not self.divert(request):
                    self._requests.put(request)
        if self.on_orphaned:
            self.on_orphaned()
            time.sleep(ORPHAN_SECONDS)
        os._exit(1)


def exit_with_supervisor() -> None:
    """End a one-shot command when the supervisor's end of standard input closes."""

    def watch() -> None:
        with suppress(OSError):
            while os.read(0, 1024):
                pass
        os._exit(1)

    if os.environ.pop("PCX_EXIT_ON_STDIN_EOF", None):
        threading.Thread(target=watch, name="stdin", daemon=True).start()
