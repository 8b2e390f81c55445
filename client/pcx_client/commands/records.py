"""The commands get, create, update, delete, batch, newid and request."""

import re
import sys
from argparse import Namespace
from typing import Any
from urllib.parse import quote, urlencode

from pcx_client import session
from pcx_client.arguments import fields_argument, json_argument
from pcx_client.commands import Commands
from pcx_client.errors import CommandError, HttpError, UsageError
from pcx_client.output import print_bytes, print_json, print_record, print_rows, say
from pcx_client.record_ids import random_id
from pcx_client.server import Server, api_path

_JSON_HELP = "JSON, @FILE, or - for standard input"
_BATCH_KEYS = ("method", "url", "body", "headers")
_BATCH_URL = re.compile(r"/api/collections/[^/?]+/records(/[^/?]+)?(\?.*)?")


def register(commands: Commands) -> None:
    parser = commands.add("get", get)
    parser.add_argument("collection")
    parser.add_argument("id")
    parser.add_argument("--expand", metavar="A,B", help="relations to include")

    parser = commands.add("create", create)
    parser.add_argument("collection")
    parser.add_argument("fields", help=_JSON_HELP)

    parser = commands.add("update", update)
    parser.add_argument("collection")
    parser.add_argument("id")
    parser.add_argument("fields", help=_JSON_HELP)

    parser = commands.add("delete", delete)
    parser.add_argument("collection")
    parser.add_argument("id")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask")

    commands.add("batch", batch).add_argument("requests", help=_JSON_HELP)
    commands.add("newid", newid)

    parser = commands.add("request", request)
    parser.add_argument("method", type=str.upper, choices=["GET", "POST", "PUT", "PATCH", "DELETE"])
    parser.add_argument("path")
    parser.add_argument("body", nargs="?", help=_JSON_HELP)


def records_path(collection: str, *record_id: str) -> str:
    return api_path("collections", collection, "records", *record_id)


def read_record(server: Server, collection: str, record_id: str) -> dict[str, Any]:
    """Read through the record API or, where an app has locked that, through SQL."""
    try:
        record: dict[str, Any] = server.call("GET", records_path(collection, record_id))
    except HttpError as error:
        if error.status != 403:
            raise
        table = collection.replace('"', '""')
        try:
            rows = server.select(f'SELECT * FROM "{table}" WHERE id = ?', [record_id])
        except HttpError:
            raise error from None
        if not rows:
            raise CommandError(f"{collection} has no record {record_id} that you can see") from None
        return rows[0]
    return record


def get(args: Namespace) -> None:
    """Show one record."""
    server = session.connect(args)
    if args.expand:
        query = urlencode({"expand": args.expand})
        record = server.call("GET", f"{records_path(args.collection, args.id)}?{query}")
    else:
        record = read_record(server, args.collection, args.id)
    print_record(record, args.format)


def create(args: Namespace) -> None:
    """Create a record."""
    fields = fields_argument(args.fields)
    record = session.connect(args).call("POST", records_path(args.collection), fields)
    print_record(record or {}, args.format)


def update(args: Namespace) -> None:
    """Change the given fields of a record."""
    fields = fields_argument(args.fields)
    record = session.connect(args).call("PATCH", records_path(args.collection, args.id), fields)
    print_record(record or {}, args.format)


def delete(args: Namespace) -> None:
    """Delete a record."""
    if not args.yes:
        if not sys.stdin.isatty():
            raise UsageError("add --yes to delete without being asked")
        say(f"Delete {args.id} from {args.collection}? [y/N]")
        if input().strip().lower() not in ("y", "yes"):
            raise CommandError("nothing was deleted")
    session.connect(args).send("DELETE", records_path(args.collection, args.id))
    print_record({"deleted": args.id}, args.format)


def batch(args: Namespace) -> None:
    """Make several writes in one transaction: an array of {method, url, body}."""
    requests = json_argument(args.requests)
    body = requests if isinstance(requests, dict) else {"requests": requests}
    if not isinstance(body.get("requests"), list):
        raise UsageError('a batch is a JSON array of {"method", "url", "body"} objects')
    for index, each in enumerate(body["requests"]):
        if problem := _misshapen(each):
            raise UsageError(f"requests.{index}: {problem}")
    results = session.connect(args).call("POST", "/api/batch", body)
    if args.format == "json":
        print_json(results)
        return
    rows = [
        [index, result["status"], *map((result["body"] or {}).get, ("collectionName", "id"))]
        for index, result in enumerate(results)
    ]
    print_rows(["request", "status", "collection", "id"], rows, args.format)


def _misshapen(request: object) -> str:
    """What is wrong with a batch request, or "". The server would ignore an unknown key."""
    if not isinstance(request, dict):
        return 'give a {"method", "url", "body"} object'
    if unknown := [key for key in request if key not in _BATCH_KEYS]:
        return f'there is no key "{unknown[0]}"; give "method", "url" and "body"'
    method, url = request.get("method"), _BATCH_URL.fullmatch(str(request.get("url")))
    if not url or method not in (("PATCH", "DELETE") if url[1] else ("POST", "PUT")):
        return "use POST with /api/collections/NAME/records, or PATCH or DELETE with /ID after that"
    return ""


def newid(_: Namespace) -> None:
    """Print a new record id, to link the records of a batch."""
    print(random_id())


def request(args: Namespace) -> None:
    """Call one of the app's own routes."""
    if not args.path.startswith("/"):
        raise UsageError("the path must start with /")
    body = None if args.body is None else json_argument(args.body)
    path = quote(args.path, safe="/?&=%+,:@")
    reply = session.connect(args).send(args.method, path, body)
    if reply.headers.get_content_type() == "application/json" and reply.content:
        print_bytes(reply.content.removesuffix(b"\n") + b"\n")
    elif reply.content:
        print_bytes(reply.content)  # it may be a file, to which nothing can be added
