"""The `migrate` command."""

import argparse
import pprint
import re
import sys
import time
from typing import Any

from pcx_worker.cli.importing import uncollected
from pcx_worker.errors import StartupError
from pcx_worker.options import Options

_TEMPLATE = '''from pcx_worker.sdk import App


def up(app: App) -> None:
    """Make the change."""


def down(app: App) -> None:
    """Undo it."""
'''


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser("migrate", help="apply, revert or create migrations")
    parser.set_defaults(run=_up)
    actions = parser.add_subparsers(metavar="ACTION")
    actions.add_parser("up", help="apply the pending migrations").set_defaults(run=_up)
    down = actions.add_parser("down", help="revert the last migrations")
    down.add_argument("count", nargs="?", type=int, default=1)
    down.add_argument("--yes", action="store_true", help="do not ask")
    down.set_defaults(run=_down)
    create = actions.add_parser("create", help="write an empty migration")
    create.add_argument("name")
    create.set_defaults(run=_create)
    actions.add_parser(
        "collections", help="write a migration that makes the present collections"
    ).set_defaults(run=_collections)
    actions.add_parser(
        "history-sync", help="forget applied migrations whose files are gone"
    ).set_defaults(run=_history_sync)


def _up(options: Options, _: argparse.Namespace) -> None:
    with uncollected():
        from pcx_worker.migrations import apply_pending
        from pcx_worker.runtime import migration_loader, open_app
        from pcx_worker.store.process_locks import writing

    with writing(options.data_dir, options.maintenance_wait_ms), open_app(options) as app:
        names = apply_pending(app, options.migrations_dir, migration_loader(app, options))
    _report("Applied", names, "No new migrations to apply.")


def _down(options: Options, arguments: argparse.Namespace) -> None:
    from pcx_worker.migrations import revert_last
    from pcx_worker.runtime import migration_loader, open_app
    from pcx_worker.store.process_locks import writing

    if arguments.count < 1:
        raise StartupError("the number of migrations to revert must be 1 or more")
    if not arguments.yes:
        print(
            f"Revert the last {arguments.count}? This may discard data. [y/N] ", end="", flush=True
        )
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise StartupError("nothing was reverted; answer y or pass --yes")
    with (
        writing(options.data_dir, options.maintenance_wait_ms),
        open_app(options, create=False) as app,
    ):
        load = migration_loader(app, options)
        names = revert_last(app, options.migrations_dir, load, arguments.count)
    _report("Reverted", names, "No migrations to revert.")


def _history_sync(options: Options, _: argparse.Namespace) -> None:
    from pcx_worker.migrations import forget_missing
    from pcx_worker.runtime import open_app
    from pcx_worker.store.process_locks import writing

    with (
        writing(options.data_dir, options.maintenance_wait_ms),
        open_app(options, create=False) as app,
    ):
        _report("Forgot", forget_missing(app, options.migrations_dir), "The history is in step.")


def _create(options: Options, arguments: argparse.Namespace) -> None:
    _write(options, arguments.name, _TEMPLATE)


def _collections(options: Options, _: argparse.Namespace) -> None:
    from pcx_worker.runtime import open_app

    with open_app(options, create=False) as app:
        definitions = [each.export() for each in app.collections.all() if not each.system]
    for definition in definitions:
        del definition["created"], definition["updated"]
        definition.get("oauth2", {}).pop("providers", None)
    listed = pprint.pformat(definitions, width=100)
    _write(
        options,
        "collections_snapshot",
        f"from pcx_worker.sdk import App\n\nCOLLECTIONS = {listed}\n"
        "\n\ndef up(app: App) -> None:\n    app.import_collections(COLLECTIONS)\n",
    )


def _write(options: Options, name: str, source: str) -> None:
    slug = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")
    if not slug:
        raise StartupError(f"a migration's name needs letters or digits, and {name!r} has none")
    options.migrations_dir.mkdir(parents=True, exist_ok=True)
    # It must sort after every other one, even if those are dated in the future.
    numbers = [re.match(r"\d*", path.name) for path in options.migrations_dir.iterdir()]
    number = max(
        [int(time.time()), *(int(found[0]) + 1 for found in numbers if found and found[0])]
    )
    path = options.migrations_dir / f"{number}_{slug}.py"
    path.write_text(source, encoding="utf-8")
    print(f"Created {path}")


def _report(verb: str, names: list[str], otherwise: str) -> None:
    print("\n".join(f"{verb} {name}" for name in names) or otherwise)
