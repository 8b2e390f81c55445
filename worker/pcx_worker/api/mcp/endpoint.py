"""The /mcp route: who may call it, and how its messages are read and answered."""

import re
from contextlib import nullcontext
from typing import Any

from pcx_worker.access.scopes import ScopeError
from pcx_worker.api.guards.cors import CorsPolicy
from pcx_worker.api.mcp import protocol
from pcx_worker.api.mcp.api import Api
from pcx_worker.api.mcp.methods import TOOLS, Methods
from pcx_worker.api.mcp.protocol import RpcError
from pcx_worker.api.oauth.protocol import challenge
from pcx_worker.config.model import ContextConfig
from pcx_worker.errors import ApiError, ForbiddenError, UnauthorizedError
from pcx_worker.routing.actions import Action, Pool
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.guards import require_auth
from pcx_worker.routing.messages import Request
from pcx_worker.routing.payload import reserve_for_json
from pcx_worker.routing.router import ANY_METHOD, Middleware
from pcx_worker.runtime import Runtime
from pcx_worker.settings import environment
from pcx_worker.store.errors import ReadOnlyError
from pcx_worker.values.wire import encode_json

PATH = "/mcp"
MAX_BODY_BYTES = 4 << 20
_PATTERNS = (PATH, PATH + "/{$}")
# Outside the token loader, to see its refusals too.
_GUARD_PRIORITY = -1025
_LOOPBACK_ORIGIN = re.compile(r"https?://((localhost|127(\.\d+){3}|\[::1\])(:\d+)?)")
_DEFAULT_PORT = re.compile(r"^(https://.*):443$|^(http://.*):80$")


def install(runtime: Runtime) -> None:
    if runtime.config is None:
        return
    endpoint = _Endpoint(runtime, runtime.config)
    # Not on the route: the server's own refusals pass only the middleware of every route.
    runtime.app.router.use(Middleware(endpoint.guard, _GUARD_PRIORITY))
    for pattern in _PATTERNS:
        runtime.app.router.add(
            ANY_METHOD,
            pattern,
            endpoint.answer,
            require_auth(runtime.config.auth_collection),
            action=_action_of,
            body_limit=MAX_BODY_BYTES,
        )


def _action_of(request: Request) -> Action:
    """A tool call takes the thread pool of the route that it stands for."""
    names = protocol.tools_called(request.body.read())
    pools = {TOOLS[name].action.pool for name in names if name in TOOLS}
    pool: Pool = "write" if "write" in pools else "sql" if "sql" in pools else "read"
    return Action("open", pool)


class _Endpoint:
    def __init__(self, runtime: Runtime, config: ContextConfig) -> None:
        self._runtime = runtime
        self._methods = Methods(runtime, config)
        self._cors = CorsPolicy(runtime.options.origins)

    def guard(self, event: RequestEvent) -> None:
        if event.exchange.pattern not in _PATTERNS:
            event.next()
            return
        event.response.headers["cache-control"] = "no-store"
        self._check_origin(event.request)
        try:
            event.next()
        except UnauthorizedError:
            event.response.headers["www-authenticate"] = challenge(event.request)
            raise
        except ScopeError as error:
            refusal = error.headers["www-authenticate"]
            error.headers = {"www-authenticate": challenge(event.request, refusal)}
            raise
        except ReadOnlyError:
            if event.app.db.gate.turned_away or not event.auth:
                raise  # The server will make this request again when the lock lifts.
            # A write waited out the lock. Tell the model, as for any other failed write.
            self._reply(event, locked_out=True)

    def answer(self, event: RequestEvent) -> None:
        if event.request.method != "POST":
            raise ApiError(405, "Send MCP messages by POST", headers={"allow": "POST"})
        # As for the write routes: no hook of a write starts while the gate is closed. And since
        # the gate is passed once, a request that waits there has run none of its messages.
        writes = event.exchange.action.pool == "write"
        with event.app.db.gate.passing() if writes else nullcontext():
            self._reply(event)

    def _check_origin(self, request: Request) -> None:
        """Refuses a page of another origin, as the protocol asks. `--origins *` allows none."""
        origin = request.headers.get("origin")
        if origin is None or _is_own_origin(origin, request):
            return
        if self._cors.allowed(origin) in ("", "*"):
            raise ForbiddenError(
                "This origin may not call /mcp; make it the app's public_url, or name it in origins"
            )

    def _reply(self, event: RequestEvent, *, locked_out: bool = False) -> None:
        try:
            reserve_for_json(event.request.body)
            body = protocol.parse_body(event.request.body.read(), event.request.headers)
        except RpcError as error:
            event.blob(error.status, "application/json", encode_json(error.reply(None)))
            return
        if isinstance(body, list):
            replies = [self._reply_to(event, each, locked_out)[1] for each in body]
            _send(event, 200, list(filter(None, replies)))
        else:
            _send(event, *self._reply_to(event, body, locked_out))

    def _reply_to(
        self, event: RequestEvent, given: object, locked_out: bool
    ) -> tuple[int, dict[str, Any] | None]:
        """The HTTP status and the reply for one message. A notification gets no reply."""
        try:
            message = protocol.read_message(given)
            if message.id is None:
                return 202, None
            stateless = protocol.check_revision(message, event.request.headers)
            tool = TOOLS.get(str(message.params.get("name")))
            refused = locked_out and tool is not None and tool.action.kind != "read"
            api = Api(self._runtime, event, locked_out=refused)
            result = self._methods.result_of(api, message, stateless=stateless)
        except RpcError as error:
            return error.status, error.reply(given)
        return 200, {"jsonrpc": "2.0", "id": message.id, "result": result}


def _send(event: RequestEvent, status: int, reply: object) -> None:
    if reply:
        event.blob(status, "application/json", encode_json(reply))
    else:
        event.no_content(202)


def _is_own_origin(origin: str, request: Request) -> bool:
    """`Host` proves nothing: a page whose name was pointed at this server sends its own."""
    if public_url := environment.current().base_url:
        own = "/".join(public_url.lower().split("/")[:3])
        return origin == _DEFAULT_PORT.sub(r"\1\2", own)
    loopback = _LOOPBACK_ORIGIN.fullmatch(origin)
    return loopback is not None and loopback[1] == request.headers.get("host")
