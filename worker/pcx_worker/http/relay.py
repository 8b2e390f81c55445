"""Forwards the old worker's requests to its successor during a hand-over.

The successor opens a loopback listener for this. It serves only requests that carry its secret,
which also vouches for the client address sent beside it. The listener stays open for as long as the
old worker keeps one request, the lease, unfinished.
"""

import hmac
import math
import secrets

import h11
import trio
from msgspec import Struct

from pcx_worker.http.connection import RECEIVE_BYTES
from pcx_worker.http.errors import Refusal, Refused
from pcx_worker.http.requests import Client
from pcx_worker.pages.blueprints import AsgiApp, Message, Receive, Send
from pcx_worker.routing.messages import Body, Request

RELAY_HOST = "127.0.0.1"
SECRET_HEADER = b"x-pcx-relay"
CLIENT_HEADER = b"x-pcx-relay-client"
LEASE_METHOD = "LEASE"
# The key that marks the ASGI scope of a forwarded request.
RELAYED = "pcx.relayed"
# A stream that was opened late is ended too, so that its client reconnects to the successor.
STREAM_SECONDS = 5.0
# A forwarded head has more headers, and escapes may triple its URL. So its limits are larger.
HEAD_LEEWAY = 4

_NOT_FORWARDED = {
    b"connection",
    b"content-length",
    b"expect",
    b"transfer-encoding",
    SECRET_HEADER,
    CLIENT_HEADER,
}
_NOT_RETURNED = {b"connection", b"date", b"transfer-encoding"}
_BROKEN = (OSError, trio.BrokenResourceError, h11.RemoteProtocolError)


class RelayEndpoint:
    """The successor's side: ASGI middleware that checks the secret and holds the lease."""

    def __init__(self, app: AsgiApp) -> None:
        self.secret = secrets.token_hex(32)
        self.leased = False
        self.released = trio.Event()
        self._app = app

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        offered = dict(scope["headers"])
        if not hmac.compare_digest(offered.get(SECRET_HEADER, b""), self.secret.encode()):
            empty = [(b"content-length", b"0")]
            await send({"type": "http.response.start", "status": 403, "headers": empty})
            await send({"type": "http.response.body"})
        elif scope["method"] == LEASE_METHOD:
            self.leased = True
            await send({"type": "http.response.start", "status": 200})
            await send({"type": "http.response.body", "body": b"\n", "more_body": True})
            async with Client(receive, send).while_connected():
                await trio.sleep_forever()
            self.released.set()
        else:
            kept = [h for h in scope["headers"] if h[0] not in (SECRET_HEADER, CLIENT_HEADER)]
            peer = offered.get(CLIENT_HEADER, b"").decode(), 0
            relayed = {**scope, "headers": kept, "client": peer, RELAYED: True}
            await self._app(relayed, receive, send)


class Relay(Struct, frozen=True):
    """The old worker's side: a client of the successor's `RelayEndpoint`."""

    port: int
    secret: str

    async def lease(self) -> trio.SocketStream:
        """Open the lease. Keep its connection open until this process exits."""
        call = await self._call(LEASE_METHOD, b"/", [], Body())
        if (await call.head()).status_code != 200:
            raise OSError("the new worker refused the relay's secret")
        return call.stream

    async def status_of(self, path: str) -> int:
        headers = [(CLIENT_HEADER, RELAY_HOST.encode())]
        call = await self._call("GET", path.encode(), headers, Body())
        async with call.stream:
            return (await call.head()).status_code

    async def forward(self, scope: Message, request: Request, client: Client) -> None:
        target = scope["raw_path"] + (b"?" + query if (query := scope["query_string"]) else b"")
        headers = [pair for pair in scope["headers"] if pair[0] not in _NOT_FORWARDED]
        headers.append((CLIENT_HEADER, request.remote_ip.encode()))
        try:
            call = await self._call(request.method, target, headers, request.body)
        except _BROKEN as error:
            raise Refused(Refusal.SUCCESSOR_UNREACHABLE) from error
        status, send = 0, client.send
        async with call.stream:
            try:
                async with client.while_connected() as timeout:
                    head = await call.head()
                    status = head.status_code
                    kept = [pair for pair in head.headers if pair[0] not in _NOT_RETURNED]
                    await send({"type": "http.response.start", "status": status, "headers": kept})
                    sized = any(name == b"content-length" for name, _ in kept)
                    timeout.relative_deadline = math.inf if sized else STREAM_SECONDS
                    while isinstance(event := await call.next_event(), h11.Data):
                        await client.send_chunk(event.data)
            except _BROKEN as error:
                if not status:
                    raise Refused(Refusal.SUCCESSOR_LOST) from error
                return
        if status and not client.gone:
            await send({"type": "http.response.body"})

    async def _call(
        self, method: str, target: bytes, headers: list[tuple[bytes, bytes]], body: Body
    ) -> "_Call":
        if all(name != b"host" for name, _ in headers):
            headers.append((b"host", RELAY_HOST.encode()))
        headers += [
            (SECRET_HEADER, self.secret.encode()),
            (b"content-length", b"%d" % body.size),
            (b"connection", b"close"),
        ]
        call = _Call(await trio.open_tcp_stream(RELAY_HOST, self.port))
        try:
            await call.send(h11.Request(method=method, target=target, headers=headers))
            content = body.open()
            while chunk := content.read(RECEIVE_BYTES):
                await call.send(h11.Data(chunk))
        except BaseException:
            await trio.aclose_forcefully(call.stream)
            raise
        return call


class _Call:
    def __init__(self, stream: trio.SocketStream) -> None:
        self.stream = stream
        self._http = h11.Connection(h11.CLIENT)

    async def send(self, event: h11.Request | h11.Data) -> None:
        await self.stream.send_all(self._http.send(event) or b"")

    async def head(self) -> h11.Response:
        if not isinstance(event := await self.next_event(), h11.Response):
            raise OSError("the connection was closed with no answer")
        return event

    async def next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            self._http.receive_data(await self.stream.receive_some(RECEIVE_BYTES))
        return event
