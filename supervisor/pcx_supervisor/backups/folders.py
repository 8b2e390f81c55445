"""Backups as the supervisor sees them: folders named by time and kind, each with a manifest."""

import time
from contextlib import suppress
from itertools import count
from pathlib import Path

import msgspec

from pcx_supervisor.app import App
from pcx_supervisor.errors import SupervisorError

MANIFEST = "manifest.json"
LATEST = "latest"


class Manifest(msgspec.Struct, rename="camel", frozen=True):
    """The keys that every format keeps."""

    created_at: str
    kind: str
    release: str
    database_bytes: int
    files: int
    file_bytes: int


def finished(backups_dir: Path) -> dict[Path, Manifest]:
    """Oldest first."""
    found = {}
    for file in backups_dir.glob(f"[!.]*/{MANIFEST}"):
        with suppress(OSError, ValueError, msgspec.DecodeError):
            found[file.parent] = msgspec.json.decode(file.read_bytes(), type=Manifest)
    return dict(sorted(found.items(), key=lambda item: item[1].created_at))


async def find_backup(app: App, name: str) -> Path:
    """By id, by the absolute path of its folder, or `latest`."""
    backups_dir = await app.backups_dir()
    if name == LATEST and (known := list(finished(backups_dir))):
        return known[-1]
    if (backups_dir / name / MANIFEST).is_file():
        return backups_dir / name
    raise SupervisorError(
        f"{app.name} has no backup {name}; see `pcx-supervisor backups {app.name}`,"
        " or give the full path of a backup's folder"
    )


async def new_backup(app: App, kind: str) -> Path:
    backups_dir = await app.backups_dir()
    names = (time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(now)) for now in count(int(time.time())))
    paths = (backups_dir / f"{name}-{kind}" for name in names)
    return next(path for path in paths if not any(backups_dir.glob(f"{path.name}*")))


def database_bytes(app: App, backup: Path | None = None) -> int:
    """Of the app's database, and of a backup's if one is given. 0 if there is none."""
    files = (folder / "data.db" for folder in (app.config.data_dir, backup) if folder)
    return sum(file.stat().st_size for file in files if file.is_file())
