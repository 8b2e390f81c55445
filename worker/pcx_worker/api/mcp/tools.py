"""The tools. Each is a set of arguments and the API request that they stand for.

A tool's docstring is the description that a model reads.
"""

import inspect
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, NamedTuple
from urllib.parse import quote, urlencode

import msgspec
from msgspec import Meta

from pcx_worker.routing import actions
from pcx_worker.routing.actions import Action

CollectionName = Annotated[str, Meta(min_length=1, description="A table name from `schema`.")]
RecordId = Annotated[str, Meta(min_length=1, description="The record's id.")]
Fields = Annotated[dict[str, Any], Meta(description="Values by field name.")]


class ApiRequest(NamedTuple):
    """The API request that a tool call stands for."""

    method: str
    path: str
    body: object = None
    query: str = ""


class Tool(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, rename="camel"):
    """The base of every tool. A subclass's fields are its arguments."""

    name: ClassVar[str]
    action: ClassVar[Action] = actions.QUERY
    destructive: ClassVar[bool] = False
    hints: ClassVar[dict[int, str]] = {}
    """What to try next, by the status of a failure."""

    @classmethod
    def usage(cls) -> str:
        return f"{cls.name} takes {', '.join(cls.__struct_encode_fields__) or 'no arguments'}."

    def request(self) -> ApiRequest:
        raise NotImplementedError


class Schema(Tool):
    """List the tables and columns that you can query, with their types, descriptions, relations
    and allowed values, and the limits on a query. Call this first."""

    name = "schema"

    def request(self) -> ApiRequest:
        return ApiRequest("GET", "/api/context/schema")


class Query(Tool):
    """Run one read-only SQLite statement. Joins, aggregates, CTEs, window and JSON functions work.
    You see only the rows that your account may see. Quote text with single quotes, or bind it.
    If `truncated` is true the rows are incomplete: never count or sum them, aggregate in SQL."""

    name = "query"
    hints: ClassVar = {
        400: "Correct the statement; `schema` lists the tables and columns.",
        408: "Narrow the statement, or filter on an indexed column.",
    }

    sql: str
    params: Annotated[
        list[str | int | float | bool | None] | dict[str, Any] | None,
        Meta(description="An array for ? placeholders, or an object for :name ones."),
    ] = None

    def request(self) -> ApiRequest:
        return ApiRequest("POST", "/api/context/query", self)


class Search(Tool):
    """Find records that hold all the given words. Returns ids, scores and excerpts, best first;
    read the records themselves with `query`."""

    name = "search"
    hints: ClassVar = {
        400: "Use an index that `schema` lists and 1 to 16 words. A scoped index needs `scope`.",
        409: "The content changed between pages. Search again from offset 0.",
    }

    index: Annotated[str, Meta(description="One of `search.indexes` in `schema`.")]
    query: Annotated[str, Meta(description="Plain words, with no operators.")]
    scope: Annotated[str, Meta(description="For a scoped index: the id to search within.")] = ""
    limit: int = 0
    offset: int = 0
    expected_generation: Annotated[
        str, Meta(description="With an offset: the first page's `generation`.")
    ] = ""

    def request(self) -> ApiRequest:
        return ApiRequest("POST", "/api/context/search", self)


class GetRecord(Tool):
    """Read one record by id, as the record API gives it."""

    name = "get_record"
    action = actions.READ
    hints: ClassVar = {
        403: "This app is read through SQL: use `query`.",
        404: "Check the collection and id with `query`. A key or a name is not an id.",
    }

    collection: CollectionName
    id: RecordId
    expand: Annotated[str, Meta(description="Relation fields to include, comma-separated.")] = ""

    def request(self) -> ApiRequest:
        query = urlencode({"expand": self.expand}) if self.expand else ""
        return ApiRequest("GET", _records_path(self.collection, self.id), query=query)


class _Write(Tool):
    action = actions.RECORD_WRITES
    hints: ClassVar = {
        400: "Nothing was written. `data` names the fields at fault; if it is empty and the "
        "message names no cause, the app's rules refuse this write for your account.",
        403: "Your account may not make this write.",
        404: "Check the collection and id with `query`. Your account may also lack the right.",
        409: "Nothing was written. Read the record again, and retry from its current state.",
    }


class CreateRecord(_Write):
    """Create a record and return it. A relation takes the other record's id. Leave out what the
    server sets, such as revision, authorship and timestamps."""

    name = "create_record"

    collection: CollectionName
    data: Fields

    def request(self) -> ApiRequest:
        return ApiRequest("POST", _records_path(self.collection), self.data)


class UpdateRecord(_Write):
    """Change the given fields of a record and return it. If its table has a `revision` column, put
    the revision that you read in `data` as `expected_revision`."""

    name = "update_record"
    destructive = True

    collection: CollectionName
    id: RecordId
    data: Fields

    def request(self) -> ApiRequest:
        return ApiRequest("PATCH", _records_path(self.collection, self.id), self.data)


class DeleteRecord(_Write):
    """Delete a record for good. Many apps refuse this, and archive through a field instead."""

    name = "delete_record"
    destructive = True

    collection: CollectionName
    id: RecordId

    def request(self) -> ApiRequest:
        return ApiRequest("DELETE", _records_path(self.collection, self.id))


# The route ignores an unknown key, so an update with `data` for `body` would seem to work.
class BatchRequest(msgspec.Struct, forbid_unknown_fields=True):
    method: Literal["POST", "PATCH", "PUT", "DELETE"]
    url: Annotated[
        str,
        Meta(
            pattern=r"^/api/collections/[^/?]+/records(/[^/?]+)?(\?.*)?$",
            description="/api/collections/NAME/records, and then /ID for PATCH and DELETE.",
        ),
    ]
    body: Fields = {}

    def __post_init__(self) -> None:
        has_id = self.url.partition("?")[0].count("/") > _records_path("any").count("/")
        if has_id != (self.method in ("PATCH", "DELETE")):
            raise ValueError(f"{self.method} {'takes no' if has_id else 'needs an'} id in its url")


class Batch(_Write):
    """Make several writes in one transaction: all or none. To link new records, give each an `id`
    of 15 lower-case letters and digits."""

    name = "batch"
    destructive = True

    requests: list[BatchRequest]

    @classmethod
    def usage(cls) -> str:
        return (
            'batch takes requests, each {"method": "POST", "url": "/api/collections/NAME/records", '
            '"body": {...}}. PATCH and DELETE take /ID after the url.'
        )

    def request(self) -> ApiRequest:
        return ApiRequest("POST", "/api/batch", self)


_TOOLS = Schema, Query, Search, GetRecord, CreateRecord, UpdateRecord, DeleteRecord, Batch
ALL: dict[str, type[Tool]] = {tool.name: tool for tool in _TOOLS}


def available(*, search: bool, batch: bool) -> dict[str, type[Tool]]:
    offered = {Search: search, Batch: batch}
    return {name: tool for name, tool in ALL.items() if offered.get(tool, True)}


@cache
def describe(tool: type[Tool]) -> dict[str, Any]:
    components = msgspec.json.schema_components([tool])[1]
    schema = components[tool.__name__]
    if tool is Batch:  # Written in place, since not every client follows a $ref.
        schema["properties"]["requests"]["items"] = components[BatchRequest.__name__]
    keys = ("type", "properties", "required", "additionalProperties")
    return {
        "name": tool.name,
        "description": " ".join((inspect.getdoc(tool) or "").split()),
        "inputSchema": {key: schema[key] for key in keys},
        "annotations": {
            "readOnlyHint": tool.action.kind == "read",
            "destructiveHint": tool.destructive,
            "openWorldHint": False,
        },
    }


def _records_path(collection: str, *record_id: str) -> str:
    segments = ("api", "collections", collection, "records", *record_id)
    return "".join(f"/{quote(segment, safe='')}" for segment in segments)
