"""The /mcp route: who may call it, and the methods that it answers."""

from collections.abc import Callable
from typing import Any

from pcx_worker import __version__
from pcx_worker.api.guards.cors import CorsPolicy
from pcx_worker.api.mcp import calls, protocol, tools
from pcx_worker.api.mcp.instructions import instructions
from pcx_worker.api.mcp.protocol import Message, RpcError
from pcx_worker.config.model import ContextConfig
from pcx_worker.errors import ApiError, ForbiddenError, UnauthorizedError
from pcx_worker.pages.info import app_name
from pcx_worker.routing.actions import Action
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.guards import require_auth
from pcx_worker.routing.messages import Request
from pcx_worker.routing.router import ANY_METHOD, Middleware
from pcx_worker.runtime import Runtime
from pcx_worker.store.errors import ReadOnlyError
from pcx_worker.values.wire import encode_json

PATH = "/mcp"
MAX_BODY_BYTES = 4 << 20
# Outside the token loader, to see its refusals too.
_GUARD_PRIORITY = -1025
_CACHING = {"ttlMs": 60_000, "cacheScope": "private"}


def install(runtime: Runtime) -> None:
    if runtime.config is None:
        return
    endpoint = _Endpoint(runtime, runtime.config)
    # Not on the route: the server's own refusals pass only the middleware of every route.
    runtime.app.router.use(Middleware(endpoint.guard, _GUARD_PRIORITY))
    runtime.app.router.add(
        ANY_METHOD,
        PATH,
        endpoint.answer,
        require_auth(runtime.config.auth_collection),
        action=endpoint.action_of,
        body_limit=MAX_BODY_BYTES,
    )


class _Endpoint:
    def __init__(self, runtime: Runtime, config: ContextConfig) -> None:
        self._app = runtime.app
        self._config = config
        self._cors = CorsPolicy(runtime.options.origins)

    def action_of(self, request: Request) -> Action:
        """The action of a request.

        A tool call takes the thread pool of the route that it stands for.
        """
        tool = tools.ALL.get(protocol.tool_called(request.body.read()))
        return Action("open", tool.action.pool if tool else "read")

    def guard(self, event: RequestEvent) -> None:
        if event.exchange.pattern != PATH:
            event.next()
            return
        event.response.headers["cache-control"] = "no-store"
        self._check_origin(event)
        try:
            event.next()
        except UnauthorizedError:
            event.response.headers["www-authenticate"] = "Bearer"
            raise
        except ReadOnlyError:
            if event.app.db.gate.turned_away:
                raise  # The server will make this request again when the lock lifts.
            # A write waited out the lock. Tell the model, as for any other failed write.
            self._reply(event, self._locked_out)

    def answer(self, event: RequestEvent) -> None:
        if event.request.method != "POST":
            raise ApiError(405, "Send MCP messages by POST", headers={"allow": "POST"})
        self._reply(event, self._result_of)

    def _check_origin(self, event: RequestEvent) -> None:
        """Refuse a page of another origin, as the protocol asks.

        `--origins *` does not allow one.
        """
        headers = event.request.headers
        origin = headers.get("origin")
        if origin is None or origin.partition("://")[2] == headers.get("host"):
            return
        if self._cors.allowed(origin) in ("", "*"):
            raise ForbiddenError("This origin may not call /mcp; name it in the app's origins")

    def _reply(
        self,
        event: RequestEvent,
        result_of: Callable[[RequestEvent, Message, bool], dict[str, Any]],
    ) -> None:
        status, reply = 200, dict[str, Any](jsonrpc="2.0", id=None)
        try:
            message = protocol.parse_message(event.request.body.read())
            if message.id is None:
                event.no_content(202)
                return
            reply["id"] = message.id
            stateless = protocol.check_revision(message, event.request.headers)
            reply["result"] = result_of(event, message, stateless)
            if stateless:
                meta = {protocol.SERVER_INFO_KEY: self._server_info()}
                reply["result"] |= {"resultType": "complete", "_meta": meta}
        except RpcError as error:
            status, reply["error"] = error.status, error.body
        event.blob(status, "application/json", encode_json(reply))

    def _result_of(self, event: RequestEvent, message: Message, stateless: bool) -> dict[str, Any]:
        match message.method, stateless:
            case "tools/call", _:
                tool = self._tool_named(message.params.get("name"))
                return calls.call_tool(event, tool, message.params.get("arguments"))
            case "tools/list", _:
                listing = {"tools": [tools.describe(tool) for tool in self._tools().values()]}
                return {**listing, **_CACHING} if stateless else listing
            case "server/discover", True:
                return {**self._offer(event), **_CACHING, "supportedVersions": protocol.REVISIONS}
            case "initialize", False:
                asked, known = message.params.get("protocolVersion"), protocol.HANDSHAKE_REVISIONS
                revision = asked if asked in known else known[0]
                agreed = {"protocolVersion": revision, "serverInfo": self._server_info()}
                return self._offer(event) | agreed
            case "ping", False:
                return {}
        # To a client of the older revisions, 404 would mean that its session has ended.
        problem = f"Unknown method {message.method[:100]}"
        raise RpcError(protocol.METHOD_NOT_FOUND, problem, status=404 if stateless else 200)

    def _offer(self, event: RequestEvent) -> dict[str, Any]:
        assert event.auth  # the route demands an account
        text = instructions(self._config, event.auth.id)
        return {"capabilities": {"tools": {}}, "instructions": text}

    def _locked_out(self, event: RequestEvent, message: Message, _: bool) -> dict[str, Any]:
        tool = self._tool_named(message.params.get("name"))
        return calls.call_tool(event, tool, message.params.get("arguments"), locked_out=True)

    def _tools(self) -> dict[str, type[tools.Tool]]:
        has_search = self._config.search is not None
        return tools.available(search=has_search, batch=self._app.settings.batch.enabled)

    def _tool_named(self, name: object) -> type[tools.Tool]:
        known = self._tools()
        if not isinstance(name, str) or name not in known:
            problem = f"Unknown tool; the tools are {', '.join(known)}"
            raise RpcError(protocol.INVALID_PARAMS, problem, status=200)
        return known[name]

    def _server_info(self) -> dict[str, str]:
        return {"name": "pcx", "title": app_name(self._app), "version": __version__}
