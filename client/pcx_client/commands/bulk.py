"""The commands bulk and import."""

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from pcx_client import session
from pcx_client.arguments import json_argument, text_argument
from pcx_client.bulk import COUNTS, BadRows, Problem, call_bulk
from pcx_client.commands import Commands
from pcx_client.commands.reads import add_params, bound_params, table_named
from pcx_client.errors import UsageError
from pcx_client.output import print_json, print_record, printable, say
from pcx_client.server import SCHEMA_PATH

MAX_FILE_BYTES = 64 * 1024 * 1024
_SHOWN_LENGTH = 40


def register(commands: Commands) -> None:
    parser = commands.add("bulk", bulk)
    parser.add_argument("collection")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--rows", metavar="JSON", help="an array of objects, @FILE, or -")
    source.add_argument("--sql", help="a SELECT whose columns are fields; a row with id updates")
    add_params(parser)
    _add_write_options(parser)

    parser = commands.add("import", import_file)
    parser.add_argument("collection")
    parser.add_argument("file", help="CSV, TSV, xlsx or JSON Lines; - for standard input")
    _add_write_options(parser)
    parser.add_argument(
        "--map",
        action="append",
        default=[],
        metavar="COLUMN=FIELD",
        help="put a column in this field; COLUMN= leaves it out",
    )
    parser.add_argument("--encoding", default="", metavar="NAME", help="such as cp1250")
    parser.add_argument("--sheet", default="", metavar="NAME", help="of an xlsx file")
    parser.add_argument("--dates", choices=["dmy", "mdy"], help="how to read 03/04/2026")
    parser.add_argument("--decimal", choices=["point", "comma"], help="how to read 1,234")


def _add_write_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--key",
        action="append",
        default=[],
        metavar="FIELD",
        help="keep the record that has a row's value here, in place of creating another",
    )
    parser.add_argument("--update", action="store_true", help="overwrite what --key finds")
    parser.add_argument("--dry-run", action="store_true", help="check and count, but do not write")
    parser.add_argument(
        "--differences",
        type=int,
        default=10,
        metavar="N",
        help="how many differences from kept records to show (default: 10)",
    )


def bulk(args: Namespace) -> None:
    """Create or update up to 1,000 records as one change, from a list or a query."""
    body = _request(args, args.key) | {"dryRun": args.dry_run, "params": bound_params(args)}
    if args.sql is not None:
        body["sql"] = text_argument(args.sql)
    else:
        body["rows"] = json_argument(args.rows)
    answer = call_bulk(session.connect(args), body)
    if notice := answer.pop("notice", ""):
        say(f"pcx: {notice}")
    if errors := answer.get("errors"):
        raise BadRows("nothing was written", map(_problem, errors), "row")
    _print_outcome(args, answer, list(filter(None, [answer["change"]])))


def import_file(args: Namespace) -> None:
    """Create records from a CSV, TSV, xlsx or JSON Lines file. Every row is checked first."""
    from pcx_client.importing.columns import Fields, read_rows, unit_notes
    from pcx_client.importing.tables import read_table
    from pcx_client.importing.transfer import Transfer

    content, server = _read_file(args.file), session.connect(args)
    described = table_named(server.call("GET", SCHEMA_PATH, keys=["tables"]), args.collection)[
        "columns"
    ]
    fields = Fields(args.collection, described, args.map)
    request = _request(args, [fields.for_key(name) for name in args.key])
    table = read_table(content, fields.is_heading, args.encoding, args.sheet)
    for note in table.notes:
        say(f"pcx: {note}")
    columns = fields.of_columns(table)
    for note in unit_notes(table, columns):
        say(f"pcx: {note}")
    rows, problems = read_rows(table, columns, {"number": args.decimal, "date": args.dates})
    if not (rows or problems):
        raise UsageError("the file has no rows to import")
    if absent := set(request["key"]) - {field["name"] for field in columns.values()}:
        raise UsageError(f"--key: no column of the file gives {min(absent)}")
    own_relations = [each["name"] for each in described if each.get("relation") == args.collection]
    transfer = Transfer(server, request, rows, own_relations)
    transfer.run(problems, dry_run=args.dry_run)
    outcome: dict[str, Any] = dict(transfer.counts)
    if transfer.differences:
        outcome["differences"] = transfer.differences[: request["maxDifferences"]]
    _print_outcome(args, outcome | {"changes": transfer.changes}, transfer.changes)


def _request(args: Namespace, key: list[str]) -> dict[str, Any]:
    if args.update and not key:
        raise UsageError("--update needs --key, the field by which a row finds its record")
    return {
        "collection": args.collection,
        "key": key,
        "existing": "update" if args.update else "keep",
        "maxDifferences": max(args.differences, 0),
    }


def _read_file(name: str) -> bytes:
    try:
        if name == "-":
            content = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
        else:
            with Path(name).open("rb") as file:
                content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None
    if len(content) > MAX_FILE_BYTES:
        raise UsageError(f"the file is larger than {MAX_FILE_BYTES >> 20} MiB; split it")
    return content


def _problem(error: dict[str, Any]) -> Problem:
    # A query's rows have no order that the user knows, so the record is named where it matters.
    names_record = "id" in error and (error.get("conflict") or error["field"] in ("", "id"))
    message = f"{error['message']} ({error['id']})" if names_record else error["message"]
    return Problem(error["row"], error["field"], message, error.get("conflict", False))


def _print_outcome(args: Namespace, outcome: dict[str, Any], changes: list[str]) -> None:
    differences = outcome.get("differences", [])
    for each in differences:
        each.update({side: _shortened(each[side]) for side in ("stored", "given")})
    if args.format == "json":
        print_json(outcome)
    elif args.format == "csv":
        print_record(outcome, "csv")
    else:
        print(", ".join(f"{outcome[name]} {name}" for name in COUNTS))
        for each in differences:
            place = f"line {each['line']}" if "line" in each else f"row {each['row']}"
            stored, given = (json.dumps(each[s], ensure_ascii=False) for s in ("stored", "given"))
            print(printable(f"  {place}: {each['field']} stays {stored}, not {given}"))
        if changes:
            say(f"To take it back: pcx undo {' '.join(changes)}")
    if differing := outcome.get("differing"):
        say(
            f"pcx: records kept although their rows differ: {differing}. "
            "--update overwrites them, and --differences N shows more"
        )
    if args.dry_run:
        say("pcx: this was a dry run; nothing was written")


def _shortened(value: Any) -> Any:
    is_long = isinstance(value, str) and len(value) > _SHOWN_LENGTH
    return f"{value[:_SHOWN_LENGTH]}…" if is_long else value
