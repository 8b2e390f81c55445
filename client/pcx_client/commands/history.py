"""The commands changes and undo."""

import json
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from typing import Any
from urllib.parse import urlencode

from pcx_client import session
from pcx_client.arguments import moment_ago
from pcx_client.bulk import counted
from pcx_client.commands import Commands
from pcx_client.errors import ConflictError, HttpError, UsageError
from pcx_client.output import print_json, print_rows, printable, say
from pcx_client.server import Server

_FILTERS = ("collection", "record", "account", "grant", "change")
_SINCE_HELP = "a date, a time in UTC, or an age such as 30m, 12h or 7d"
_CSV_COLUMNS = ("change", "at", "account", "grant", "action", "collection", "record")
_CSV_COLUMNS_OF_VALUES = ("fields", "before", "after")
_BOOKKEEPING = frozenset({"id", "revision", "created", "updated", "created_by", "updated_by"})
_LISTED_IN_FULL = 5
_FIELDS_OF_A_RECORD = 4
_SHOWN_LENGTH = 40

Item = dict[str, Any]


def register(commands: Commands) -> None:
    parser = commands.add("changes", changes)
    parser.add_argument("--since", metavar="TIME", help=_SINCE_HELP)
    parser.add_argument("--after", metavar="CURSOR", help="go on from an earlier answer")
    for name in _FILTERS:
        parser.add_argument(f"--{name}", metavar="NAME" if name == "collection" else "ID")
    parser.add_argument(
        "--order",
        choices=["oldest", "newest"],
        help="which come first (default: oldest with --since or --after, else newest)",
    )
    parser.add_argument("--limit", type=int, help="how many written rows (default: 100)")

    parser = commands.add("undo", undo)
    parser.add_argument("changes", nargs="*", metavar="change")
    parser.add_argument("--grant", metavar="ID", help="undo all that this assistant did --since")
    parser.add_argument("--since", metavar="TIME", help=_SINCE_HELP)
    parser.add_argument("--dry-run", action="store_true", help="only show what it would write")


def changes(args: Namespace) -> None:
    """Show who changed what."""
    server = session.connect(args)
    order = args.order or ("oldest" if args.since or args.after else "newest")
    query = {name: getattr(args, name) for name in (*_FILTERS, "after", "limit")}
    query |= {"since": _since(args.since), "order": order}
    given = urlencode({key: value for key, value in query.items() if value is not None})
    page = server.call("GET", f"/api/context/changes?{given}", keys=("items", "cursor", "hasMore"))
    items = page["items"]
    if args.format == "json":
        print_json(page)
    elif args.format == "csv":
        columns = (*_CSV_COLUMNS, *_CSV_COLUMNS_OF_VALUES)
        print_rows(columns, [[item[name] for name in columns] for item in items], "csv")
    elif items:
        names = _names(server, {item["account"] for item in items})
        for _, group in groupby(items, itemgetter("change")):
            lines = _change_in_words(list(group), names, in_full=bool(args.change))
            print(printable("\n".join(lines)))
    else:
        say("No changes.")
    if page["hasMore"]:
        say(f"pcx: there are more; go on with --order {order} --after {page['cursor']}")


def undo(args: Namespace) -> None:
    """Put back what some changes, or one assistant, wrote: all of it or nothing."""
    if bool(args.changes) == bool(args.grant) or bool(args.grant) != bool(args.since):
        raise UsageError("name changes from `pcx changes`, or give both --grant and --since")
    body: dict[str, Any] = {"changes": args.changes, "dryRun": args.dry_run}
    if args.grant:
        body |= {"grant": args.grant, "since": _since(args.since)}
    try:
        answer = session.connect(args).call("POST", "/api/context/undo", body, keys=["undone"])
    except HttpError as error:
        if not (conflicts := error.body.get("conflicts")):
            raise
        lines = [f"nothing was undone: {counted(len(conflicts), 'conflict')}"]
        for each in conflicts:
            place = " ".join(filter(None, (each["change"], each["collection"], each["record"])))
            lines.append(f"  {place}: {' '.join(each['message'].split())}")
        raise ConflictError("\n".join(lines)) from None
    if args.format == "json":
        print_json(answer)
        return
    done = f"{counted(len(answer['undone']), 'change')} with {counted(answer['writes'], 'write')}"
    if not args.dry_run:
        print(f"Undid {done}." + (answer["change"] and f" This is change {answer['change']}."))
        return
    print(f"Would undo {done}.")
    for step in answer["steps"]:
        values = ", ".join(f"{name} {_shown(value)}" for name, value in step["values"].items())
        place = f"{step['action']} {step['collection']} {step['record']}".strip()
        print(printable(f"  {place}{values and ': '}{values}"))


def _since(text: str | None) -> str | None:
    moment = moment_ago(text or "")
    return moment.isoformat() if moment else text


def _names(server: Server, accounts: set[str]) -> dict[str, str]:
    """The accounts' names, where the app has a directory."""
    sql = "SELECT id, name FROM user_directory WHERE id IN (SELECT value FROM json_each(?))"
    with suppress(HttpError):
        return {row["id"]: row["name"] for row in server.select(sql, [json.dumps([*accounts])])}
    return {}


def _change_in_words(
    items: Sequence[Item], names: dict[str, str], *, in_full: bool
) -> Iterator[str]:
    first = items[0]
    who = names.get(first["account"]) or first["account"] or "the server"
    through = f" through grant {first['grant']}" if first["grant"] else ""
    undone = f" (undone by {first['undoneBy']})" if first["undoneBy"] else ""
    yield f"{first['change']}  {first['at'][:16]} UTC  {who}{through}{undone}"
    kinds: dict[tuple[str, str, bool], list[Item]] = {}
    for item in items:
        kinds.setdefault((item["action"], item["collection"], item["derived"]), []).append(item)
    for (action, collection, is_derived), alike in kinds.items():
        verb = f"  {'the app ' if is_derived else ''}{action}d"
        if in_full or len(alike) <= _LISTED_IN_FULL:
            for item in alike:
                yield f"{verb} {collection} {item['record']}{_values(item, in_full=in_full)}"
        else:
            fields = dict.fromkeys(name for item in alike for name in _content(item))
            what = f": {', '.join(fields)}" if action == "update" and fields else ""
            yield f"{verb} {len(alike)} {collection}{what}"


def _content(item: Item) -> list[str]:
    return [name for name in item["fields"] if name not in _BOOKKEEPING]


def _values(item: Item, *, in_full: bool) -> str:
    """The item's fields, with their values where the account may see them."""
    before, after, parts = item["before"] or {}, item["after"] or {}, []
    for name in _content(item):
        values = [_shown(side[name]) for side in (before, after) if name in side]
        parts.append(f"{name} {' -> '.join(values)}".strip())
    if not in_full and len(parts) > _FIELDS_OF_A_RECORD:
        parts[_FIELDS_OF_A_RECORD:] = [f"and {len(parts) - _FIELDS_OF_A_RECORD} more"]
    return f": {', '.join(parts)}" if parts else ""


def _shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _SHOWN_LENGTH else f"{text[:_SHOWN_LENGTH]}…"
