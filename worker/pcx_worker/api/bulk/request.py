"""The body of a bulk request, and the rows that it gives or selects."""

from typing import Annotated, Any, Literal

import msgspec

from pcx_worker.errors import BadRequestError
from pcx_worker.reads.queries import CURSOR_HEADER
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.messages import Body
from pcx_worker.routing.payload import reserve_for_json
from pcx_worker.runtime import Runtime
from pcx_worker.values.wire import decode_json, encode_json

MAX_ROWS = 1000
Row = dict[str, Any]
_USAGE = 'Send "collection" and either "rows", a list of objects, or "sql"'
_TOO_MANY = f"One bulk call takes at most {MAX_ROWS} rows"


class BulkRequest(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    collection: str
    rows: list[Row] | None = None
    sql: str = ""
    params: list[Any] | dict[str, Any] = []
    key: str | list[str] = []
    existing: Literal["keep", "update"] = "keep"
    dry_run: bool = False
    max_differences: Annotated[int, msgspec.Meta(ge=0)] = 20
    fingerprints: bool = False

    @property
    def key_fields(self) -> list[str]:
        return list(filter(None, [self.key] if isinstance(self.key, str) else self.key))


def read_request(event: RequestEvent) -> BulkRequest:
    given = {key: value for key, value in event.payload.values.items() if value is not None}
    try:
        wanted = msgspec.convert(given, BulkRequest)
    except msgspec.ValidationError as error:
        raise BadRequestError(f"{str(error)[:200]}. {_USAGE}") from None
    if (wanted.rows is None) == (not wanted.sql) or event.payload.files:
        raise BadRequestError(_USAGE)
    if wanted.params and not wanted.sql:
        raise BadRequestError('The key "params" goes with "sql"')
    if len(wanted.rows or ()) > MAX_ROWS:
        raise BadRequestError(_TOO_MANY)
    return wanted


def rows_of(runtime: Runtime, event: RequestEvent, wanted: BulkRequest) -> tuple[list[Row], str]:
    """The request's own rows, or those of its query, which runs as any of the caller's does.

    With them comes the query's notice, which warns of rows that it may have missed.
    """
    if wanted.rows is not None:
        return wanted.rows, ""
    if runtime.reads is None:
        raise BadRequestError('This app has no SQL. Send "rows"')
    query = {"sql": wanted.sql, "params": wanted.params}
    if runtime.reads.has_snapshot_status:
        query["consistency"] = "fresh"
    rows: list[Row] = []
    cursor: str | None = ""
    # In pages, since one answer has at most `maxRows`.
    while cursor is not None:
        answer = runtime.reads.query(event.auth, encode_json(query | {"cursor": cursor}))
        reserve_for_json(Body(answer.body))
        page, cursor = decode_json(answer.body), answer.headers.get(CURSOR_HEADER)
        if len(set(page["columns"])) < len(page["columns"]):
            raise BadRequestError("Two columns of the query have the same name")
        if answer.truncated and cursor is None:
            raise BadRequestError("A row of the query is larger than an answer may be")
        rows += [dict(zip(page["columns"], row, strict=True)) for row in page["rows"]]
        if len(rows) > MAX_ROWS:
            raise BadRequestError(f"{_TOO_MANY}, and the query has more. Narrow it, or add LIMIT")
    return rows, page.get("notice", "")
