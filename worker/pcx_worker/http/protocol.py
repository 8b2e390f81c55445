"""HTTP/1.1 on one connection: an ASGI call for each request, one after the other."""

from collections import deque
from typing import Protocol
from urllib.parse import unquote

import trio

from pcx_worker.errors import ApiError
from pcx_worker.http.framing import CONTINUE, Framer
from pcx_worker.http.parsing import Head, RequestParser
from pcx_worker.http.requests import ARRIVED
from pcx_worker.log import log
from pcx_worker.pages.blueprints import AsgiApp, Message
from pcx_worker.values.wire import encode_json

# Chunks are at most 64 KiB, so a client that outruns the app holds 256 KiB in its inbox.
MAX_UNREAD_CHUNKS = 4

_ASGI = {"version": "3.0", "spec_version": "2.1"}


class Transport(Protocol):
    """What the protocol needs of a connection."""

    closed: bool
    nursery: trio.Nursery

    async def write(self, data: bytes) -> None: ...

    def set_idle(self, idle: bool) -> None: ...

    def close(self) -> None: ...


class Site:
    """What the connections of one listener share."""

    def __init__(self, app: AsgiApp, leeway: int = 1) -> None:
        self.app = app
        self.leeway = leeway
        """Multiplies the limits on heads."""
        self.keeps_alive = True
        """While it is off, every response says `Connection: close`."""
        self.long_heads: set[RequestParser] = set()


class HttpProtocol:
    def __init__(self, site: Site, peer: tuple[str, int], transport: Transport) -> None:
        self.client_is_sending = False
        """Whether the connection was closed on a request that had not all been read."""
        self._site = site
        self._peer = peer
        self._transport = transport
        self._parser = RequestParser(site.long_heads, site.leeway)
        self._call: _Call | None = None

    async def feed(self, data: bytes) -> None:
        """Take bytes from the client. Return when more should be read."""
        parser = self._parser
        parser.unparsed += data
        try:
            while not self._transport.closed and (call := self._call or await self._begin()):
                if parser.is_amid_body:
                    await call.put(parser.read_body(), parser.is_amid_body)
                if not parser.unparsed:
                    return
                while self._call is call:
                    await call.changed()
        except ApiError as error:
            await self._fail(error)

    def hang_up(self) -> None:
        """Call this when the client sends no more. It may still read an answer."""
        if self._call:
            self._call.disconnect()

    def release(self) -> None:
        """Call this when the connection and its request have ended."""
        self._parser.release()
        # This object and its transport are a cycle, which may wait long to be collected.
        self._parser.unparsed.clear()

    def awaits_body(self) -> bool:
        """Whether a request's body is unfinished, so that its route has not run."""
        return self._parser.is_amid_body

    def awaits_more(self) -> bool:
        """Whether a request has begun to arrive, and its head or its body is unfinished."""
        return self._parser.is_amid_body or bool(self._parser.unparsed)

    async def _begin(self) -> "_Call | None":
        if (head := self._parser.read_head()) is None:
            return None
        self._transport.set_idle(False)
        if head.expects_continue:
            await self._transport.write(CONTINUE)
        call = self._call = _Call(head)
        self._transport.nursery.start_soon(self._run, call)
        return call

    async def _run(self, call: "_Call") -> None:
        head, parser = call.head, self._parser
        path, _, query = head.target.partition(b"?")
        scope = {
            "type": "http",
            "asgi": _ASGI,
            "http_version": head.version,
            "scheme": "http",
            "method": head.method,
            "path": unquote(path.decode()),
            "raw_path": path,
            "query_string": query,
            "headers": head.headers,
            "client": self._peer,
            ARRIVED: not parser.is_amid_body,
        }

        async def send(message: Message) -> None:
            if call.is_answered:
                return
            if call.framer is None:
                is_last = parser.is_last or parser.is_amid_body or not self._site.keeps_alive
                call.framer = Framer(head, message["status"], message.get("headers", []), is_last)
                return
            is_end = not message.get("more_body")
            for piece in call.framer.frame(message.get("body", b""), is_end):
                await self._transport.write(piece)
            if is_end and not call.is_answered:
                self._end(is_last=call.framer.is_last)

        try:
            await self._site.app(scope, call.receive, send)
        except Exception:
            log.exception("request failed outside its handler")
            if not call.is_answered:
                await self._fail(ApiError(500))
        if not call.is_answered:
            self._end(is_last=True)

    async def _fail(self, error: ApiError) -> None:
        """End the connection, with the error as its answer unless another has begun."""
        call, body = self._call, encode_json(error.export())
        self.client_is_sending = True
        if call:
            call.finish()
        if not (call and call.framer):
            length = b"%d" % len(body)
            headers = [(b"content-type", b"application/json"), (b"content-length", length)]
            framer = Framer(call.head if call else None, error.status, headers, is_last=True)
            await self._transport.write(b"".join(framer.frame(body, is_end=True)))
        self._end(is_last=True)

    def _end(self, *, is_last: bool) -> None:
        if self._call:
            self._call.finish()
        self._call = None
        self._parser.release()
        if is_last:
            self.client_is_sending |= self.awaits_more()
            self._parser.unparsed.clear()
            self._transport.close()
        else:
            self._transport.set_idle(True)


class _Call:
    """One request, and the queue behind its `receive`.

    Unlike a Trio channel, the queue yields to the scheduler only when it must wait. The usual
    request has arrived whole before the app looks, so that saves three trips round the event loop.
    """

    __slots__ = ("_changed", "_is_disconnected", "_messages", "framer", "head", "is_answered")

    def __init__(self, head: Head) -> None:
        self.head = head
        self.framer: Framer | None = None
        """Set once the response has begun."""
        self.is_answered = False
        self._messages: deque[Message] = deque()
        self._changed: trio.Event | None = None
        self._is_disconnected = False

    async def put(self, part: bytes, has_more: bool) -> None:
        if part or not has_more:
            self._messages.append({"type": "http.request", "body": part, "more_body": has_more})
            self._wake()
        while len(self._messages) >= MAX_UNREAD_CHUNKS and has_more:
            await self.changed()

    async def receive(self) -> Message:
        while not self._messages:
            if self._is_disconnected:
                return {"type": "http.disconnect"}
            await self.changed()
        self._wake()
        return self._messages.popleft()

    def disconnect(self) -> None:
        self._is_disconnected = True
        self._wake()

    def finish(self) -> None:
        """Drop what the app did not read. ASGI reports a finished response as a disconnect."""
        self.is_answered = True
        self._messages.clear()
        self.disconnect()

    async def changed(self) -> None:
        if self._changed is None:
            self._changed = trio.Event()
        await self._changed.wait()

    def _wake(self) -> None:
        if self._changed is not None:
            self._changed.set()
            self._changed = None
