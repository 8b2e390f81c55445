"""The event that route handlers, middleware and request hooks receive."""

import ipaddress
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pcx_worker.access.caller import Caller, caller_for
from pcx_worker.events import Event
from pcx_worker.log import log
from pcx_worker.records.query.picking import pick_fields
from pcx_worker.records.record import Record
from pcx_worker.records.request_info import RequestInfo
from pcx_worker.routing.actions import UNDECLARED, Action
from pcx_worker.routing.messages import FileBody, Request, Response, StreamBody
from pcx_worker.routing.payload import Payload, read_payload
from pcx_worker.values.wire import encode_json

if TYPE_CHECKING:
    from pcx_worker.app import App

_WITH_PORT = re.compile(r"\A(?:([0-9.]+)|\[([^]]+)\]):[0-9]+\Z")


def real_ip(app: "App", request: Request) -> str:
    proxy = app.settings.trusted_proxy
    for header in proxy.headers:
        hops = request.headers.get(header.lower(), "").split(",")
        # Whatever comes before the proxy's own entry comes from the client, and may be forged.
        for hop in hops if proxy.use_leftmost_ip else hops[-1:]:
            try:
                return str(ipaddress.ip_address(_WITH_PORT.sub(r"\1\2", hop.strip())))
            except ValueError:
                continue
    return request.remote_ip


@dataclass(slots=True)
class Exchange:
    """What all the events of one request share."""

    app: "App"
    request: Request
    pattern: str = ""
    response: Response = field(default_factory=Response)
    caller: Caller | None = None
    context: str = "default"
    """The value of `@request.context` in rules."""
    store: dict[str, Any] = field(default_factory=dict)
    payload: Payload | None = None
    info: RequestInfo | None = None
    on_complete: list[Callable[[], object]] = field(default_factory=list)
    """Run when the response is final, whatever the outcome."""
    action: Action = UNDECLARED

    @property
    def auth(self) -> Record | None:
        return self.caller.account if self.caller else None


class RequestEvent(Event):
    """One request, with its caller and the methods that answer it."""

    def __init__(self, exchange: Exchange) -> None:
        self.exchange = exchange
        self.app = exchange.app
        self.request = exchange.request
        self.response = exchange.response
        self.store = exchange.store
        """Values that middleware, hooks and the handler pass to one another."""

    @property
    def auth(self) -> Record | None:
        """The account behind the request's token."""
        return self.exchange.auth

    @auth.setter
    def auth(self, record: Record | None) -> None:
        self.exchange.caller = caller_for(record, self.exchange.caller)

    @property
    def has_superuser_auth(self) -> bool:
        return self.auth is not None and self.auth.is_superuser

    @property
    def payload(self) -> Payload:
        """The body as it was sent: JSON or form values, and uploaded files."""
        if self.exchange.payload is None:
            self.exchange.payload = read_payload(self.request, self.app.data_dir)
        return self.exchange.payload

    @property
    def info(self) -> RequestInfo:
        """What rules see as `@request`. On a record route its body holds coerced values."""
        exchange, request = self.exchange, self.request
        if exchange.info is None:
            exchange.info = RequestInfo(
                body=dict(self.payload.values),
                query=request.query,
                headers={name.replace("-", "_"): text for name, text in request.headers.items()},
                method=request.method,
            )
        exchange.info.auth = exchange.auth
        exchange.info.context = exchange.context
        return exchange.info

    @property
    def real_ip(self) -> str:
        """The client's address, from the trusted proxy header if the settings name one."""
        return real_ip(self.app, self.request)

    def json(self, status: int, data: object) -> None:
        """Answer with JSON, cut down by the request's `fields` parameter."""
        if 200 <= status < 300 and (fields := self.request.query.get("fields")):
            data = pick_fields(data, fields)
        self.blob(status, "application/json", encode_json(data))

    def text(self, status: int, text: str) -> None:
        self.blob(status, "text/plain; charset=utf-8", text.encode())

    def html(self, status: int, markup: str) -> None:
        self.blob(status, "text/html; charset=utf-8", markup.encode())

    def no_content(self, status: int = 204) -> None:
        self.blob(status, "", b"")

    def deliver(self) -> None:
        """Send the answer now, and go on.

        An answer that a rollback could still withdraw is held back.
        """
        response, db = self.response, self.app.db
        is_final = response.written and not (
            response.delivered or db.current or db.gate.turned_away
        )
        if is_final and isinstance(response.body, bytes) and self.request.deliver:
            response.delivered = True
            self.request.deliver(response)

    def redirect(self, status: int, url: str) -> None:
        if not self.response.written:
            self.response.headers["location"] = url
        self.no_content(status)

    def blob(self, status: int, content_type: str, body: bytes | FileBody | StreamBody) -> None:
        """Answer with bytes.

        The first answer stands: a later one is logged and dropped. An answer given inside a
        transaction is withdrawn if that rolls back, and another may then take its place.
        """
        response = self.response
        if response.written:
            if isinstance(body, FileBody):
                body.file.close()
            where = {"method": self.request.method, "route": self.exchange.pattern}
            log.warning("second answer dropped", sent=response.status, dropped=status, **where)
            return
        response.status, response.body, response.written = status, body, True
        if content_type:
            response.headers.setdefault("content-type", content_type)
        if transaction := self.app.db.current:
            transaction.after_rollback(lambda _: setattr(response, "written", False))
