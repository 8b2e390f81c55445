"""The Quart apps. They hand each request straight to the pipeline.

Quart's own request, context and response objects cost more per request than a small SQL query, and
routes are synchronous functions that need none of them. So the app swaps its ASGI connection class.
"""

import hmac
import secrets
from typing import Any, cast

import trio
from hypercorn.typing import ASGIReceiveCallable, ASGISendCallable, HTTPScope
from quart_trio import QuartTrio
from quart_trio.asgi import TrioASGIHTTPConnection

from pcx_worker.http.connection import Send
from pcx_worker.http.inbox import Inbox
from pcx_worker.http.pipeline import Pipeline
from pcx_worker.http.relay import CLIENT_HEADER, LEASE_METHOD, SECRET_HEADER
from pcx_worker.http.requests import read_head
from pcx_worker.routing.messages import Response


class _DirectConnection(TrioASGIHTTPConnection):
    async def __call__(self, receive: ASGIReceiveCallable, send: ASGISendCallable) -> None:
        await cast(PublicApp, self.app).answer(self.scope, cast(Inbox, receive), send)


class PublicApp(QuartTrio):
    asgi_http_class: Any = _DirectConnection

    def __init__(self, pipeline: Pipeline) -> None:
        super().__init__(__name__, static_folder=None, template_folder=None)
        self.pipeline = pipeline

    async def answer(self, scope: HTTPScope, inbox: Inbox, send: Send) -> None:
        await self.pipeline.serve(scope, read_head(scope), inbox, send, relayed=False)


class RelayApp(PublicApp):
    """Serves what the previous worker forwards; see relay.py."""

    def __init__(self, pipeline: Pipeline) -> None:
        super().__init__(pipeline)
        self.secret = secrets.token_hex(32)
        self.leased = False
        self.released = trio.Event()

    async def answer(self, scope: HTTPScope, inbox: Inbox, send: Send) -> None:
        request = read_head(scope)
        offered = request.headers.pop(SECRET_HEADER, "")
        if not hmac.compare_digest(offered.encode(), self.secret.encode()):
            await self.pipeline.responder.send(Response(403), request.method, inbox, send)
        elif request.method == LEASE_METHOD:
            await self._lease(inbox, send)
        else:
            request.remote_ip = request.headers.pop(CLIENT_HEADER, "")
            await self.pipeline.serve(scope, request, inbox, send, relayed=True)

    async def _lease(self, inbox: Inbox, send: Send) -> None:
        self.leased = True
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": b"\n", "more_body": True})
        with inbox.while_connected():
            await trio.sleep_forever()
        self.released.set()
