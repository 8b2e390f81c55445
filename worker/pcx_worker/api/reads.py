"""The routes under /api/context that read: schema, query, search and snapshot status."""

from collections.abc import Callable
from functools import partial

from pcx_worker.reads.requests import MAX_BODY_BYTES, Answer
from pcx_worker.reads.service import ReadService
from pcx_worker.records.record import Record
from pcx_worker.routing import actions
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.guards import require_superuser
from pcx_worker.routing.router import Middleware
from pcx_worker.runtime import Runtime
from pcx_worker.values.wire import encode_json

# A body past MAX_BODY_BYTES gets 400 from the service. Only one past this is not read at all.
_READ_LIMIT = 32 * MAX_BODY_BYTES


def install(runtime: Runtime) -> None:
    service = runtime.reads
    if service is None:
        return

    def add(
        method: str, path: str, handler: Callable[[RequestEvent], None], *guards: Middleware
    ) -> None:
        runtime.app.router.add(
            method,
            f"/api/context/{path}",
            handler,
            Middleware(_uncached),
            *guards,
            action=actions.QUERY,
            body_limit=_READ_LIMIT,
        )

    add("GET", "schema", lambda event: _send(event, service.schema(event.auth)))
    add("POST", "query", partial(_read, service.query))
    if service.has_search:
        add("POST", "search", partial(_read, service.search))
    if service.has_snapshot_status:
        add("GET", "snapshot", partial(_snapshot_status, service))
        add(
            "GET",
            "snapshot/metrics",
            lambda event: _send(event, service.snapshot_metrics()),
            require_superuser(),
        )


def _uncached(event: RequestEvent) -> None:
    event.response.headers["cache-control"] = "no-store"
    event.next()


def _read(action: Callable[[Record | None, bytes], Answer], event: RequestEvent) -> None:
    answer = action(event.auth, event.request.body.read())
    event.response.headers.update(answer.headers)
    event.blob(200, answer.content_type, answer.body)


def _snapshot_status(service: ReadService, event: RequestEvent) -> None:
    meta, headers = service.snapshot_status(event.auth)
    event.response.headers.update(headers)
    _send(event, meta)


def _send(event: RequestEvent, data: object) -> None:
    event.blob(200, "application/json", encode_json(data))
