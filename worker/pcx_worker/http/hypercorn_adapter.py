"""The only module that uses Hypercorn's private parts: its HTTP/1.1 protocol, without its server.

Hypercorn's own `TCPServer` lets a protocol error end the whole process, shields a send to a client
that never reads from shutdown, and closes kept-alive connections the moment shutdown begins, which
loses any request on its way. So connection.py owns the socket, and feeds the protocol here.

tests/worker/http/test_hypercorn_adapter.py fails when the parts that are used here change.
"""

import re
import time
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, cast
from urllib.parse import quote_from_bytes
from wsgiref.handlers import format_date_time

import h11
import trio
from h11._writers import ChunkedWriter
from hypercorn.config import Config
from hypercorn.events import Closed, Event, RawData, Updated
from hypercorn.protocol.events import Body, EndBody, Request, Response
from hypercorn.protocol.events import Event as StreamEvent
from hypercorn.protocol.h11 import STREAM_ID, H11Protocol
from hypercorn.protocol.http_stream import ASGIHTTPState, HTTPStream
from hypercorn.trio.worker_context import WorkerContext

from pcx_worker.http.requests import ARRIVED
from pcx_worker.log import log
from pcx_worker.pages.blueprints import AsgiApp, Message, Send

MAX_HEAD_BYTES = 64 * 1024
# Parsed, a header of five bytes takes a hundred times that.
MAX_HEADERS = 100
# A head is kept several times over for as long as its request lasts, so few may be long at once.
LONG_HEAD_BYTES = 8 * 1024
MAX_LONG_HEADS = 128
# Chunks are at most 64 KiB, so a client that outruns the app holds 256 KiB in its inbox.
MAX_UNREAD_CHUNKS = 4

# The part of a request line that follows its method, if that holds a byte outside ASCII.
_UNESCAPED_TARGET = re.compile(rb"[^ \n]*+ ([^\n\x80-\xff]*+[\x80-\xff][^\n]*)")
_END_OF_HEAD = re.compile(rb"\n\r?\n")
# Headers that need no escaping and leave the connection as it is, with the body's length last.
_PLAIN_HEADERS = re.compile(
    rb"(?:(?!connection:|content-length:|transfer-encoding:)[-a-z]++: [!-~][ -~]*+\r\n)*+"
    rb"content-length: ([0-9]++)\r\n"
)
_ASCII = bytes(range(128))


class Transport(Protocol):
    """What the protocol needs of a connection."""

    closed: bool
    nursery: trio.Nursery

    async def write(self, data: bytes) -> None: ...

    def set_idle(self, idle: bool) -> None: ...

    def close(self) -> None: ...


class HypercornConfig(Config):
    """Hypercorn's settings and context, shared by the connections of one listener."""

    accesslog = None
    errorlog = None

    def __init__(self) -> None:
        super().__init__()
        self.keep_alive_max_requests = 2**62
        self.context = WorkerContext(max_requests=None)
        self.long_heads: set[object] = set()
        """The parsers whose present request has a long head."""
        self._dated: tuple[int, list[tuple[bytes, bytes]]] = (0, [])

    def response_headers(self, protocol: str) -> list[tuple[bytes, bytes]]:
        second = int(time.time())
        if second != self._dated[0]:
            self._dated = (second, [(b"date", format_date_time(second).encode())])
        return self._dated[1]

    def end_keep_alive(self) -> None:
        """Make every later response say `Connection: close`."""
        self.keep_alive_max_requests = 0


class _Parser(h11.Connection):
    def __init__(self, long_heads: set[object]) -> None:
        super().__init__(h11.SERVER, MAX_HEAD_BYTES)
        self._long_heads = long_heads

    def start_next_cycle(self) -> None:
        self.release()
        super().start_next_cycle()

    def is_chunking(self) -> bool:
        """Whether a response with a chunked body is being sent."""
        return type(self._writer) is ChunkedWriter

    def awaits_response(self) -> bool:
        """Whether a whole request has come, other than HEAD, and another may follow its answer."""
        states = self._cstate.states
        is_due = states[h11.CLIENT] is h11.DONE and states[h11.SERVER] is h11.SEND_RESPONSE
        return is_due and self._request_method != b"HEAD"

    def note_response(self) -> None:
        """Move on as if `send` had been given a whole response."""
        self._cstate.process_event(h11.SERVER, h11.Response)
        self._cstate.process_event(h11.SERVER, h11.EndOfMessage)

    def release(self) -> None:
        self._long_heads.discard(self)

    def next_event(self) -> h11.Event | type[h11.NEED_DATA] | type[h11.PAUSED]:
        state, unparsed = self.their_state, self._receive_buffer._data
        # Bytes after a connection's last request would get a 400 while that request is being run.
        if state is h11.DONE or state is h11.MUST_CLOSE:
            return h11.PAUSED if unparsed else h11.NEED_DATA
        # h11 refuses a URL such as `?q=café`, which curl sends as it was typed and Go accepts.
        if state is h11.IDLE and (found := _UNESCAPED_TARGET.match(unparsed)):
            unparsed[found.start(1) : found.end(1)] = quote_from_bytes(found[1], _ASCII).encode()
        if state is h11.IDLE and len(unparsed) > 3 * MAX_HEADERS:
            end = found.start() if (found := _END_OF_HEAD.search(unparsed)) else len(unparsed)
            if unparsed.count(b"\n", 0, end) > MAX_HEADERS:
                self._refuse(431)
            self._admit(end)
        event = super().next_event()
        if event is h11.NEED_DATA:
            self._admit(len(unparsed))  # The trailers of a chunked body are a head too.
        return event

    def _admit(self, head_bytes: int) -> None:
        if head_bytes > LONG_HEAD_BYTES and self not in self._long_heads:
            if len(self._long_heads) >= MAX_LONG_HEADS:
                self._refuse(503)
            self._long_heads.add(self)

    def _refuse(self, status: int) -> None:
        self._process_error(h11.CLIENT)
        self._receive_buffer._data.clear()
        raise h11.RemoteProtocolError("the request's head is too large", status)


class HttpProtocol(H11Protocol):
    """HTTP/1.1 on one connection. A request to upgrade is answered like any other."""

    def __init__(
        self, app: AsgiApp, config: HypercornConfig, peer: tuple[str, int], transport: Transport
    ) -> None:
        # This object is also the protocol's task group: see `spawn_app`.
        wrapper, tasks, state = cast(Any, app), cast(Any, self), cast(Any, {})
        super().__init__(
            wrapper, config, config.context, tasks, state, False, peer, None, self._on_event
        )
        self.connection = self._parser = _Parser(config.long_heads)
        self._transport = transport
        self._writing_head = False
        self._head = b""

    async def feed(self, data: bytes) -> None:
        """Take bytes from the client. No bytes mean that the connection has ended."""
        await self.handle(RawData(data) if data else Closed())

    def release(self) -> None:
        """Call this when the connection and its request have ended."""
        self._parser.release()

    def client_is_sending(self) -> bool:
        state, unparsed = self._parser.their_state, self._parser.trailing_data[0]
        return state in (h11.SEND_BODY, h11.ERROR) or bool(unparsed and state is not h11.IDLE)

    async def spawn_app(
        self, app: AsgiApp, config: Config, scope: Message, send: Send
    ) -> Callable[[Message], Awaitable[None]]:
        """Start the app on one request, as Hypercorn's `TaskGroup.spawn_app` does."""
        inbox = _Inbox()
        self._transport.nursery.start_soon(_run_app, app, scope, inbox, self._sender(send))
        return inbox.put

    def _sender(self, send: Send) -> Send:
        """One request's `send`. It writes a plain answer, or a stream's later chunk, directly.

        Through Hypercorn and h11, which send all else, either would cost over twice as much.
        """
        held: list[Message] = []

        async def send_or_write(message: Any) -> None:
            if held:
                start = held.pop()
                if message and (head := self._plain_head(start, message)):
                    return await self._send_whole(head + message["body"])
                await send(start)
            elif message and message["type"] == "http.response.start":
                return held.append(message)
            elif message and message.get("more_body") and self._is_amid_chunks():
                body = message.get("body")
                chunk = b"%x\r\n%b\r\n" % (len(body), body) if body else b""
                return await self._transport.write(chunk)
            return await send(message)

        return send_or_write

    def _is_amid_chunks(self) -> bool:
        return not self._head and self._parser.is_chunking()

    def _plain_head(self, start: Message, message: Message) -> bytes:
        """The head of an answer that is whole in this message and keeps the connection, or none."""
        if (
            start["status"] != 200
            or message.get("more_body")
            or not message.get("body")
            or not self.config.keep_alive_max_requests
            or not self._parser.awaits_response()
        ):
            return b""
        headers = [*self.config.response_headers("h11"), *start["headers"]]
        lines = b"".join([b"%b: %b\r\n" % (name, value) for name, value in headers])
        plain = _PLAIN_HEADERS.fullmatch(lines)
        if plain and lines.count(b"\n") == len(headers) and int(plain[1]) == len(message["body"]):
            return b"HTTP/1.1 200 \r\n%b\r\n" % lines
        return b""

    async def _send_whole(self, answer: bytes) -> None:
        if isinstance(self.stream, HTTPStream):
            self.stream.state = ASGIHTTPState.CLOSED
        await self._transport.write(answer)
        if not self._transport.closed:
            self._parser.note_response()
        await self._maybe_recycle()

    async def stream_send(self, event: StreamEvent) -> None:
        self._writing_head = isinstance(event, Response)
        if not (self._transport.closed and isinstance(event, Response | Body | EndBody)):
            await super().stream_send(event)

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
                headers=[(name.lower(), value) for name, value in request.headers.raw_items()],
                http_version=request.http_version.decode(),
                method=request.method.decode("ascii").upper(),
                raw_path=request.target,
                state=self.connection_state,
            )
        )

    async def _on_event(self, event: Event) -> None:
        if isinstance(event, RawData):
            if self._writing_head:
                # The head goes out with the first of the body: one packet for the usual response.
                self._head += event.data
                self._writing_head = False
            else:
                data, self._head = self._head + event.data, b""
                await self._transport.write(data)
        elif isinstance(event, Updated):
            self._transport.set_idle(event.idle)
        else:
            self._transport.close()


class _Inbox:
    """The queue behind one request's `receive`.

    Unlike a Trio channel, it yields to the scheduler only when it must wait. The usual request has
    arrived whole before the app looks, so that saves three trips round the event loop.
    """

    __slots__ = ("_abandoned", "_changed", "_messages")

    def __init__(self) -> None:
        self._messages: deque[Message] = deque()
        self._changed: trio.Event | None = None
        self._abandoned = False

    async def put(self, message: Message) -> None:
        while len(self._messages) >= MAX_UNREAD_CHUNKS and message["type"] != "http.disconnect":
            await self._wait()
        if not self._abandoned:
            self._messages.append(message)
            self._wake()

    async def receive(self) -> Message:
        while not self._messages:
            await self._wait()
        self._wake()
        return self._messages.popleft()

    def has_whole_body(self) -> bool:
        return bool(self._messages) and not self._messages[-1].get("more_body")

    def abandon(self) -> None:
        """Drop what the app did not read, so that the connection never blocks on it."""
        self._abandoned = True
        self._messages.clear()
        self._wake()

    async def _wait(self) -> None:
        if self._changed is None:
            self._changed = trio.Event()
        await self._changed.wait()

    def _wake(self) -> None:
        if self._changed is not None:
            self._changed.set()
            self._changed = None


async def _run_app(app: AsgiApp, scope: Message, inbox: _Inbox, send: Send) -> None:
    if inbox.has_whole_body():
        scope[ARRIVED] = True
    try:
        await app(scope, inbox.receive, send)
    except Exception:
        log.exception("request failed outside its handler")
    finally:
        inbox.abandon()
    await send(None)
