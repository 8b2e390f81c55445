"""The `pcx` command line."""

import gc
import io
import os
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Sequence

from pcx_client import __version__
from pcx_client.commands import (
    Handler,
    account,
    bulk,
    files,
    grants,
    history,
    mcp,
    reads,
    records,
    traces,
)
from pcx_client.errors import CommandError, Exit
from pcx_client.output import say
from pcx_client.traces.capture import Capture

_EPILOG = (
    "JSON and SQL arguments may be @FILE, or - for standard input. "
    "Exit status: 0 done, 1 HTTP or network error, 2 usage, 4 conflict, 5 truncated answer."
)


class _Commands:
    def __init__(self, parser: ArgumentParser) -> None:
        self._parsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(self, name: str, handler: Handler, aliases: Sequence[str] = ()) -> ArgumentParser:
        summary = handler.__doc__
        parser: ArgumentParser = self._parsers.add_parser(
            name, aliases=aliases, help=summary, description=summary, allow_abbrev=False
        )
        parser.set_defaults(handler=handler)
        _add_common_options(parser)
        return parser

    def group(self, name: str, summary: str) -> "_Commands":
        return _Commands(self._parsers.add_parser(name, help=summary, description=summary))


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="pcx",
        description="Read a pcx app with SQL and write to it through its record API.",
        epilog=_EPILOG,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    _add_common_options(parser)
    commands = _Commands(parser)
    for module in (account, mcp, reads, records, bulk, history, files, grants, traces):
        module.register(commands)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        gc.freeze()  # Spares the process's exit a search of its modules for garbage.
    _set_encoding()
    trace = os.environ.get("PCX_TRACE", "")
    defaults = Namespace(
        url=None,
        format="table" if sys.stdout.isatty() else "json",
        trace=trace in ("1", "sql"),
        trace_sql=trace == "sql",
    )
    try:
        args = build_parser().parse_args(argv, defaults)
    except SystemExit as stop:
        return int(stop.code or 0)
    args.capture = Capture(args) if args.trace or args.trace_sql else None
    status = _run(args)
    if args.capture and status != Exit.INTERRUPTED:
        args.capture.queue()
    return int(status)


def _set_encoding() -> None:
    """Sets stdout to UTF-8 for a pipe, and to escape what a terminal cannot show."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")


def _run(args: Namespace) -> Exit:
    try:
        status: Exit = args.handler(args) or Exit.OK
        sys.stdout.flush()
    except CommandError as error:
        say(f"pcx: {error}")
        return error.exit_status
    except BrokenPipeError:
        # The reader has gone, as with `| head`. Keep Python from complaining again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Exit.FAILED
    except OSError as error:
        say(f"pcx: {error}")
        return Exit.FAILED
    except UnicodeError as error:
        say(f"pcx: some text is not valid in its encoding: {error}")
        return Exit.USAGE
    except (KeyboardInterrupt, EOFError):
        return Exit.INTERRUPTED
    return status


def _add_common_options(parser: ArgumentParser) -> None:
    """Adds the options that work before or after the command. Neither place sets a default."""
    group = parser.add_argument_group("common options", argument_default=SUPPRESS)
    group.add_argument("--url", help="the app (default: $PCX_URL, or the only saved login)")
    group.add_argument(
        "--format",
        choices=["table", "json", "csv"],
        help="default: table on a terminal, json in a pipe",
    )
    for name in ("json", "csv"):
        group.add_argument(
            f"--{name}", dest="format", action="store_const", const=name, help=f"--format {name}"
        )
    group.add_argument("--trace", action="store_true", help="keep traces for `pcx traces upload`")
    group.add_argument("--trace-sql", action="store_true", help="--trace, with the SQL text")
