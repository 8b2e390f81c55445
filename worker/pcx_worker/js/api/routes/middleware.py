"""`$apis`: ready-made middleware and handlers, and helpers for responses."""

import gzip
import posixpath
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pcx_worker.auth.responses import respond_with_token
from pcx_worker.errors import (
    ApiError,
    BadRequestError,
    ForbiddenError,
    NotFoundError,
    OperationError,
    UnauthorizedError,
)
from pcx_worker.js.api.files import INDEX, serve_file
from pcx_worker.js.api.routes.request import ResponseView
from pcx_worker.js.engine.errors import UnsupportedError
from pcx_worker.js.engine.host import Host
from pcx_worker.js.engine.vm import Handler
from pcx_worker.js.stdlib.data import plain
from pcx_worker.js.stdlib.system import Folder
from pcx_worker.records.query.present import enrich
from pcx_worker.records.record import Record
from pcx_worker.routing import guards
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.messages import FileBody

BODY_LIMIT_PRIORITY = -990
MAX_COMPRESSED_FILE = 8 * 1024 * 1024


@dataclass(eq=False)
class Link(Host):
    """A route's handler or middleware, either built in or written in a script."""

    _action: Callable[[RequestEvent], object] | Handler
    priority: int = 0
    id: str = ""
    _body_limit: int | None = None

    def func(self, event: RequestEvent) -> None:
        if isinstance(self._action, Handler):
            raise UnsupportedError("calling a Middleware's func")
        self._action(event)

    def js_parts(self) -> tuple[Callable[[RequestEvent], object] | Handler, int | None]:
        return self._action, self._body_limit


class _RouteFunction(Link):
    """A built-in handler, which a script's own handler can also call."""

    js_kind = "function"


class Apis(Host):
    js_label = "$apis"

    def require_auth(self, *collections: str) -> Link:
        return Link(guards.require_auth(*collections).handler, id="pbRequireAuth")

    def require_superuser_auth(self) -> Link:
        return Link(guards.require_superuser().handler, id="pbRequireSuperuserAuth")

    def require_guest_only(self) -> Link:
        def check(event: RequestEvent) -> None:
            if event.auth:
                raise BadRequestError("The request can be accessed only by guests.")
            event.next()

        return Link(check, id="pbRequireGuestOnly")

    def require_superuser_or_owner_auth(self, parameter: str) -> Link:
        def check(event: RequestEvent) -> None:
            if event.auth is None:
                raise UnauthorizedError(
                    "The request requires superuser or record authorization token."
                )
            owner = event.request.params.get(parameter or "id")
            if not event.has_superuser_auth and event.auth.id != owner:
                raise ForbiddenError
            event.next()

        return Link(check, id="pbRequireSuperuserOrOwnerAuth")

    def skip_success_activity_log(self) -> Link:
        """Returns middleware that does nothing, since the worker logs no successful request."""
        return Link(RequestEvent.next, id="pbSkipSuccessActivityLog")

    def body_limit(self, most: int) -> Link:
        def check(event: RequestEvent) -> None:
            if 0 < most < event.request.body.size:
                cause = f"more than {most} bytes (the route's body limit)"
                raise ApiError(413, f"Request entity too large: {cause}")
            event.next()

        return Link(check, BODY_LIMIT_PRIORITY, "pbBodyLimit", most)

    def gzip(self) -> Link:
        return Link(_compress, id="pbGzip")

    def static(self, folder: Folder | str, index_fallback: bool) -> Link:
        root = folder if isinstance(folder, Folder) else Folder(folder)
        return _RouteFunction(lambda event: _serve_folder(event, root, index_fallback))

    def enrich_record(self, event: RequestEvent, record: Record, *expand: str) -> None:
        self.enrich_records(event, [record], *expand)

    def enrich_records(self, event: RequestEvent, records: list[Record], *expand: str) -> None:
        if records:
            enrich(event.app, records, event.info, expand=expand)

    def record_auth_response(
        self, event: RequestEvent, record: Record, method: str, meta: Any
    ) -> None:
        respond_with_token(event, record, method, plain(meta))


def _compress(event: RequestEvent) -> None:
    response = event.response
    ResponseView(event).header().add("vary", "Accept-Encoding")
    event.next()
    wanted = "gzip" in event.request.headers.get("accept-encoding", "")
    if not wanted or response.status == 206 or "content-encoding" in response.headers:
        return
    if isinstance(body := response.body, FileBody) and body.length <= MAX_COMPRESSED_FILE:
        with body.file:
            response.body = body.file.read()
    if response.body and isinstance(response.body, bytes):
        response.body = gzip.compress(response.body, 6)
        response.headers["content-encoding"] = "gzip"


def _serve_folder(event: RequestEvent, folder: Folder, index_fallback: bool) -> None:
    url = event.request.path
    name = posixpath.normpath("/" + event.request.params.get("path", "").lstrip("/"))[1:] or "."
    try:
        is_folder = folder.stat(name).is_dir()
    except (OSError, OperationError, ValueError):
        is_folder = None
    # A page's relative links depend on whether its address ends with a slash.
    proper = url
    if is_folder:
        proper = url.rstrip("/") + "/"
    elif is_folder is not None:
        proper = url.rstrip("/") if url.endswith("/") else url.removesuffix(INDEX)
    if proper and proper != url:
        event.redirect(301, "/" + proper.lstrip("/\\"))
        return
    try:
        serve_file(event, folder, name)
    except NotFoundError:
        if not index_fallback:
            raise
        serve_file(event, folder, INDEX)
