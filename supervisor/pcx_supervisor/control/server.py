"""The supervisor's end of the control socket."""

import contextlib
import math
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import trio

from pcx_supervisor.config.paths import short_path
from pcx_supervisor.control import VERSION
from pcx_supervisor.errors import Declined, SupervisorError, explain
from pcx_supervisor.logs.logger import log
from pcx_supervisor.logs.reporter import Reporter
from pcx_supervisor.processes.json_lines import JsonLines

Handler = Callable[[str, dict[str, Any], Reporter], Awaitable[Any]]

_REQUEST_TIMEOUT = 10
# An unanswered question holds the app's operation lock, and with it the scheduled backups.
_ANSWER_TIMEOUT = 300


async def listen(socket_file: Path) -> trio.SocketListener:
    """Binds the control socket, replacing a stale one. The caller holds the supervisor's lock."""
    socket_file.unlink(missing_ok=True)
    listener = trio.socket.socket(trio.socket.AF_UNIX)
    with short_path(socket_file) as path:
        await listener.bind(path)
    socket_file.chmod(0o600)
    listener.listen(128)
    return trio.SocketListener(listener)


async def serve_connection(handle: Handler, stream: trio.SocketStream) -> None:
    """Runs one command to its end, even if the client hangs up or is interrupted."""
    lines, request = JsonLines(stream), None
    with trio.move_on_after(_REQUEST_TIMEOUT):
        request = await lines.receive()
    if request is None:
        return
    client = _Client(lines)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(client.deliver)
        client.finish(await _answer(handle, request, client))
        nursery.cancel_scope.relative_deadline = _REQUEST_TIMEOUT


async def _answer(handle: Handler, request: dict[str, Any], client: Reporter) -> dict[str, Any]:
    if request.get("version") != VERSION:
        return {"error": "the running supervisor is another version of pcx; use its own command"}
    try:
        return {"result": await handle(request["command"], request["arguments"], client)}
    except Exception as error:
        if not isinstance(error, SupervisorError | OSError):
            log.exception("unexpected error in a command", command=request.get("command"))
        return {"error": explain(error)}


class _Client:
    def __init__(self, lines: JsonLines) -> None:
        self._lines = lines
        self._outbox, self._queued = trio.open_memory_channel[dict[str, Any]](math.inf)

    def say(self, text: str) -> None:
        self._outbox.send_nowait({"say": text})

    async def confirm(self, question: str) -> None:
        self._outbox.send_nowait({"ask": question})
        with trio.move_on_after(_ANSWER_TIMEOUT):
            if (answer := await self._lines.receive()) and answer.get("yes") is True:
                return
        raise Declined("nothing was changed; answer y, or pass --yes, to go ahead")

    def finish(self, reply: dict[str, Any]) -> None:
        self._outbox.send_nowait(reply)
        self._outbox.close()

    async def deliver(self) -> None:
        with contextlib.suppress(trio.BrokenResourceError):
            async for message in self._queued:
                await self._lines.send(message)
