"""`/api/collections/{collection}/records` and `/api/batch`."""

from collections.abc import Mapping

from pcx_worker.api.records import batch, reading, writing
from pcx_worker.api.records.recheck import recheck
from pcx_worker.routing.router import DEFAULT_BODY_LIMIT
from pcx_worker.runtime import Runtime

RECORDS = "/api/collections/{collection}/records"
RECORD = RECORDS + "/{id}"


def install(runtime: Runtime) -> None:
    app = runtime.app
    app.db.observe(recheck)

    def write_limit(params: Mapping[str, str]) -> int:
        collection = app.collections.get(params["collection"])
        fields = collection.fields if collection else ()
        return DEFAULT_BODY_LIMIT + sum(field.body_allowance for field in fields)

    def batch_limit(_: Mapping[str, str]) -> int:
        return app.settings.batch.max_body_size or batch.DEFAULT_BODY_SIZE

    app.router.add("GET", RECORDS, reading.list_route)
    app.router.add("GET", RECORD, reading.view_route)
    app.router.add("POST", RECORDS, writing.create_route, body_limit=write_limit)
    app.router.add("PATCH", RECORD, writing.update_route, body_limit=write_limit)
    app.router.add("DELETE", RECORD, writing.delete_route)
    app.router.add("POST", "/api/batch", batch.batch_route, body_limit=batch_limit)
