"""The tools for records. Each is a set of arguments and the API requests that they stand for.

A tool's docstring is the description that a model reads.
"""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, ClassVar, Literal

import msgspec
from msgspec import Meta

from pcx_worker import memory
from pcx_worker.api.mcp import answers
from pcx_worker.api.mcp.api import Answer, Api, ToolError, records_path
from pcx_worker.api.mcp.arguments import read_arguments, schema_of
from pcx_worker.routing import actions
from pcx_worker.routing.actions import Action

CollectionName = Annotated[str, Meta(min_length=1, description="A table name from `schema`.")]
RecordId = Annotated[str, Meta(min_length=1, description="The record's id.")]
Fields = Annotated[dict[str, Any], Meta(description="Values by field name.")]
Params = Annotated[
    list[str | int | float | bool | None] | dict[str, Any] | None,
    Meta(description="An array for ? placeholders, or an object for :name ones."),
]
DryRun = Annotated[bool, Meta(description="Check and report, but write nothing.")]


class Tool(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True, rename="camel"):
    """The base of every tool. A subclass's fields are its arguments."""

    name: ClassVar[str]
    action: ClassVar[Action] = actions.QUERY
    destructive: ClassVar[bool] = False
    hints: ClassVar[dict[int, str]] = {}
    """What to try next, by the status of a failure."""

    @classmethod
    def usage(cls) -> str:
        return f"{cls.name} takes {', '.join(cls.__struct_encode_fields__)}."

    @classmethod
    def call(cls, api: Api, arguments: object) -> dict[str, Any]:
        """Runs the tool. A failure is a result too, since a protocol error reaches no model."""
        try:
            tool = read_arguments(arguments, cls)
        except msgspec.ValidationError as error:
            problem = {"message": f"Invalid arguments: {error}.", "hint": cls.usage()}
            return answers.tool_result(problem, failed=True)
        try:
            with memory.temporarily():
                return tool.result(api)
        except memory.ShortOfMemory as error:
            return answers.tool_result(error.export(), failed=True)
        except ToolError as error:
            hint = error.hint or cls.hints.get(_failed_status(error.answer))
            return answers.tool_result(error.answer | ({"hint": hint} if hint else {}), failed=True)

    def result(self, api: Api) -> dict[str, Any]:
        answer = self.run(api)
        if api.change:
            answer[answers.own_key(answer, "change")] = api.change
        return answers.tool_result(answer)

    def run(self, api: Api) -> Answer:
        raise NotImplementedError


class Schema(Tool):
    """List the tables and columns that you can query, with their types, descriptions, relations
    and allowed values, and notes on writing SQL here. Call this first."""

    name = "schema"

    table: Annotated[str, Meta(description="Describe only this table.")] = ""

    def run(self, api: Api) -> Answer:
        answer = api.json("GET", "/api/context/schema")
        tables = answer["tables"]
        if self.table:
            answer["tables"] = [
                each for each in tables if each["name"].lower() == self.table.lower()
            ]
            if not answer["tables"]:
                names = ", ".join(each["name"] for each in tables)
                raise ToolError(
                    f"There is no table {self.table[:100]}.", f"The tables are {names}."
                )
        elif not answers.fits(answer):
            notice = "Only names fit in one answer. Call `schema` with `table` for the rest."
            answer["tables"] = [
                {"name": each["name"], "columns": [column["name"] for column in each["columns"]]}
                for each in tables
            ]
            if not answers.fits(answer):
                answer["tables"] = [{"name": each["name"]} for each in tables]
            return answers.cut(answer, notice)
        return answer


class Query(Tool):
    """Run one read-only SQLite statement. Joins, aggregates, CTEs, window and JSON functions work.
    You see only the rows that your account may see. Dates are text like '2025-06-10 12:00:00.000Z',
    with a space; blanks are '', not NULL. To ignore case and accents: fold(name) LIKE fold('%x%').
    Heed any `notice`. If `truncated` is true the rows are incomplete: never count or sum them,
    aggregate in SQL. An integer past 2^53 comes as text."""

    name = "query"
    hints: ClassVar = {
        400: "Correct the statement; `schema` lists the tables and columns.",
        408: "Narrow the statement, or filter on an indexed column.",
    }

    sql: str
    params: Params = None

    def run(self, api: Api) -> Answer:
        answer = api.json("POST", "/api/context/query", self)
        count = answers.count_that_fits(answer, "rows")
        if count == len(answer.get("rows", ())):
            return answer
        notice = (
            f"Only the first {count} rows fit in one answer. Select fewer columns, shorten long "
            "text with substr(), aggregate, or page with ORDER BY, LIMIT and OFFSET."
        )
        return answers.cut(answer | {"rows": answer["rows"][:count]}, notice)


class Search(Tool):
    """Find records by words or a whole question. It forgives endings, beginnings of words and a
    typo. Returns ids, scores and excerpts, best first; read the records themselves with `query`."""

    name = "search"
    hints: ClassVar = {
        400: "`data` names the cause. `schema` lists the indexes and the limits.",
        409: "The content changed between pages. Search again from offset 0.",
    }

    index: Annotated[str, Meta(description="One of `search.indexes` in `schema`.")]
    query: Annotated[str, Meta(description="Plain words, with no operators.")]
    match: Annotated[
        Literal["best", "all"], Meta(description="`all` demands every word, as it is spelt.")
    ] = "best"
    scope: Annotated[str, Meta(description="For a scoped index: the id to search within.")] = ""
    limit: int = 0
    offset: int = 0
    expected_generation: Annotated[
        str, Meta(description="With an offset: the first page's `generation`.")
    ] = ""

    def run(self, api: Api) -> Answer:
        def page(limit: int) -> Answer:
            body = msgspec.to_builtins(self) | {"match": self.match, "limit": limit}
            return api.json("POST", "/api/context/search", body)

        answer = _page_that_fits(page, self.limit, "hits")
        if answer.get("truncated"):
            offset = self.offset + len(answer["hits"])
            paged = f"Give offset {offset} and this generation"
            remedy = paged if answer.get("generation") else "Raise the limit, or add words"
            return answers.cut(answer, f"There are more hits than these. {remedy}.")
        return answer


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

    def run(self, api: Api) -> Answer:
        return api.json("GET", records_path(self.collection, self.id), expand=self.expand)


class Changes(Tool):
    """List the writes to records that you can see: who changed which fields, and when. Values show
    for your own account's writes. Give an answer's `cursor` as `after` for the next page, or later
    for what has changed since."""

    name = "changes"
    action = actions.READ

    since: Annotated[str, Meta(description="A date or time, such as 2026-01-31 09:30:00Z.")] = ""
    after: str = ""
    collection: str = ""
    record: Annotated[str, Meta(description="A record's id.")] = ""
    account: Annotated[str, Meta(description="Only the writes of the account with this id.")] = ""
    grant: Annotated[str, Meta(description="Only the writes of the grant with this id.")] = ""
    change: Annotated[str, Meta(description="Only the writes of the change with this id.")] = ""
    order: Literal["oldest", "newest"] = "oldest"
    limit: int = 0

    def run(self, api: Api) -> Answer:
        def page(limit: int) -> Answer:
            query = msgspec.to_builtins(self) | {"limit": limit}
            return api.json("GET", "/api/context/changes", **query)

        return _page_that_fits(page, self.limit, "items")


class Write(Tool):
    """The base of the tools that write."""

    action = actions.RECORD_WRITES
    hints: ClassVar = {
        400: "Nothing was written. `data` names the fields at fault; if it is empty and the "
        "message names no cause, the app's rules refuse this write for your account.",
        403: "You may not make this write. If a scope is lacking, only the person can give it.",
        404: "Check the collection and id with `query`. Your account may also lack the right.",
        409: "Nothing was written. Read the record again, and retry from its current state.",
    }


class CreateRecord(Write):
    """Create a record and return it. A relation takes the other record's id. Leave out what the
    server sets, such as revision, authorship and timestamps. For many records, use `bulk`."""

    name = "create_record"

    collection: CollectionName
    data: Fields

    def run(self, api: Api) -> Answer:
        return api.json("POST", records_path(self.collection), self.data)


class UpdateRecord(Write):
    """Change the given fields of a record and return it. If its table has a `revision` column, put
    the revision that you read in `data` as `expected_revision`."""

    name = "update_record"
    destructive = True

    collection: CollectionName
    id: RecordId
    data: Fields

    def run(self, api: Api) -> Answer:
        return api.json("PATCH", records_path(self.collection, self.id), self.data)


class DeleteRecord(Write):
    """Delete a record. Many apps refuse this, and archive through a field instead."""

    name = "delete_record"
    destructive = True

    collection: CollectionName
    id: RecordId

    def run(self, api: Api) -> Answer:
        return api.json("DELETE", records_path(self.collection, self.id))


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
        has_id = self.url.partition("?")[0].count("/") > records_path("any").count("/")
        if has_id != (self.method in ("PATCH", "DELETE")):
            raise ValueError(f"{self.method} {'takes no' if has_id else 'needs an'} id in its url")


class Batch(Write):
    """Make several writes, to any collections, in one transaction: all or none. To link new
    records, give each an `id` of 15 lower-case letters and digits."""

    name = "batch"
    destructive = True

    requests: list[BatchRequest]
    records: Annotated[bool, Meta(description="false returns only each status and id.")] = True

    @classmethod
    def usage(cls) -> str:
        return (
            'batch takes requests, each {"method": "POST", "url": "/api/collections/NAME/records", '
            '"body": {...}}, and records. PATCH and DELETE take /ID after the url.'
        )

    def run(self, api: Api) -> Answer:
        answer = api.json("POST", "/api/batch", {"requests": self.requests})
        if self.records and answers.fits(answer):
            return answer
        # A hook may have answered with anything, and the writes are made either way.
        with suppress(KeyError, TypeError, AttributeError):
            answer["results"] = [
                {"status": each["status"], "id": (each["body"] or {}).get("id")}
                for each in answer["results"]
            ]
        notice = "Every write was made. The records are left out, since they do not fit."
        return answers.cut(answer, notice) if self.records else answer


class Bulk(Write):
    """Create or update up to 1,000 records of one collection: all or none, as one change. Give
    `rows`, or `sql` whose columns are named after fields, such as SELECT id, revision AS
    expected_revision, 'high' AS priority FROM issues WHERE ... A row with an `id` updates that
    record, and any other creates one. A relation takes an id or a unique value. Returns counts."""

    name = "bulk"
    destructive = True
    hints: ClassVar = Write.hints | {
        400: "Nothing was written. Correct it, and send all rows again."
    }

    collection: CollectionName
    rows: list[dict[str, Any]] | None = None
    sql: str = ""
    params: Params = None
    key: Annotated[
        str | list[str],
        Meta(description="Fields by which a row finds its record, so that a repeat adds none."),
    ] = ""
    existing: Annotated[
        Literal["keep", "update"], Meta(description="What to do with a record that `key` finds.")
    ] = "keep"
    dry_run: DryRun = False

    def run(self, api: Api) -> Answer:
        return api.json("POST", "/api/context/bulk", self)


class Undo(Write):
    """Take back your writes: all or none. Give the `change` ids that their answers carried, or
    `since` for all that your grant wrote from that time. Others' edits to other fields stay."""

    name = "undo"
    destructive = True
    hints: ClassVar = {
        404: "`changes` lists the ids. You can undo only your own changes.",
        409: "Nothing was undone. Tell the person, or correct the records with ordinary writes.",
    }

    changes: list[str] = []
    since: Annotated[str, Meta(description="A date or time, such as 2026-01-31 09:30:00Z.")] = ""
    grant: Annotated[str, Meta(description="With `since`: a grant's id. Default: yours.")] = ""
    dry_run: DryRun = False

    def run(self, api: Api) -> Answer:
        grant = self.grant or (api.caller.grant if self.since else "")
        if self.since and not grant:
            problem = "You act through the account's own login, so `since` needs a `grant`."
            raise ToolError(problem, "List the writes with `changes`, and give their ids.")
        return api.json("POST", "/api/context/undo", msgspec.structs.replace(self, grant=grant))


@cache
def describe(tool: type[Tool]) -> dict[str, Any]:
    return {
        "name": tool.name,
        "description": " ".join((inspect.getdoc(tool) or "").split()),
        "inputSchema": schema_of(tool),
        "annotations": {
            "readOnlyHint": tool.action.kind == "read",
            "destructiveHint": tool.destructive,
            "openWorldHint": False,
        },
    }


def _page_that_fits(page: Callable[[int], Answer], limit: int, key: str) -> Answer:
    """Asks again for fewer items where a page is too large, so that its cursor skips none."""
    answer = page(limit)
    count = answers.count_that_fits(answer, key)
    return answer if count == len(answer.get(key, ())) else page(count)


def _failed_status(answer: Answer) -> int:
    """The status of the request that failed, since a batch itself always answers 400."""
    try:
        (failed,) = answer["data"]["requests"].values()
        return int(failed["response"]["status"])
    except (KeyError, TypeError, ValueError, AttributeError):
        return int(answer.get("status", 0))
