"""Listing and viewing records."""

from pcx_worker.api.records.strictness import is_strict
from pcx_worker.errors import ForbiddenError, NotFoundError
from pcx_worker.records.collection import Collection
from pcx_worker.records.filters.syntax import FilterError
from pcx_worker.records.query.access import find_visible, view_rule
from pcx_worker.records.query.listing import list_records
from pcx_worker.records.query.present import enrich
from pcx_worker.records.record import Record
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.hooks import RecordRequestEvent, RecordsListRequestEvent


def collection_of(event: RequestEvent, missing: str = "Missing collection context.") -> Collection:
    collection = event.app.collections.get(event.request.params["collection"])
    if collection is None:
        raise NotFoundError(missing)
    return collection


def require_rule(event: RequestEvent, rule: str | None) -> None:
    if rule is None and not event.has_superuser_auth:
        raise ForbiddenError("Only superusers can perform this action.")


def allowed_record(event: RequestEvent, collection: Collection, rule: str | None) -> Record:
    """The requested record. One that the rule withholds looks like one that does not exist."""
    require_rule(event, rule)
    try:
        record = find_visible(event.app, collection, event.request.params["id"], rule, event.info)
    except FilterError as error:
        raise NotFoundError from error
    if record is None:
        raise NotFoundError
    return record


def list_route(request: RequestEvent) -> None:
    app, collection = request.app, collection_of(request)
    page = list_records(app, collection, request.info)

    def answer(event: RecordsListRequestEvent) -> None:
        enrich(app, event.page.items, event.info, strict=is_strict(request.request))
        event.json(200, event.page)

    app.on.records_list_request.trigger(RecordsListRequestEvent(request, collection, page), answer)


def view_route(request: RequestEvent) -> None:
    app, collection = request.app, collection_of(request)
    record = allowed_record(request, collection, view_rule(app, collection, request.info))

    def answer(event: RecordRequestEvent) -> None:
        enrich(app, [event.record], event.info, strict=is_strict(request.request))
        event.json(200, event.record)

    app.on.record_view_request.trigger(RecordRequestEvent(request, record), answer)
