"""`/api/collections/{collection}/records` and `/api/batch`."""

from collections.abc import Mapping

from pcx_worker.api.records import batch, reading, writing
from pcx_worker.records import cascade
from pcx_worker.records.freshness import premise
from pcx_worker.routing import actions
from pcx_worker.routing.router import DEFAULT_BODY_LIMIT
from pcx_worker.runtime import Runtime

RECORDS = "/api/collections/{collection}/records"
RECORD = RECORDS + "/{id}"


def install(runtime: Runtime) -> None:
    app = runtime.app
    add = app.router.add
    app.db.observe(premise)
    app.cascade_seconds = cascade.configured_seconds()

    def write_limit(params: Mapping[str, str]) -> int:
        collection = app.collections.get(params["collection"])
        fields = collection.fields if collection else ()
        return DEFAULT_BODY_LIMIT + sum(field.body_allowance for field in fields)

    def batch_limit(_: Mapping[str, str]) -> int:
        return app.settings.batch.max_body_size or batch.DEFAULT_BODY_SIZE

    add("GET", RECORDS, reading.list_route, action=actions.read("list"))
    add("GET", RECORD, reading.view_route, action=actions.read("view"))
    add(
        "POST",
        RECORDS,
        writing.create_route,
        action=actions.write("create"),
        body_limit=write_limit,
    )
    add(
        "PATCH",
        RECORD,
        writing.update_route,
        action=actions.write("update"),
        body_limit=write_limit,
    )
    add("DELETE", RECORD, writing.delete_route, action=actions.write("delete"))
    add(
        "POST",
        "/api/batch",
        batch.batch_route,
        action=actions.RECORD_WRITES,
        body_limit=batch_limit,
    )
