"""The life of one request: match, read, wait if it must, run on a thread, answer."""

import time
from collections import Counter
from functools import partial

import trio
from hypercorn.typing import HTTPScope

from pcx_worker.api.guards.cors import CorsPolicy
from pcx_worker.app import App
from pcx_worker.http.connection import Send
from pcx_worker.http.errors import Refusal, Refused, refusing
from pcx_worker.http.inbox import Inbox
from pcx_worker.http.pools import POOL_THREADS, Overloaded, ThreadPool
from pcx_worker.http.relay import Relay
from pcx_worker.http.requests import BodyReader, ClientGone
from pcx_worker.http.responses import Responder, release
from pcx_worker.http.waiting import WaitingRoom
from pcx_worker.routing.dispatch import dispatch
from pcx_worker.routing.messages import Request, Response
from pcx_worker.routing.router import Match
from pcx_worker.store import paths
from pcx_worker.store.gate import WriteTicket


class Pipeline:
    def __init__(self, app: App, cors: CorsPolicy) -> None:
        self.pools = {name: ThreadPool(name, threads) for name, threads in POOL_THREADS.items()}
        self.waiting = WaitingRoom(app.db.gate)
        self.responder = Responder()
        self.relay: Relay | None = None
        self.in_flight = 0
        self.last_active = time.monotonic()
        self.answered: Counter[int] = Counter()
        """By the first digit of the status."""
        self.shed = 0
        self._app = app
        self._cors = cors
        self._token = trio.lowlevel.current_trio_token()
        self._gate = app.db.gate
        self._bodies = BodyReader(paths.private(app.db.path.parent, ""))

    async def serve(
        self, scope: HTTPScope, request: Request, inbox: Inbox, send: Send, *, relayed: bool
    ) -> None:
        self.in_flight += 1
        try:
            match = self._app.router.match(request.method, request.path)
            body = None
            request.deliver = partial(self._deliver, request.method, inbox, send)
            try:
                body = request.body = await self._bodies.read(inbox, request, match.body_limit)
                outcome = await self._run(match, request, inbox, must_run=relayed)
                if isinstance(outcome, Relay):
                    await outcome.forward(scope, request, inbox, send)
                    return
            except Refused as refused:
                outcome = await self._refuse(match, request, refused.refusal)
                if body is None:
                    # The rest of the body is never read, so no request can follow it.
                    outcome.headers["connection"] = "close"
            if not outcome.delivered:
                await self._answer(outcome, request.method, inbox, send)
        except ClientGone:
            return
        finally:
            request.body.close()
            self.in_flight -= 1
            self.last_active = time.monotonic()

    async def _answer(self, response: Response, method: str, inbox: Inbox, send: Send) -> None:
        self.answered[response.status // 100] += 1
        await self.responder.send(response, method, inbox, send)

    def _deliver(self, method: str, inbox: Inbox, send: Send, response: Response) -> None:
        trio.from_thread.run(self._answer, response, method, inbox, send, trio_token=self._token)

    async def _run(
        self, match: Match, request: Request, inbox: Inbox, *, must_run: bool
    ) -> Response | Relay:
        route, gate = match.route, self._gate
        name = f"{request.method} {route.pattern}"
        action = match.action(request)
        writes = action.waits_for_lock
        deadline = None
        while self.relay is None:
            if gate.is_open or not writes:
                attempt = partial(self._attempt, WriteTicket(name), match, request, writes)
                try:
                    if response := await self.pools[action.pool].run(
                        name, attempt, must_run=must_run
                    ):
                        return response
                except Overloaded:
                    raise Refused(Refusal.OVERLOADED) from None
            writes = must_run = True
            deadline = deadline or trio.current_time() + gate.wait_seconds
            if not gate.is_open and self.relay is None:
                await self.waiting.wait(inbox, request.body.size, deadline)
        return self.relay

    def _attempt(
        self, ticket: WriteTicket, match: Match, request: Request, writes: bool
    ) -> Response | None:
        """On a pool's thread. None means that the gate was closed and nothing was written."""
        with ticket:
            if writes and not self._gate.enter(ticket):
                return None
            response = dispatch(self._app, match, request)
        if ticket.turned_away and not response.delivered:
            release(response)
            return None
        return response

    async def _refuse(self, match: Match, request: Request, refusal: Refusal) -> Response:
        if refusal is Refusal.OVERLOADED:
            self.shed += 1
        elif self.relay is None:
            stand_in = Match(refusing(match.route, refusal), match.params)
            try:
                return await self.pools["read"].run(
                    "refusal", partial(self._dispatch_refusal, stand_in, request)
                )
            except Overloaded:
                self.shed += 1
        response = refusal.response()
        response.headers["vary"] = "Origin"
        self._cors.decorate(response.headers, request.headers.get("origin", ""))
        return response

    def _dispatch_refusal(self, match: Match, request: Request) -> Response:
        with WriteTicket("refusal"):
            return dispatch(self._app, match, request)
