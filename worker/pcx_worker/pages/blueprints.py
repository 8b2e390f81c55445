"""How Quart blueprints are served.

`register` gives each view a route in the router, whose handler passes the request on to Quart. So
an app's own route can replace it, all middleware runs around it, and the pipeline counts, limits,
holds and relays it like any other request. Quart loads with the first such request.

The request keeps its pool thread while Quart runs the view on the event loop. A request that meets
the closed gate is run again from its start. Responses are buffered, not streamed.
"""

import threading
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any

import trio

from pcx_worker.errors import NotFoundError
from pcx_worker.routing.actions import Action
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.messages import Request
from pcx_worker.runtime import Runtime

# A view gets its body in memory.
BODY_LIMIT = 64 * 1024
# The key of an ASGI scope's `Call`.
CALL = "pcx.call"

Message = dict[str, Any]
"""An ASGI scope or event."""
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Any], Awaitable[None]]
AsgiApp = Callable[[Message, Receive, Send], Awaitable[None]]


def register(
    runtime: Runtime, blueprint: str, routes: Mapping[str, Action], *, body_limit: int = BODY_LIMIT
) -> None:
    """Serve the blueprint named `module:variable`. `routes` has each view's `METHOD pattern`."""
    runtime.blueprints.append(blueprint)
    for route, action in routes.items():
        method, pattern = route.split()
        runtime.app.router.add(method, pattern, pass_to_quart, action=action, body_limit=body_limit)


class LazyQuart:
    """The worker's Quart app, made on first use: its imports would be a quarter of a start."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._app: AsgiApp | None = None
        self._making = threading.Lock()

    def get(self) -> AsgiApp:
        with self._making:
            if self._app is None:
                from pcx_worker.pages.quart_app import create_app

                self._app = create_app(self._runtime)
            return self._app


@dataclass(kw_only=True)
class QuartRequest(Request):
    """A request for a blueprint, with what its route needs to pass it on."""

    scope: Message
    quart: LazyQuart
    loop: trio.lowlevel.TrioToken


def pass_to_quart(event: RequestEvent) -> None:
    """Answer with Quart's response. This is the handler of every blueprint's route."""
    from werkzeug.datastructures import Headers

    request = event.request
    # Quart takes an encoded slash for a real one, and could pick another view than the router did.
    if not isinstance(request, QuartRequest) or "%2f" in request.path.lower():
        raise NotFoundError
    call, app = Call(event), request.quart.get()
    request.loop.run_sync_soon(trio.lowlevel.spawn_system_task, call.run, app, request.scope)
    while work := call.work.get():
        work()
    if call.error:
        raise call.error
    start, *parts = call.sent
    headers = Headers([(name.decode(), value.decode()) for name, value in start["headers"]])
    event.response.cookies += headers.getlist("set-cookie")
    for name in set(headers.keys()) - {"set-cookie", "content-type", "content-length"}:
        event.response.headers[name] = ", ".join(headers.getlist(name))
    body = b"".join(part["body"] for part in parts)
    event.blob(start["status"], headers.get("content-type", ""), body)


class Call:
    """One ASGI call of the Quart app, which a pool thread waits for."""

    def __init__(self, event: RequestEvent) -> None:
        self.event = event
        self.work: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        """What the view asks the thread to run, and then None."""
        self.sent: list[Message] = []
        self.error: BaseException | None = None
        self._unread = [{"type": "http.request", "body": event.request.body.read()}]

    async def run(self, app: AsgiApp, scope: Message) -> None:
        try:
            await app({**scope, CALL: self}, self._receive, self._send)
        except BaseException as error:  # An error in a system task would end the event loop.
            self.error = error
        self.work.put(None)

    async def _receive(self) -> Message:
        # A view, like any route, runs to its end even if its client disconnects.
        if not self._unread:
            await trio.sleep_forever()
        return self._unread.pop()

    async def _send(self, message: Message) -> None:
        self.sent.append(message)
