"""The table of commands and flags, and the parser that is built from it."""

import argparse
import gc
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pcx_supervisor import __version__
from pcx_supervisor.cli import access, account, init, logs, remote, renaming
from pcx_supervisor.config.loader import find_config, load_config

Handler = Callable[[argparse.Namespace], int | None]


def _whole_number(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"expected a whole number, found {text!r}")
    return int(text)


# These import their code when they run, so that the other commands do not load Trio.
def _demo(arguments: argparse.Namespace) -> None:
    from pcx_supervisor.cli.demo import demo

    demo(arguments)


def _dev(arguments: argparse.Namespace) -> None:
    from pcx_supervisor.cli.dev import dev

    dev(arguments)


def _update_source(arguments: argparse.Namespace) -> None:
    from pcx_supervisor.cli.update_source import update_source

    update_source(arguments)


def _new(arguments: argparse.Namespace) -> None:
    from pcx_supervisor.cli.new import new

    new(arguments)


def _check(arguments: argparse.Namespace) -> int:
    from pcx_supervisor.cli.check import check

    return check(arguments)


def _run(arguments: argparse.Namespace) -> None:
    # Imports make no garbage. Collecting during them, and over them ever after, is wasted time.
    gc.disable()
    from pcx_supervisor.control import daemon

    gc.freeze()
    gc.enable()
    daemon.run(load_config(find_config(arguments.config)))


_OPTIONS: dict[str, dict[str, Any]] = {
    "APP": {"help": "the app's name in the configuration file"},
    "[APP]": {"nargs": "?", "help": "one app; all of them by default"},
    "DIR": {"type": Path, "help": "the folder to create"},
    "[DIR]": {"nargs": "?", "type": Path, "default": "pcx-demo", "help": "default: pcx-demo"},
    "NAME": {"help": "lower-case letters, digits and hyphens"},
    "OLD": {"help": "the app's name so far"},
    "NEW": {"help": "its new name"},
    "COLLECTION": {"help": "the record's collection"},
    "ID": {"help": "the record's id"},
    "BACKUP": {"help": "an id from `backups`, or the path of a backup's folder"},
    "WORDS": {
        "nargs": "+",
        "metavar": "WORD",
        "help": "APP ACTION [EMAIL...]. APP may be several, as in tasks,deals. ACTION is one of"
        f" {', '.join(account.ACTIONS)}",
    },
    "--all": {"action": "store_true", "help": "every app; leave out APP"},
    "--file": {"type": Path, "help": "more addresses: one a line, or CSV with an `email` column"},
    "--no-mail": {"action": "store_true", "help": "with `invite`: only print the links"},
    "--json": {"action": "store_true", "help": "print JSON"},
    "--dry-run": {"action": "store_true", "help": "show what would change, and change nothing"},
    "--force": {
        "action": "store_true",
        "help": "go on even if writes would wait too long, or migrations do not match",
    },
    "-y --yes": {"action": "store_true", "help": "do not ask before discarding data"},
    "-f --follow": {"action": "store_true", "help": "keep printing new lines"},
    "-n --lines": {"type": _whole_number, "default": 100, "metavar": "N", "help": "default: 100"},
    "--first-port": {
        "type": _whole_number,
        "metavar": "PORT",
        "help": "number the apps' ports from PORT and not from 8091",
    },
    "--as": {"metavar": "EMAIL", "help": "only this account, with the sizes of its sets"},
    "--at": {
        "type": remote.moment,
        "metavar": "TIME",
        "help": 'such as "2026-01-14 09:30" or "15m ago"; default: the last write',
    },
    "--keep-local": {"action": "store_true", "help": "take the lease and keep this host's data"},
    "--port": {"type": _whole_number, "help": "default: 8090, or another that is free"},
    "--resolved": {
        "action": "append",
        "default": [],
        "metavar": "FILE",
        "help": "keep this file as it is: you have merged its conflict",
    },
    "--allow-empty": {"action": "store_true", "help": "begin anew if the database has gone"},
    "--superuser": {"action": "store_true", "help": "a superuser, not an ordinary account"},
    "--label": {"metavar": "TEXT", "help": "with `token`: make a grant with this name"},
    "--scope": {"action": "extend", "nargs": "+", "help": "read, write or write:COLLECTION"},
    "--grant": {"metavar": "ID", "help": "with `revoke`: end only this grant"},
    "--name": {"help": "the display name of a new account"},
    "--password-stdin": {
        "action": "store_true",
        "help": "read the new account's password from standard input; else one is generated",
    },
    "--duration": {"help": "such as 30d; by default a token lasts 365d, an invitation 7d"},
}

# Command, handler, help, and its arguments from the table above.
COMMANDS: list[tuple[str, Handler, str, tuple[str, ...]]] = [
    ("demo", _demo, "run the bundled apps with sample data", ("[DIR]", "--first-port")),
    ("init", init.init, "write a configuration and the bundled apps", ("DIR", "--first-port")),
    ("new", _new, "write a new app with a test", ("NAME",)),
    ("dev", _dev, "serve an app's source on scratch data, and reload on save", ("APP", "--port")),
    (
        "update-source",
        _update_source,
        "update a copy of a bundled app, and keep your edits",
        ("APP", "--dry-run", "--resolved"),
    ),
    ("check", _check, "find mistakes in the configuration and the apps", ("[APP]",)),
    ("run", _run, "run the apps until SIGTERM or Ctrl-C", ()),
    ("reload", remote.forward, "apply an edited configuration", ("--dry-run",)),
    ("rename", renaming.rename, "rename an app, with its data and backups", ("OLD", "NEW")),
    ("remove", renaming.remove, "stop an app and move its data aside", ("APP", "-y --yes")),
    ("status", remote.status, "show how the apps are doing", ("[APP]", "--json")),
    ("logs", logs.logs, "print an app's log", ("APP", "-f --follow", "-n --lines")),
    (
        "history",
        logs.history,
        "list crashes, upgrades, backups and locks",
        ("[APP]", "-n --lines", "--json"),
    ),
    ("start", remote.forward, "start an app", ("APP", "--allow-empty")),
    ("stop", remote.forward, "stop an app and close its port", ("APP",)),
    ("restart", remote.forward, "replace an app's worker, failing no request", ("APP",)),
    (
        "account",
        account.account,
        "manage the accounts and tokens of one app or several",
        (
            *("WORDS", "--all", "--file", "--no-mail", "--superuser", "--name"),
            *("--password-stdin", "--duration", "--label", "--scope", "--grant", "--json"),
        ),
    ),
    ("access", access.access, "count the rows that each account sees", ("APP", "--as", "--json")),
    (
        "erase",
        remote.forward,
        "remove a record's content for good",
        ("APP", "COLLECTION", "ID", "-y --yes"),
    ),
    ("lock", remote.forward, "make an app's writes wait", ("APP",)),
    ("unlock", remote.forward, "let an app's writes go on", ("APP",)),
    ("backup", remote.forward, "back an app up while it runs", ("APP",)),
    ("backups", remote.backups, "list an app's backups", ("APP", "--json")),
    (
        "restore",
        remote.restore,
        "replace an app's data with a backup",
        ("APP", "BACKUP", "-y --yes", "--force"),
    ),
    (
        "recover",
        remote.forward,
        "bring an app's data back from offsite",
        ("APP", "--at", "--keep-local", "-y --yes", "--force"),
    ),
    ("drill", remote.forward, "restore an app's offsite data aside, and check it", ("APP",)),
    ("handoff", remote.forward, "stop an app, for another host to recover it", ("APP",)),
    (
        "upgrade",
        remote.forward,
        "move an app to its current source and worker",
        ("APP", "--dry-run", "-y --yes", "--force"),
    ),
    (
        "rollback",
        remote.forward,
        "return an app to its previous release and data",
        ("APP", "-y --yes", "--force"),
    ),
]


class _Parser(argparse.ArgumentParser):
    """Lets flags stand between the words of `account`: argparse takes only their first run."""

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        found, rest = super().parse_known_args(args, namespace)
        if "words" in vars(found):
            while rest and not rest[0].startswith("-"):
                found.words.append(rest.pop(0))
            if rest[:1] == ["--"]:
                found.words, rest = found.words + rest[1:], []
        return found, rest


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="pcx-supervisor",
        description="Runs, upgrades and backs up pcx apps, each in a process of its own.",
        epilog="New here? Try `pcx-supervisor demo`.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    _add_config(parser, None)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, handler, summary, options in COMMANDS:
        command = commands.add_parser(name, help=summary, description=summary.capitalize() + ".")
        command.set_defaults(handler=handler)
        for option in options:
            if option.startswith("-"):
                command.add_argument(*option.split(), **_OPTIONS[option])
            else:
                word = option.strip("[]")
                settings: dict[str, Any] = {"metavar": word, **_OPTIONS[option]}
                command.add_argument(word.lower(), **settings)
        _add_config(command, argparse.SUPPRESS)
    return parser


def _add_config(parser: argparse.ArgumentParser, default: object) -> None:
    parser.add_argument(
        "--config",
        type=Path,
        default=default,
        metavar="FILE",
        help="default: $PCX_CONFIG, then etc/apps.toml, then /etc/pcx/apps.toml",
    )
