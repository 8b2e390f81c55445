"""One JSON object a line over a stream: the framing of both private sockets."""

import json
from typing import Any

import trio

_MAX_LINE_BYTES = 1024 * 1024


class JsonLines:
    """A stream of JSON objects, one a line. Worker sockets and the control socket use it."""

    def __init__(self, stream: trio.abc.Stream) -> None:
        self._stream = stream
        self._received = b""
        self._sending = trio.Lock()

    async def send(self, message: dict[str, Any]) -> None:
        async with self._sending:
            await self._stream.send_all(json.dumps(message, default=str).encode() + b"\n")

    async def receive(self) -> dict[str, Any] | None:
        """Returns the next message, or None once the peer has gone or sends something else."""
        try:
            while b"\n" not in self._received:
                chunk = await self._stream.receive_some()
                if not chunk or len(self._received) > _MAX_LINE_BYTES:
                    return None
                self._received += chunk
            line, _, self._received = self._received.partition(b"\n")
            message = json.loads(line)
        except (trio.BrokenResourceError, ValueError, RecursionError):
            return None
        return message if isinstance(message, dict) else None
