"""The commands that work on an app's data: backups, restores, rehearsals and the lock."""

import argparse
import json
import sys
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pcx_worker.cli.importing import uncollected
from pcx_worker.errors import StartupError
from pcx_worker.options import Options

if TYPE_CHECKING:
    from pcx_worker.backups.catalog import Backup

Result = tuple[dict[str, Any], str]
"""A command's output for `--json`, and as text. With no text, the JSON is printed anyway."""
Action = Callable[[Options, argparse.Namespace], Result]


def register(subparsers: Any) -> None:
    def command(name: str, action: Action, purpose: str, *, folder: bool = False) -> Any:
        parser = subparsers.add_parser(name, help=purpose, allow_abbrev=False)
        parser.add_argument("--json", action="store_true", help="print one line of JSON")
        if folder:
            meaning = "where backups are (pb_backups, beside the data folder)"
            parser.add_argument("--backupsDir", type=Path, metavar="PATH", help=meaning)
        parser.set_defaults(run=partial(run_action, action))
        return parser

    def labels(parser: Any) -> None:
        parser.add_argument("--kind", type=_word, default="manual", help="a label (%(default)s)")
        parser.add_argument("--release", default="", help="the release that wrote the data")
        parser.add_argument("--keep", type=_count, metavar="N", help="keep only N of this kind")
        parser.add_argument("--protect", action="append", default=[], metavar="ID")

    named = {"metavar": "BACKUP", "help": "a backup's id, or its folder"}
    labels(command("backup", _backup, "make and check a backup, blocking no write", folder=True))
    command("backups", _backups, "list the backups", folder=True)
    command("verify", _verify, "check a backup", folder=True).add_argument("backup", **named)
    restore = command("restore", _restore, "restore, with the server stopped", folder=True)
    restore.add_argument("backup", **named)
    restore.add_argument("--yes", action="store_true", help="do not ask")
    erase = command("erase", _erase, "erase a record, with the server stopped", folder=True)
    erase.add_argument("collection")
    erase.add_argument("id")
    erase.add_argument("--yes", action="store_true", help="do not ask")
    lock = command("maintenance", _maintenance, "the lock, with the server stopped")
    lock.add_argument("action", choices=("status", "lock", "unlock"))
    command("describe", _describe, "print the schema and what SQL exposes")
    rehearse = command("rehearse", _rehearse, "migrate and boot a copy of the data", folder=True)
    rehearse.add_argument("--from", dest="backup", **named)
    settle = command(
        "settle", _end_upgrade, "end an upgrade's work on the data (for the supervisor)"
    )
    settle.add_argument("action", choices=("finish", "undo", "drop", "revoke"))
    settle.add_argument("folder", nargs="?", type=Path)
    labels(settle)


def run_action(action: Action, options: Options, arguments: argparse.Namespace) -> int:
    from pcx_worker.lifecycle.control import exit_with_supervisor
    from pcx_worker.store.errors import describe_failure

    exit_with_supervisor()
    try:
        result, text = action(options, arguments)
    except Exception as error:
        failure = describe_failure(error)
        if not arguments.json:
            raise StartupError(failure["message"]) from error
        # On a line of its own, whatever a hook has printed.
        print("\n" + json.dumps({"error": failure}))
        return 1
    print("\n" + json.dumps(result) if arguments.json else text or json.dumps(result, indent=2))
    return 0


def _backup(options: Options, arguments: argparse.Namespace) -> Result:
    with uncollected():
        from pcx_worker.backups.making import back_up

    folder = _backups_dir(options, arguments)
    backup = back_up(options.data_dir, folder, kind=arguments.kind, release=arguments.release)
    pruned = _prune(backup, arguments)
    lines = [f"Made and checked {backup.folder}", *(f"Removed {name}" for name in pruned)]
    return {"backup": backup.export(), "pruned": pruned}, "\n".join(lines)


def _backups(options: Options, arguments: argparse.Namespace) -> Result:
    from pcx_worker.backups.catalog import list_backups
    from pcx_worker.backups.space import megabytes

    folder = _backups_dir(options, arguments)
    backups = list_backups(folder)
    lines = [
        f"{backup.folder.name:<30} {megabytes(backup.manifest.database_bytes):>12} database"
        f" {megabytes(backup.manifest.file_bytes):>12} in {backup.manifest.files} files"
        for backup in backups
    ]
    text = "\n".join(lines) or f"There are no backups in {folder}."
    return {"backups": [backup.export() for backup in backups]}, text


def _verify(options: Options, arguments: argparse.Namespace) -> Result:
    backup = _find(options, arguments)
    backup.verify()
    return {"backup": backup.export()}, f"{backup.folder} is whole."


def _restore(options: Options, arguments: argparse.Namespace) -> Result:
    from pcx_worker.backups.upgrade import restore_stopped
    from pcx_worker.store.process_locks import ServerLock

    backup = _find(options, arguments)
    if not arguments.yes and (options.data_dir / "data.db").exists():
        _confirm(f"Replace the data in {options.data_dir}? It is saved first.", "restored")
    with ServerLock(options.data_dir).claimed(0):
        saved = restore_stopped(options.data_dir, backup, _backups_dir(options, arguments))
    result, note = _saved(saved)
    return result, f"Restored {backup.folder.name}. {note}"


def _erase(options: Options, arguments: argparse.Namespace) -> Result:
    from pcx_worker.lifecycle.erasing import erase_record
    from pcx_worker.lifecycle.launch import boot
    from pcx_worker.store.process_locks import ServerLock

    name, record_id = arguments.collection, arguments.id
    if not arguments.yes:
        _confirm(f"Erase {name} {record_id}? This cannot be undone.", "erased")
    with ServerLock(options.data_dir).claimed(0), (runtime := boot(options, "never")).closing:
        result = erase_record(runtime, name, record_id, _backups_dir(options, arguments))
    holders = ", ".join(result["backups"]) or "none"
    return result, f"Erased {name} {record_id}. Backups that still hold it: {holders}."


def _confirm(question: str, done: str) -> None:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise StartupError(f"nothing was {done}; answer y or pass --yes")


def _maintenance(options: Options, arguments: argparse.Namespace) -> Result:
    from pcx_worker.store.gate import WriteGate
    from pcx_worker.store.process_locks import ServerLock

    if not options.data_dir.is_dir():
        raise StartupError(f"there is no data folder at {options.data_dir}")
    with nullcontext() if arguments.action == "status" else ServerLock(options.data_dir).claimed(0):
        gate = WriteGate(options.data_dir)
        if arguments.action == "lock":
            gate.lock()
        elif arguments.action == "unlock":
            gate.unlock()
    return gate.status(), f"The app is {'locked' if gate.locked else 'not locked'}."


def _describe(options: Options, _: argparse.Namespace) -> Result:
    with uncollected():
        from pcx_worker.config import load_config
        from pcx_worker.lifecycle.inspection import describe

    config = load_config(options.context_config) if options.context_config else None
    return describe(options.data_dir / "data.db", config), ""


def _rehearse(options: Options, arguments: argparse.Namespace) -> Result:
    with uncollected():
        from pcx_worker.lifecycle.rehearsal import rehearse

    source = _find(options, arguments) if arguments.backup else None
    report = rehearse(options, _backups_dir(options, arguments), source)
    applied = ", ".join(report["migrations"]) or "none"
    lines = [f"The rehearsal passed. Pending migrations: {applied}.", *report["losses"]]
    return report, "\n".join([*lines, *filter(None, [report.get("missingFiles")])])


def _end_upgrade(options: Options, arguments: argparse.Namespace) -> Result:
    with uncollected():
        from pcx_worker.backups.catalog import Backup
        from pcx_worker.backups.upgrade import DataUpgrade
        from pcx_worker.store.process_locks import ServerLock

    upgrade = DataUpgrade(options.data_dir)
    if arguments.action == "drop":
        upgrade.drop(arguments.folder)
    elif arguments.folder is None:
        raise StartupError(f"`settle {arguments.action}` needs the backup's folder")
    elif arguments.action == "revoke":
        upgrade.keep_revocations(Backup(arguments.folder))
    elif arguments.action == "undo":
        with ServerLock(options.data_dir).claimed():
            upgrade.undo(arguments.folder)
    else:
        saved = upgrade.finish(arguments.folder, kind=arguments.kind, release=arguments.release)
        if isinstance(saved, Backup):
            _prune(saved, arguments)
        return _saved(saved)
    return {}, "Done."


def _saved(saved: "Backup | Path | None") -> Result:
    if isinstance(saved, Path):
        return {"damaged": str(saved)}, f"The earlier data is damaged; it is kept in {saved}."
    if saved is None:
        return {}, "There was no earlier data."
    return {"backup": saved.export()}, f"The earlier data is in {saved.folder}."


def _prune(newest: "Backup", arguments: argparse.Namespace) -> list[str]:
    from pcx_worker.backups.catalog import prune

    return [] if arguments.keep is None else prune(newest, arguments.keep, arguments.protect)


def _find(options: Options, arguments: argparse.Namespace) -> "Backup":
    from pcx_worker.backups.catalog import Backup

    by_id = _backups_dir(options, arguments) / arguments.backup
    return Backup(by_id if by_id.is_dir() else Path(arguments.backup).absolute())


def _backups_dir(options: Options, arguments: argparse.Namespace) -> Path:
    return Path(arguments.backupsDir or options.backups_dir).absolute()


def _count(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError("use a whole number, 1 or more")
    return int(text)


def _word(text: str) -> str:
    if not text.replace("-", "").isalnum():
        raise argparse.ArgumentTypeError("use letters, digits and hyphens")
    return text
