"""The commands schema, sql and search."""

import re
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from typing import Any

from pcx_client import session
from pcx_client.arguments import json_argument, parse_json, text_argument
from pcx_client.commands import Commands
from pcx_client.errors import Exit, HttpError, UsageError
from pcx_client.output import print_bytes, print_json, print_rows, say
from pcx_client.paging import notice_of, print_whole_answer
from pcx_client.server import QUERY_PATH, RESULT_KEYS, SCHEMA_PATH, SEARCH_PATH

_NAMED_PARAM = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_NO_MATCH_KEY = re.compile("unknown (key|field)|invalid (search|request)", re.IGNORECASE)
_TRUNCATED = "The answer is incomplete. Aggregate, filter, or page with ORDER BY and LIMIT."


def register(commands: Commands) -> None:
    commands.add("schema", schema).add_argument("table", nargs="?")

    parser = commands.add("sql", sql, aliases=["query"])
    parser.add_argument("statement", help="one SELECT, @FILE, or - for standard input")
    add_params(parser)
    parser.add_argument("--all", action="store_true", help="read every row, as of one moment")
    parser.add_argument("--raw", action="store_true", help="leave formulas in CSV as they are")
    parser.add_argument("--allow-truncated", action="store_true", help="exit 0 even if truncated")

    parser = commands.add("search", search)
    parser.add_argument("index")
    parser.add_argument("text", nargs="+")
    parser.add_argument(
        "--match",
        choices=["best", "all"],
        help="best (default) ranks by any of the words and forgives typos; all needs every word",
    )
    parser.add_argument("--scope", metavar="ID", help="the record that a scoped index needs")
    parser.add_argument("--limit", type=int)
    parser.add_argument("--offset", type=int)
    parser.add_argument("--generation", help="from the first page; --offset needs it")


def add_params(parser: ArgumentParser) -> None:
    params = parser.add_mutually_exclusive_group()
    params.add_argument(
        "--param",
        action="append",
        default=[],
        metavar="[NAME=]VALUE",
        help="bind the next ? or :NAME; a JSON number, true, false or null binds as such",
    )
    params.add_argument("--params", metavar="JSON", help="all bound values: an array or object")


def bound_params(args: Namespace) -> Any:
    """The values of the options that `add_params` adds."""
    return json_argument(args.params) if args.params else _bound_values(args.param)


def table_named(schema: dict[str, Any], name: str) -> dict[str, Any]:
    tables: dict[str, dict[str, Any]] = {table["name"]: table for table in schema["tables"]}
    if name not in tables:
        raise UsageError(f"there is no table {name}; the tables are {', '.join(tables)}")
    return tables[name]


def schema(args: Namespace) -> None:
    """List the tables and columns that SQL can read."""
    answer = session.connect(args).call("GET", SCHEMA_PATH, keys=["tables"])
    if args.table:
        answer["tables"] = [table_named(answer, args.table)]
    if args.format == "json":
        print_json(answer)
    elif args.format == "csv":
        rows = [[table["name"], *row] for table in answer["tables"] for row in _columns(table)]
        print_rows(["table", "column", "type", "notes"], rows, "csv")
    else:
        for table in answer["tables"]:
            print_rows(["column", "type", "notes"], _columns(table), "table", table["name"])
            print()
        if "search" in answer:
            say(f"Search indexes: {', '.join(answer['search']['indexes'])}")


def sql(args: Namespace) -> Exit:
    """Run one read-only SQL statement."""
    body: dict[str, Any] = {"sql": text_argument(args.statement)}
    if params := bound_params(args):
        body["params"] = params
    if args.format == "csv":
        body |= {"format": "csv", "raw": True} if args.raw else {"format": "csv"}
    if args.all:
        print_whole_answer(session.connect(args), body, args.format)
        return Exit.OK
    reply = session.connect(args).read(QUERY_PATH, body)
    result = {} if args.format == "csv" else reply.json(*RESULT_KEYS)
    if args.format == "csv":
        print_bytes(reply.content)
    elif args.format == "json":
        print_json(result)
    else:
        print_rows(result["columns"], result["rows"], "table")
        say(f"{len(result['rows'])} row{'' if len(result['rows']) == 1 else 's'}")
    if reply.headers.get("X-Context-Truncated") != "true":
        if args.format != "json" and (notice := notice_of(reply, result)):
            say(f"pcx: {notice}")
        return Exit.OK
    say(f"pcx: TRUNCATED: {result.get('notice', _TRUNCATED)} --all reads every row.")
    return Exit.OK if args.allow_truncated else Exit.TRUNCATED


def search(args: Namespace) -> None:
    """Search a full-text index, best match first."""
    body = {
        "index": args.index,
        "query": " ".join(args.text),
        "scope": args.scope,
        "limit": args.limit,
        "offset": args.offset,
        "expectedGeneration": args.generation,
    }
    given = {key: value for key, value in body.items() if value is not None}
    server = session.connect(args)
    try:
        reply = server.read(SEARCH_PATH, given | {"match": args.match or "best"})
    except HttpError as error:
        # An older server knows only `all`, and refuses the key.
        if args.match == "best" or not (error.status == 400 and _NO_MATCH_KEY.search(str(error))):
            raise
        reply = server.read(SEARCH_PATH, given)
    result = reply.json("hits", "hasMore")
    if args.format == "json":
        print_json(result)
    else:
        hits = [[hit["id"], float(f"{hit['score']:.4g}"), hit["excerpt"]] for hit in result["hits"]]
        print_rows(["id", "score", "excerpt"], hits, args.format)
    if notice := result.get("notice"):
        say(f"pcx: {notice}")
    if result["hasMore"]:
        advice = "raise --limit or add words"
        if generation := result.get("generation"):
            offset = (args.offset or 0) + len(result["hits"])
            advice = f"go on with --offset {offset} --generation {generation}"
        say(f"pcx: TRUNCATED: there are more hits; {advice}")


def _columns(table: dict[str, Any]) -> list[list[str]]:
    rows = []
    for column in table["columns"]:
        notes = [
            column.get("required") and column["name"] != "id" and "required",
            column.get("multiple") and "list",
            column.get("description"),
            column.get("relation") and f"-> {column['relation']}",
            column.get("values") and " | ".join(column["values"]),
        ]
        rows.append([column["name"], column["type"], "  ".join(filter(None, notes))])
    return rows


def _bound_values(params: list[str]) -> list[Any] | dict[str, Any]:
    named = [match for param in params if (match := _NAMED_PARAM.fullmatch(param))]
    if not named:
        return [_scalar(param) for param in params]
    if len(named) != len(params):
        raise UsageError("name every --param or none; for text that holds `=`, use --params")
    return {match[1]: _scalar(match[2]) for match in named}


def _scalar(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        value = parse_json(text)
        # Only what reads back the same is a number: 1e5 and 1.10 may be an id or a version.
        is_number = type(value) in (int, float) and str(value) == text and abs(value) < 2**63
        if is_number or value is None or isinstance(value, bool | str):
            return value
    return text
