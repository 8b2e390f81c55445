"""Reads a `Request` from an ASGI server, within limits of size and time."""

import math
import tempfile
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import IO
from urllib.parse import urlsplit

import trio

from pcx_worker.http.errors import ClientGone, Refusal, Refused
from pcx_worker.http.transfers import Transfer, slowest
from pcx_worker.pages.blueprints import Message, Receive, Send
from pcx_worker.routing.messages import Body, Request
from pcx_worker.store.errors import is_disk_full

MEMORY_BYTES = 128 * 1024
# Once other requests have this much on disk, a new large body displaces slow ones or is refused.
MAX_SPOOLED_BYTES = 1024**3
# A body may pause this long, and earns back one second for each MIN_BYTES_PER_SECOND it delivers.
STALL_SECONDS = 30.0
MIN_BYTES_PER_SECOND = 1024
# The key in an ASGI scope that says whether the whole body is there when the app starts.
ARRIVED = "pcx.arrived"


class Client:
    """The ASGI `receive` and `send` of one request."""

    __slots__ = ("answer_bytes", "gone", "receive", "send")

    def __init__(self, receive: Receive, send: Send) -> None:
        self.receive = receive
        self.send = send
        self.gone = False
        self.answer_bytes = 0
        """What the memory budget counts for a large answer, until it is sent."""

    def send_chunk(self, chunk: bytes) -> Awaitable[None]:
        """Send a part of the response's body, which is not its end."""
        return self.send({"type": "http.response.body", "body": chunk, "more_body": True})

    @asynccontextmanager
    async def while_connected(self) -> AsyncIterator[trio.CancelScope]:
        """Cancel the block when the client disconnects. Any unread body is discarded.

        End the response outside the block: ASGI reports a finished response as a disconnect too.
        """
        scope = trio.CancelScope()
        try:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._watch, scope)
                with scope:
                    yield scope
                nursery.cancel_scope.cancel()
        except ExceptionGroup as group:
            error = group.exceptions[0]
            raise error from error.__cause__

    async def _watch(self, scope: trio.CancelScope) -> None:
        while not self.gone:
            self.gone = (await self.receive())["type"] == "http.disconnect"
        scope.cancel()


def read_head(scope: Message) -> Request:
    headers: dict[str, str] = {}
    for raw_name, raw_value in scope["headers"]:
        name, value = raw_name.decode(), raw_value.decode(errors="replace")
        if name in headers:
            value = headers[name] + ("; " if name == "cookie" else ", ") + value
        headers[name] = value
    path = scope["raw_path"].decode()
    if not path.startswith("/"):
        path = _path_of_url(path)
    client = scope["client"]
    query = scope["query_string"].decode()
    return Request(scope["method"], path, query, headers, remote_ip=client[0] if client else "")


def _path_of_url(target: str) -> str:
    try:
        return "/" + urlsplit(target).path.removeprefix("/")
    except ValueError:
        return "/" + target


class _Upload:
    """A body that is being received."""

    def __init__(self, client: Client) -> None:
        self.transfer = Transfer()
        self._client = client
        self._deadline = trio.current_time() + STALL_SECONDS
        self._waiting = trio.CancelScope()

    async def receive(self) -> Message:
        with trio.move_on_at(self._deadline) as self._waiting:
            message = await self._client.receive()
            size = len(message.get("body", b""))
            self.transfer.note(size)
            earned = self._deadline + size / MIN_BYTES_PER_SECOND
            self._deadline = min(earned, trio.current_time() + STALL_SECONDS)
            return message
        raise Refused(Refusal.TOO_SLOW)

    def give_up(self) -> None:
        self._deadline = -math.inf
        self._waiting.cancel()


class BodyReader:
    """Reads request bodies: small ones into memory, and large ones into temporary files."""

    def __init__(self, spool_dir: Path) -> None:
        self._spool_dir = spool_dir
        self._spooled = 0
        self._spooling: dict[_Upload, int] = {}
        """The unfinished bodies on disk, each with its size so far."""

    async def read(
        self,
        client: Client,
        request: Request,
        limit: int,
        in_memory: int = MEMORY_BYTES,
        *,
        has_arrived: bool = False,
    ) -> Body:
        if int(request.headers.get("content-length", 0)) > limit:
            raise Refused(Refusal.TOO_LARGE)
        spool: IO[bytes] | None = None
        buffer, size = bytearray(), 0
        # Setting a timeout is a noticeable part of what a small request costs.
        upload = None if has_arrived else _Upload(client)
        try:
            while True:
                if (message := await (upload or client).receive())["type"] != "http.request":
                    raise ClientGone
                buffer += (chunk := message.get("body", b""))
                if (size := size + len(chunk)) > limit:
                    raise Refused(Refusal.TOO_LARGE)
                if spool or size > in_memory:
                    spool = spool or self._open_spool()
                    spool.write(buffer)
                    buffer.clear()
                    if upload:
                        self._spooled += size - self._spooling.get(upload, 0)
                        self._spooling[upload] = size
                if not message.get("more_body"):
                    break
            body = Body(spool or bytes(buffer))
            spool = None
            return body
        except OSError as error:
            if is_disk_full(error):
                raise Refused(Refusal.DISK_FULL) from error
            raise
        finally:
            if upload:
                self._spooled -= self._spooling.pop(upload, 0)
            if spool:
                # Closing flushes, which fails again on a full disk.
                with suppress(OSError):
                    spool.close()

    def _open_spool(self) -> IO[bytes]:
        if self._spooled > MAX_SPOOLED_BYTES:
            self._make_room()
        # The system's temporary folder may be in memory.
        return tempfile.TemporaryFile(dir=self._spool_dir)

    def _make_room(self) -> None:
        """Give up the slowest bodies on disk if that is enough, or else refuse the new one."""
        slow = slowest({upload: upload.transfer for upload in self._spooling})
        if self._spooled - sum(self._spooling[upload] for upload in slow) > MAX_SPOOLED_BYTES:
            raise Refused(Refusal.OVERLOADED)
        while self._spooled > MAX_SPOOLED_BYTES:
            upload = slow.pop(0)
            self._spooled -= self._spooling.pop(upload)
            upload.give_up()
