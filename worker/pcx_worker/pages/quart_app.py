"""The worker's Quart app, and how a view reaches its request's event and thread.

`run_sync`, and any view that is a plain `def`, run on that thread, and so behind the write gate.
"""

from collections.abc import Awaitable, Callable
from contextvars import copy_context
from functools import partial
from pkgutil import resolve_name
from typing import Any, ParamSpec, TypeVar

import outcome
import quart
import trio
from quart_trio import QuartTrio
from werkzeug.exceptions import HTTPException

from pcx_worker.pages.blueprints import CALL, AsgiApp, Call
from pcx_worker.routing.event import RequestEvent
from pcx_worker.runtime import Runtime

# The key in Quart's config of the name of the app's accounts.
AUTH_COLLECTION = "PCX_AUTH_COLLECTION"

P = ParamSpec("P")
T = TypeVar("T")


def create_app(runtime: Runtime) -> AsgiApp:
    """A Quart app with the runtime's blueprints. It finds its templates in pages/templates/."""
    app: Any = _Quart(__name__, static_folder=None)
    app.jinja_options = {"keep_trailing_newline": True}
    app.config[AUTH_COLLECTION] = runtime.config and runtime.config.auth_collection
    app.register_error_handler(Exception, _pass_error_back)
    for name in runtime.blueprints:
        app.register_blueprint(resolve_name(name))
    asgi_app: AsgiApp = app
    return asgi_app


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


class _Quart(QuartTrio):
    def sync_to_async(self, func: Callable[P, T]) -> Callable[P, Awaitable[T]]:
        return partial(run_sync, func)


def _current_call() -> Call:
    scope: Any = quart.request.scope
    call: Call = scope[CALL]
    return call


async def _pass_error_back(error: Exception) -> HTTPException | str:
    """Leave a view's error to its route, which logs and answers it like any other route's."""
    if isinstance(error, HTTPException):
        return error
    _current_call().error = error
    return ""
