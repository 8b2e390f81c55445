"""The request pipeline: ASGI middleware in front of the Quart app.

It matches a request's route, reads the body, waits for the write gate if it must, runs the route on
a thread pool, and sends the answer. Only the routes of blueprints go on to Quart. The record and
SQL routes do not, because Quart's request, context and response cost more than a small query.
"""

import time
from collections import Counter
from functools import partial

import trio

from pcx_worker.api.guards.cors import CorsPolicy
from pcx_worker.http.errors import ClientGone, Overloaded, Refusal, Refused, refusing
from pcx_worker.http.fairness import Callers
from pcx_worker.http.listener import connection_limit
from pcx_worker.http.pools import POOL_THREADS, ThreadPool
from pcx_worker.http.relay import RELAYED, Relay
from pcx_worker.http.requests import ARRIVED, MEMORY_BYTES, BodyReader, Client, read_head
from pcx_worker.http.responses import Responder, release
from pcx_worker.http.waiting import MAX_WAITING, WaitingRoom
from pcx_worker.memory import BUDGET, FREE_BYTES, Reservation, buffer_size
from pcx_worker.pages.blueprints import (
    LazyQuart,
    Message,
    QuartRequest,
    Receive,
    Send,
    pass_to_quart,
)
from pcx_worker.routing.dispatch import dispatch
from pcx_worker.routing.messages import Request, Response
from pcx_worker.routing.router import Match
from pcx_worker.runtime import Runtime
from pcx_worker.store import paths
from pcx_worker.store.gate import WriteTicket


class Pipeline:
    """The worker's ASGI app. Make it inside the event loop."""

    def __init__(self, runtime: Runtime) -> None:
        app = runtime.app
        self.pools = {name: ThreadPool(name, threads) for name, threads in POOL_THREADS.items()}
        # Waiting writes and streams are never evicted, so they get only a part of the connections.
        connections = connection_limit()
        self.waiting = WaitingRoom(app.db.gate, min(MAX_WAITING, connections // 4))
        app.realtime.max_clients = min(app.realtime.max_clients, connections // 2)
        self.responder = Responder()
        self.relay: Relay | None = None
        self.in_flight = 0
        self.last_active = time.monotonic()
        self.answered: Counter[int] = Counter()
        """The number of answers, by the first digit of their status."""
        self.shed = 0
        self._app = app
        self._quart = LazyQuart(runtime)
        self._callers = Callers(app)
        self._cors = CorsPolicy(runtime.options.origins)
        self._token = trio.lowlevel.current_trio_token()
        self._gate = app.db.gate
        self._bodies = BodyReader(paths.private(app.db.path.parent, ""))

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._quart.get()(scope, receive, send)
            return
        request, client = read_head(scope), Client(receive, send)
        self.in_flight += 1
        try:
            match = self._app.router.match(request.method, request.path)
            if match.route.handler is pass_to_quart:
                request = QuartRequest(
                    **vars(request), scope=scope, quart=self._quart, loop=self._token
                )
            body = None
            request.deliver = partial(self._deliver, request.method, client)
            try:
                in_memory = buffer_size(self.in_flight, MEMORY_BYTES)
                body = request.body = await self._bodies.read(
                    client,
                    request,
                    match.body_limit,
                    in_memory,
                    has_arrived=scope.get(ARRIVED, False),
                )
                outcome = await self._run(match, request, client, must_run=RELAYED in scope)
                if isinstance(outcome, Relay):
                    await outcome.forward(scope, request, client)
                    return
            except Refused as refused:
                outcome = await self._refuse(match, request, refused.refusal)
                # No request can follow a body that is left unread. And those that follow an
                # overload would keep the event loop busy with refusing them.
                if body is None or refused.refusal is Refusal.OVERLOADED:
                    outcome.headers["connection"] = "close"
            if not outcome.delivered:
                await self._answer(outcome, request.method, client)
        except ClientGone:
            return
        finally:
            if client.answer_bytes:
                BUDGET.give_back(client.answer_bytes)
            request.body.close()
            self.in_flight -= 1
            self.last_active = time.monotonic()

    async def _answer(self, response: Response, method: str, client: Client) -> None:
        self.answered[response.status // 100] += 1
        await self.responder.send(response, method, client)

    def _deliver(self, method: str, client: Client, response: Response) -> None:
        trio.from_thread.run(self._answer, response, method, client, trio_token=self._token)

    async def _run(
        self, match: Match, request: Request, client: Client, *, must_run: bool
    ) -> Response | Relay:
        route, gate = match.route, self._gate
        name = f"{request.method} {route.pattern}"
        action = match.action(request)
        writes = action.waits_for_lock
        caller, deadline = self._callers.of(request), None
        while self.relay is None:
            if gate.is_open or not writes:
                attempt = partial(self._attempt, WriteTicket(name), match, request, client, writes)
                try:
                    if response := await self.pools[action.pool].run(
                        name, attempt, caller=caller, must_run=must_run
                    ):
                        return response
                except Overloaded:
                    raise Refused(Refusal.OVERLOADED) from None
            writes = must_run = True
            deadline = deadline or trio.current_time() + gate.wait_seconds
            if not gate.is_open and self.relay is None:
                await self.waiting.wait(client, caller, request.body.size, deadline)
        return self.relay

    def _attempt(
        self, ticket: WriteTicket, match: Match, request: Request, client: Client, writes: bool
    ) -> Response | None:
        """Run the route, on a pool's thread. Returns None if the closed gate turned it away."""
        only_reads = request.method == "GET" and not match.route.custom
        with Reservation(counts_rows=only_reads, may_wait=self._may_wait), ticket:
            if writes and not self._gate.enter(ticket):
                return None
            response = dispatch(self._app, match, request)
            # Before the reservation ends, or a waiting request would take the answer's room.
            if isinstance(response.body, bytes) and (size := len(response.body)) > FREE_BYTES:
                BUDGET.count(size)
                client.answer_bytes += size
        self._callers.learn(request)
        if ticket.turned_away and not response.delivered:
            release(response)
            return None
        return response

    def _may_wait(self) -> bool:
        """A request that waited for memory in a transaction would hold up every other write."""
        return self._app.db.current is None

    async def _refuse(self, match: Match, request: Request, refusal: Refusal) -> Response:
        if refusal is Refusal.OVERLOADED:
            self.shed += 1
        elif self.relay is None:
            stand_in = Match(refusing(match.route, refusal, match.body_limit), match.params)
            try:
                return await self.pools["read"].run(
                    "refusal",
                    partial(self._dispatch_refusal, stand_in, request),
                    caller=self._callers.of(request),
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
