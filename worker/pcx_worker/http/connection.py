"""One client socket, driven by Hypercorn's HTTP/1.1 protocol.

This stands in for `hypercorn.trio.TCPServer`, which lets a protocol error end the whole process,
shields a send to a client that never reads from shutdown, and closes kept-alive connections the
moment shutdown begins, losing any request on its way.
"""

import math
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, cast
from wsgiref.handlers import format_date_time

import h11
import trio
from hypercorn.config import Config
from hypercorn.events import Closed, Event, RawData, Updated
from hypercorn.protocol.events import Body, EndBody, Request, Response
from hypercorn.protocol.events import Event as StreamEvent
from hypercorn.protocol.h11 import STREAM_ID, H11Protocol
from hypercorn.protocol.http_stream import HTTPStream
from hypercorn.trio.worker_context import WorkerContext
from hypercorn.typing import ASGIFramework, ASGIReceiveEvent, ConnectionState, Scope, TaskGroup

from pcx_worker.http.heartbeat import beat
from pcx_worker.http.inbox import Inbox
from pcx_worker.http.unread import UnreadAnswers
from pcx_worker.log import log

# How long a connection may take to deliver a whole request head, counted from the last response.
IDLE_SECONDS = 30.0
# Closing on unread data resets the connection, and the client would lose our refusal with it.
DISCARD_SECONDS = 2.0
# At shutdown, a client that has just connected gets this long to send the request it came for.
FIRST_REQUEST_SECONDS = 1.0
MAX_HEAD_BYTES = 64 * 1024
RECEIVE_BYTES = 64 * 1024

Send = Callable[[Any], Awaitable[None]]


class HypercornConfig(Config):
    accesslog = None
    errorlog = None

    def __init__(self) -> None:
        super().__init__()
        self.keep_alive_max_requests = 2**62
        self._dated: tuple[int, list[tuple[bytes, bytes]]] = (0, [])

    def response_headers(self, protocol: str) -> list[tuple[bytes, bytes]]:
        second = int(time.time())
        if second != self._dated[0]:
            self._dated = (second, [(b"date", format_date_time(second).encode())])
        return self._dated[1]

    def end_keep_alive(self) -> None:
        """From now on every response says `Connection: close`."""
        self.keep_alive_max_requests = 0


class _Parser(h11.Connection):
    def next_event(self) -> h11.Event | type[h11.NEED_DATA] | type[h11.PAUSED]:
        # Bytes after a connection's last request would get a 400 while that request is being run.
        if self.their_state is h11.MUST_CLOSE and self.trailing_data[0]:
            return h11.PAUSED
        return super().next_event()


class _Protocol(H11Protocol):
    """HTTP/1.1 and nothing else: a request to upgrade is answered like any other."""

    owner: "Connection"

    async def _check_protocol(self, event: h11.Request) -> None:
        pass

    async def _create_stream(self, request: h11.Request) -> None:
        self.stream = HTTPStream(
            self.app,
            self.config,
            self.context,
            self.task_group,
            self.ssl,
            self.client,
            self.server,
            self.stream_send,
            STREAM_ID,
        )
        await self.stream.handle(
            Request(
                stream_id=STREAM_ID,
                headers=list(request.headers),
                http_version=request.http_version.decode(),
                method=request.method.decode("ascii").upper(),
                raw_path=request.target,
                state=self.connection_state,
            )
        )

    async def stream_send(self, event: StreamEvent) -> None:
        # The head goes out with the first of the body: one packet for the usual response.
        self.owner.corked = isinstance(event, Response)
        if self.owner.closed and isinstance(event, Response | Body | EndBody):
            return
        await super().stream_send(event)


class Connection:
    def __init__(
        self,
        sock: socket.socket,
        peer: tuple[str, int],
        app: ASGIFramework,
        config: HypercornConfig,
        context: WorkerContext,
        unread: UnreadAnswers,
    ) -> None:
        self.corked = False
        self.closed = False
        self.idle_since = trio.current_time()
        """Infinity while a request is being served."""
        self._socket = sock
        self._app = app
        self._unread = unread
        self._unsent = b""
        self._used = False
        self._idle_limit = IDLE_SECONDS
        self._reading = trio.CancelScope(deadline=trio.current_time() + IDLE_SECONDS)
        self._send_lock = trio.StrictFIFOLock()
        self._nursery: trio.Nursery
        self._protocol = _Protocol(
            cast(Any, app),
            config,
            context,
            cast(TaskGroup, self),
            ConnectionState({}),
            False,
            peer,
            None,
            self._on_protocol_event,
        )
        self._protocol.owner = self
        self._parser = self._protocol.connection = _Parser(h11.SERVER, MAX_HEAD_BYTES)

    async def run(self) -> None:
        try:
            async with trio.open_nursery() as self._nursery:
                await self._read()
            if self._client_is_sending():
                await self._discard_input()
        except Exception:
            log.exception("connection failed")
        finally:
            trio.lowlevel.notify_closing(self._socket)
            self._socket.close()

    def close_when_quiet(self, seconds: float) -> None:
        self._idle_limit = seconds if self._used else max(seconds, FIRST_REQUEST_SECONDS)
        self._reading.deadline = self.idle_since + self._idle_limit

    def evict(self) -> None:
        self.idle_since = math.inf
        self._reading.cancel()

    async def spawn_app(
        self, app: object, config: Config, scope: Scope, send: Send
    ) -> Callable[[ASGIReceiveEvent], Awaitable[None]]:
        """Hypercorn's `TaskGroup` interface: start the app on one request."""
        inbox = Inbox()
        self._nursery.start_soon(self._run_app, scope, inbox, send)
        return inbox.put

    async def _run_app(self, scope: Scope, inbox: Inbox, send: Send) -> None:
        try:
            await self._app(scope, inbox, send)
        except Exception:
            log.exception("request failed outside its handler")
        finally:
            inbox.abandon()
        await send(None)

    async def _read(self) -> None:
        with self._reading:
            while data := await self._receive():
                await self._protocol.handle(RawData(data))
        await self._protocol.handle(Closed())

    async def _receive(self) -> bytes:
        while True:
            await trio.lowlevel.wait_readable(self._socket)
            beat()
            try:
                return self._socket.recv(RECEIVE_BYTES)
            except BlockingIOError:
                continue
            except OSError:
                return b""

    async def _on_protocol_event(self, event: Event) -> None:
        if isinstance(event, RawData):
            await self._write(event.data)
        elif isinstance(event, Updated):
            self._used = True
            self.idle_since = trio.current_time() if event.idle else math.inf
            self._reading.deadline = self.idle_since + self._idle_limit
        else:
            self._close()

    async def _write(self, data: bytes) -> None:
        if self.corked:
            self._unsent += data
            self.corked = False
            return
        data, self._unsent = self._unsent + data, b""
        if not data or self.closed:
            return
        try:
            rest = memoryview(data)
            if not self._send_lock.locked():
                rest = self._send_some(rest)
            if rest:
                await self._send_slowly(rest, len(data))
        except (OSError, trio.TooSlowError):
            self._close()
        except trio.Cancelled:
            # Half a message has gone out, so nothing can follow it.
            self._close()
            raise

    def _send_some(self, data: memoryview) -> memoryview:
        beat()
        try:
            return data[self._socket.send(data) :]
        except BlockingIOError:
            return data

    async def _send_slowly(self, data: memoryview, held: int) -> None:
        async with self._send_lock:
            while data:
                await self._unread.wait_writable(self._socket, held)
                data = self._send_some(data)

    def _close(self) -> None:
        self.closed = True
        self._reading.cancel()

    def _client_is_sending(self) -> bool:
        state, unparsed = self._parser.their_state, self._parser.trailing_data[0]
        return state in (h11.SEND_BODY, h11.ERROR) or bool(unparsed and state is not h11.IDLE)

    async def _discard_input(self) -> None:
        with suppress(OSError), trio.move_on_after(DISCARD_SECONDS):
            self._socket.shutdown(socket.SHUT_WR)
            while await self._receive():
                pass
