"""The superuser's `/api/collections` routes."""

from collections.abc import Iterator
from contextlib import contextmanager

from pcx_worker.access.unsupported import refuse_unsupported
from pcx_worker.app import App
from pcx_worker.errors import ApiError, BadRequestError, FieldError, OperationError, ValidationError
from pcx_worker.records import writes
from pcx_worker.records.cascade import Cascade, Truncation
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields.base import blank
from pcx_worker.records.query.listing import list_collections
from pcx_worker.records.query.paging import Page
from pcx_worker.records.schema import changes, limits, views
from pcx_worker.routing import actions
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.guards import require_superuser
from pcx_worker.routing.hooks import (
    CollectionsImportRequestEvent,
    CollectionsListRequestEvent,
    SchemaRequestEvent,
)
from pcx_worker.runtime import Runtime

MAX_DRY_RUN_QUERY = 5000
IDS_AT_ONCE = 1000
_UNLOADABLE = "An error occurred while loading the submitted data."
_INVALID = "An error occurred while validating the submitted data."
_UNREADABLE = "Failed to load the submitted data due to invalid formatting."


def install(runtime: Runtime) -> None:
    for method, path, handler in (
        ("GET", "", _list),
        ("POST", "", _create),
        ("PUT", "/import", _import),
        ("GET", "/meta/scaffolds", _scaffolds),
        ("POST", "/meta/dry-run-view", _dry_run_view),
        ("GET", "/{collection}", _view),
        ("PATCH", "/{collection}", _update),
        ("DELETE", "/{collection}", _delete),
        ("DELETE", "/{collection}/truncate", _truncate),
    ):
        action = actions.ADMIN_READ if method == "GET" else actions.ADMIN_WRITE
        pattern = f"/api/collections{path}"
        runtime.app.router.add(method, pattern, handler, require_superuser(), action=action)


def _named(event: RequestEvent) -> Collection:
    return event.app.find_collection(event.request.params["collection"])


def _list(event: RequestEvent) -> None:
    app, rows = event.app, list_collections(event.app, event.info)
    found = [each.copy() for row in rows.items if (each := app.collections.get(row["id"]))]
    page = Page(found, rows.page, rows.per_page, rows.total_items)

    def answer(_: RequestEvent) -> None:
        exported = [each.export() for each in page.items]
        event.json(200, Page(exported, page.page, page.per_page, page.total_items))

    app.on.collections_list_request.trigger(CollectionsListRequestEvent(event, page), answer)


def _view(event: RequestEvent) -> None:
    event.app.on.collection_view_request.trigger(SchemaRequestEvent(event, _named(event)), _show)


def _show(event: SchemaRequestEvent) -> None:
    event.json(200, event.collection.export())


def _scaffolds(event: RequestEvent) -> None:
    kinds = ("base", "auth", "view")
    event.json(200, {kind: Collection(type=kind).export() | {"id": ""} for kind in kinds})


def _dry_run_view(event: RequestEvent) -> None:
    query = event.payload.values.get("query") or ""
    if not isinstance(query, str):
        raise BadRequestError(_UNLOADABLE)
    if problem := limits.required(query) or limits.length(query, 0, MAX_DRY_RUN_QUERY):
        raise BadRequestError(_INVALID, {"query": problem})
    try:
        fields = views.view_fields(event.app, query)
        view = Collection("temp_view", fields, type="view", view_query=query)
        records = views.sample(event.app, view)
    except ValueError as error:
        raise BadRequestError(f"Invalid view query. Raw error: \n{error}") from error
    event.json(200, {"fields": [field.export() for field in fields], "sample": records})


def _create(event: RequestEvent) -> None:
    try:
        collection = Collection.from_json(event.payload.values)
    except ValueError as error:
        raise BadRequestError(_UNREADABLE) from error
    event.app.on.collection_create_request.trigger(SchemaRequestEvent(event, collection), _save)


def _update(event: RequestEvent) -> None:
    values = event.payload.values
    # Read inside the transaction, so that two changes to one collection both count.
    with event.app.transaction():
        collection = _named(event)
        try:
            collection.update(values)
        except ValueError as error:
            raise BadRequestError(_UNREADABLE) from error
        event.app.on.collection_update_request.trigger(SchemaRequestEvent(event, collection), _save)


def _save(event: SchemaRequestEvent) -> None:
    action = "create" if event.collection.is_new else "update"
    with _saving(event.app, f"Failed to {action} collection."):
        changes.save_collection(event.app, event.collection)
    _show(event)


def _delete(event: RequestEvent) -> None:
    event.app.on.collection_delete_request.trigger(SchemaRequestEvent(event, _named(event)), _drop)


def _drop(event: SchemaRequestEvent) -> None:
    try:
        event.app.delete(event.collection)
    except (OperationError, ApiError) as error:
        users = ", ".join(changes.referring_names(event.app, event.collection))
        reason = f" probably due to existing reference in {users}" if users else ""
        raise BadRequestError(f"Failed to delete collection{reason}") from error
    event.no_content()


def _truncate(event: RequestEvent) -> None:
    collection = _named(event)
    if collection.is_view:
        raise BadRequestError(
            "View collections cannot be truncated since they don't store their own records."
        )
    try:
        delete_all_records(event.app, collection)
    except OperationError as error:
        raise BadRequestError(
            "Failed to truncate collection "
            "(most likely due to required cascade delete record references)."
        ) from error
    event.no_content()


def delete_all_records(app: App, collection: Collection) -> None:
    """Delete every record, within the time and the memory that one cascade may take."""
    with app.db.transaction() as transaction:
        truncation = Truncation(transaction.connection, app.cascade_seconds)
        transaction.state[Cascade] = truncation
        is_hooked = writes.has_hooks(app, collection, "delete")
        for record_id in _ids(app, collection):
            truncation.check_time()
            # A cascade may have deleted it since.
            if record := app.get_record(collection, record_id):
                writes.reserve_row(record, until_commit=is_hooked)
                app.delete(record)


def _ids(app: App, collection: Collection) -> Iterator[str]:
    """The ids of the present records, read a page at a time. Hooks may add others meanwhile."""
    table = collection.shape.table
    [bounds] = app.sql(f"SELECT min(_rowid_) AS first, max(_rowid_) AS last FROM {table}")
    select = (
        f"SELECT _rowid_ AS position, id FROM {table} WHERE _rowid_ BETWEEN :first AND :last "
        f"ORDER BY _rowid_ LIMIT {IDS_AT_ONCE}"
    )
    while page := app.sql(select, bounds):
        yield from (row["id"] for row in page)
        bounds["first"] = page[-1]["position"] + 1


def _import(event: RequestEvent) -> None:
    values = event.payload.values
    definitions = values.get("collections") or []
    if not isinstance(definitions, list) or not all(isinstance(each, dict) for each in definitions):
        raise BadRequestError(_UNLOADABLE)
    if not definitions:
        raise BadRequestError(_INVALID, {"collections": blank()})
    importing = CollectionsImportRequestEvent(
        event, definitions, delete_missing=values.get("deleteMissing") is True
    )
    event.app.on.collections_import_request.trigger(importing, _apply_import)


def _apply_import(event: CollectionsImportRequestEvent) -> None:
    with _saving(event.app, "Failed to import collections."):
        try:
            event.app.import_collections(event.definitions, delete_missing=event.delete_missing)
        except ValidationError:
            raise
        except (OperationError, ApiError) as error:
            failure = FieldError(
                "validation_collections_import_failure",
                f"Failed to import the collections configuration. Raw error:\n{error}",
            )
            raise ValidationError({"collections": failure}) from error
    event.no_content()


@contextmanager
def _saving(app: App, failure: str) -> Iterator[None]:
    """Run a change of schema in a transaction, and refuse one that would stop the next start."""
    try:
        with app.transaction():
            yield
            refuse_unsupported(app.collections.all())
    except ValidationError as error:
        raise BadRequestError(failure, error) from error
    except (OperationError, ApiError) as error:
        raise BadRequestError(f"{failure} Raw error: \n{error}") from error
