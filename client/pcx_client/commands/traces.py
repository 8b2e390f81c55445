"""The commands traces upload and traces report."""

import os
from argparse import ArgumentTypeError, Namespace
from dataclasses import asdict
from datetime import datetime
from itertools import chain
from pathlib import Path

from pcx_client import session
from pcx_client.arguments import moment_ago
from pcx_client.commands import Commands
from pcx_client.errors import Exit, UsageError
from pcx_client.output import print_json, print_record, print_rows, say
from pcx_client.server import normalize_url
from pcx_client.traces import capture, report
from pcx_client.traces.spools import SpoolReader
from pcx_client.traces.upload import Uploader

_SPOOL_HELP = "a spool file, read with its rotated files, or a folder of them"


def register(commands: Commands) -> None:
    group = commands.group("traces", "Upload request traces to observecontext, or report on them.")
    parser = group.add("upload", upload)
    parser.add_argument("spools", nargs="*", type=Path, metavar="spool", help=_SPOOL_HELP)
    parser.add_argument(
        "--request-id",
        action="append",
        default=[],
        metavar="ID",
        help="fetch this trace from the app's buffer",
    )
    parser.add_argument("--to", help="observecontext (default: $PCX_TRACES_URL, or the app)")

    parser = group.add("report", show_report)
    parser.add_argument("spools", nargs="*", type=Path, metavar="spool", help=_SPOOL_HELP)
    parser.add_argument("--since", type=_age, metavar="AGE", help="such as 30m, 12h or 7d")
    parser.add_argument("--service", help="only this service")
    parser.add_argument("--limit", type=_positive, default=10, help="rows in each table")


def upload(args: Namespace) -> Exit:
    """Send traces from spools, from the app's buffer, or else those kept by --trace."""
    destination = args.to or os.environ.get(session.TRACE_STORE.url)
    if args.request_id and not destination:
        raise UsageError("name observecontext with --to or PCX_TRACES_URL")
    queued = [] if args.spools or args.request_id else capture.queued_files()
    reader = SpoolReader(args.spools or queued)
    fetched = [capture.fetch(session.connect(args), request_id) for request_id in args.request_id]
    if destination:
        uploader = Uploader(session.connect_to(normalize_url(destination), session.TRACE_STORE))
    else:
        uploader = Uploader(session.connect(args))
    uploader.send(chain(fetched, reader))
    for path in queued:
        path.unlink(missing_ok=True)
    print_record(asdict(uploader.counts) | {"unreadable": reader.unreadable}, args.format)
    return Exit.FAILED if uploader.counts.refused or reader.unreadable else Exit.OK


def show_report(args: Namespace) -> None:
    """Show the slowest routes and steps, in spools or else in observecontext."""
    selection = report.Selection(args.since, args.service, args.limit)
    if args.spools:
        result = report.from_traces(SpoolReader(args.spools), selection)
    elif not args.url and (url := os.environ.get(session.TRACE_STORE.url)):
        store = session.connect_to(normalize_url(url), session.TRACE_STORE)
        result = report.from_store(store, selection)
    else:
        result = report.from_store(session.connect(args), selection)
    if args.format == "json":
        print_json(result)
    elif args.format == "csv":
        rows = [[kind, *row.values()] for kind, table in result.items() for row in table]
        print_rows(["kind", *report.COLUMNS], rows, "csv")
    elif not result["routes"]:
        say("No traces.")
    else:
        for kind, table in result.items():
            rows = [list(row.values()) for row in table]
            print_rows(report.COLUMNS, rows, "table", f"Slowest {kind}")
            print()


def _age(text: str) -> datetime:
    if (moment := moment_ago(text)) is None:
        raise ArgumentTypeError("give a number and a unit, such as 30m, 12h or 7d")
    return moment


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError("give a whole number above 0")
    return int(text)
