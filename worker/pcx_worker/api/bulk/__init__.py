"""`POST /api/context/bulk`: many creates and updates in one collection, as one change."""

from functools import partial
from typing import Any

from pcx_worker.access.scopes import require_write_scope
from pcx_worker.api.bulk.request import read_request, rows_of
from pcx_worker.api.bulk.writer import BulkWriter
from pcx_worker.api.history.visibility import Visibility
from pcx_worker.api.records.writing import all_or_nothing
from pcx_worker.errors import BadRequestError, NotFoundError, ShapedError
from pcx_worker.history.change import current_change
from pcx_worker.routing import actions
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.guards import require_auth
from pcx_worker.runtime import Runtime


def install(runtime: Runtime) -> None:
    route = partial(_bulk_route, runtime)
    runtime.app.router.add(
        "POST", "/api/context/bulk", route, require_auth(), action=actions.RECORD_WRITES
    )


def _bulk_route(runtime: Runtime, event: RequestEvent) -> None:
    wanted, change = read_request(event), current_change()
    assert event.auth and change
    collection = event.app.collections.get(wanted.collection)
    if collection is None:
        raise NotFoundError(f"There is no collection {wanted.collection[:100]}")
    require_write_scope(event.exchange.caller, collection)
    if collection.is_view:
        raise BadRequestError(f"{collection.name} is a view, which cannot be written")
    rows, notice = rows_of(runtime, event, wanted)
    with all_or_nothing(event.app, dry_run=wanted.dry_run):
        writer = BulkWriter(event, collection, Visibility(runtime, event.auth), wanted, rows)
        writer.write()
        extras: dict[str, Any] = {"notice": notice} if notice else {}
        if wanted.fingerprints:
            extras["fingerprints"] = writer.fingerprints
        if writer.errors:
            raise _refusal(writer.errors, extras)
    event.json(200, writer.summary() | {"change": "" if wanted.dry_run else change.id} | extras)


def _refusal(errors: list[dict[str, Any]], extras: dict[str, Any]) -> ShapedError:
    first = errors[0]
    place = ", ".join(filter(None, (f"Row {first['row']}", first["field"])))
    message = f"Nothing was written. {place}: {first['message']}"
    if len(errors) > 1:
        message += f" `errors` lists this and {len(errors) - 1} more."
    return ShapedError(400, {"status": 400, "message": message, "errors": errors} | extras)
