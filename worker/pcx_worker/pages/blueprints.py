"""The worker's Quart app, and how its blueprints are served.

`register` gives each rule of a blueprint a route in the router, whose handler passes the request
on to Quart. So an app's own route can replace it, all middleware runs around it, and the pipeline
counts, limits, holds and relays it like any other request.

The request keeps its pool thread while Quart runs the view on the event loop. `run_sync`, and any
view that is a plain `def`, run on that thread, and so behind the write gate. A request that meets
the closed gate is run again from its start. Responses are buffered, not streamed.
"""

import re
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar

import outcome
import quart
import trio
from quart_trio import QuartTrio
from werkzeug.datastructures import Headers
from werkzeug.exceptions import HTTPException

from pcx_worker.errors import NotFoundError
from pcx_worker.routing.actions import Action
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.messages import Request
from pcx_worker.runtime import Runtime

# A view gets its body in memory.
BODY_LIMIT = 64 * 1024
_CALL = "pcx.call"

P = ParamSpec("P")
T = TypeVar("T")
Message = dict[str, Any]
"""An ASGI scope or event."""
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Any], Awaitable[None]]
AsgiApp = Callable[[Message, Receive, Send], Awaitable[None]]


def quart_app(runtime: Runtime) -> quart.Quart:
    """Return the worker's Quart app, which finds its templates in pages/templates/."""
    if runtime.quart is None:
        runtime.quart = _Quart(__name__, static_folder=None)
        runtime.quart.jinja_options = {"keep_trailing_newline": True}
        runtime.quart.register_error_handler(Exception, _pass_error_back)
    return runtime.quart


def register(
    runtime: Runtime, blueprint: quart.Blueprint, *, body_limit: int = BODY_LIMIT, **actions: Action
) -> None:
    """Serve a blueprint. `actions` must give the action of each view, by the view's name."""
    app = quart_app(runtime)
    app.register_blueprint(blueprint)
    for rule in app.url_map.iter_rules():
        owner, _, view = rule.endpoint.partition(".")
        if owner == blueprint.name:
            add = partial(runtime.app.router.add, action=actions[view], body_limit=body_limit)
            # The router sends HEAD to a GET route, and the CORS middleware answers OPTIONS.
            for method in sorted((rule.methods or set()) - {"HEAD", "OPTIONS"}):
                add(method, _pattern(rule.rule), pass_to_quart)


def current_event() -> RequestEvent:
    """Return the event of the view's request. Use its `app` only on the request's thread."""
    return _current_call().event


async def run_sync(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run `function` on the pool thread of the view's request, where it may block and write."""
    loop, context = trio.lowlevel.current_trio_token(), copy_context()
    results, result = trio.open_memory_channel[outcome.Outcome[T]](1)

    def work() -> None:
        captured = outcome.capture(context.run, partial(function, *args, **kwargs))
        loop.run_sync_soon(results.send_nowait, captured)

    _current_call().work.put(work)
    return (await result.receive()).unwrap()


@dataclass(kw_only=True)
class QuartRequest(Request):
    """A request for a blueprint, with what its route needs to pass it on."""

    scope: Message
    app: AsgiApp
    loop: trio.lowlevel.TrioToken


def pass_to_quart(event: RequestEvent) -> None:
    """Answer with Quart's response. This is the handler of every blueprint's route."""
    request = event.request
    # Quart takes an encoded slash for a real one, and could pick another view than the router did.
    if not isinstance(request, QuartRequest) or "%2f" in request.path.lower():
        raise NotFoundError
    call = _Call(event)
    request.loop.run_sync_soon(trio.lowlevel.spawn_system_task, call.run, request)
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


class _Call:
    """One ASGI call of the Quart app, which a pool thread waits for."""

    def __init__(self, event: RequestEvent) -> None:
        self.event = event
        self.work: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        """What the view asks the thread to run, and then None."""
        self.sent: list[Message] = []
        self.error: BaseException | None = None
        self._unread = [{"type": "http.request", "body": event.request.body.read()}]

    async def run(self, request: QuartRequest) -> None:
        try:
            await request.app({**request.scope, _CALL: self}, self._receive, self._send)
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


class _Quart(QuartTrio):
    def sync_to_async(self, func: Callable[P, T]) -> Callable[P, Awaitable[T]]:
        return partial(run_sync, func)


def _current_call() -> _Call:
    scope: Any = quart.request.scope
    call: _Call = scope[_CALL]
    return call


async def _pass_error_back(error: Exception) -> HTTPException | str:
    """Leave a view's error to its route, which logs and answers it like any other route's."""
    if isinstance(error, HTTPException):
        return error
    _current_call().error = error
    return ""


def _pattern(rule: str) -> str:
    """Translate a Quart rule, such as `/a/<name>/`, into the router's `/a/{name}/{$}`."""
    pattern = re.sub(r"<path:(\w+)>", r"{\1...}", rule)
    pattern = re.sub(r"<(?:[^>]*:)?(\w+)>", r"{\1}", pattern)
    return pattern + "{$}" if pattern.endswith("/") else pattern
