"""Applying and reverting an app's migrations, with their history in `_migrations`."""

import re
import time
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from pcx_worker.activity import Activity
from pcx_worker.app import App
from pcx_worker.errors import StartupError, blaming


class Migration(Struct, frozen=True):
    """One loaded migration."""

    name: str
    up: Callable[[App], object]
    down: Callable[[App], object] | None = None


Loader = Callable[[Path], Migration]


def migration_files(folder: Path) -> list[Path]:
    """The migration files in the order they apply, except those that start with `_` or `.`."""
    files = sorted(
        path
        for path in (folder.iterdir() if folder.is_dir() else ())
        if path.suffix in (".py", ".js", ".ts") and path.name[0] not in "._" and path.is_file()
    )
    for path in files:
        if path.suffix == ".py" and not re.fullmatch(r"\d+_.+", path.stem):
            raise StartupError(
                f"{path}: name a migration <number>_<name>.py, or a helper _<name>.py"
            )
    stems = [path.stem for path in files]
    if twice := next((stem for stem in stems if stems.count(stem) > 1), None):
        raise StartupError(f"{folder} has both {twice}.js and {twice}.py; keep one")
    # Among themselves scripts keep PocketBase's order, which is by name: `10_` before `9_`.
    scripts = iter([path for path in files if path.suffix != ".py"])
    return [path if path.suffix == ".py" else next(scripts) for path in sorted(files, key=_order)]


def applied_names(app: App) -> list[str]:
    """The app's own applied migrations, oldest first."""
    rows = app.sql("SELECT file FROM _migrations WHERE file NOT LIKE '%.go' ORDER BY applied, file")
    return [row["file"] for row in rows]


def pending_files(app: App, folder: Path) -> list[Path]:
    """The migration files that are not applied yet.

    A migration that was rewritten in the other language, under its old name, stays applied.
    """
    applied = {Path(name).stem for name in applied_names(app)}
    return [path for path in migration_files(folder) if path.stem not in applied]


def apply_pending(app: App, folder: Path, load: Loader) -> list[str]:
    """Apply the pending migrations and return their names.

    They commit together with their history.
    """
    if not pending_files(app, folder):
        return []
    with app.db.transaction():
        pending = pending_files(app, folder)
        for path in pending:
            with blaming(path), Activity(f"migration {path.name}"):
                load(path).up(app)
            app.sql("INSERT INTO _migrations VALUES (?, ?)", [path.name, time.time_ns() // 1000])
    return [path.name for path in pending]


def revert_last(app: App, folder: Path, load: Loader, count: int) -> list[str]:
    files = {path.stem: path for path in migration_files(folder)}
    with app.db.transaction():
        names = applied_names(app)[::-1][:count]
        for name in names:
            if (path := files.get(Path(name).stem)) is None:
                raise StartupError(f"{name} cannot be reverted: it is not in {folder}")
            with blaming(path):
                if (down := load(path).down) is None:
                    raise StartupError(f"{name} cannot be reverted: it has no down step")
                down(app)
            app.sql("DELETE FROM _migrations WHERE file = ?", [name])
    return names


def forget_missing(app: App, folder: Path) -> list[str]:
    """Drop the history of migrations whose files are gone."""
    stems = {path.stem for path in migration_files(folder)}
    with app.db.transaction():
        missing = [name for name in applied_names(app) if Path(name).stem not in stems]
        for name in missing:
            app.sql("DELETE FROM _migrations WHERE file = ?", [name])
    return missing


def _order(path: Path) -> tuple[float, str]:
    number = re.match(r"\d+", path.name)
    return int(number[0]) if number else float("inf"), path.name
