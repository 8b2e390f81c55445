"""Backups as the supervisor sees them: folders named by time and kind, each with a manifest."""

import os
import time
from contextlib import suppress
from datetime import datetime
from itertools import count
from pathlib import Path

import msgspec
import trio

from pcx_supervisor.errors import SupervisorError
from pcx_supervisor.lifecycle.app import App
from pcx_supervisor.processes.unix_user import read_untrusted

MANIFEST = "manifest.json"
LATEST = "latest"
MAX_MANIFEST_BYTES = 64 * 1024
# How far ahead the clock of the host that made a backup may have been.
_CLOCK_SKEW_SECONDS = 300


class Manifest(msgspec.Struct, rename="camel", frozen=True):
    """The keys of manifest.json that every backup format keeps."""

    created_at: str
    kind: str
    release: str
    database_bytes: int
    files: int
    file_bytes: int
    database_created: float | None = None
    """When its database was first made, in seconds since the epoch."""


def read_manifest(folder: Path) -> Manifest | None:
    with suppress(OSError, ValueError, RecursionError, msgspec.DecodeError):
        text = read_untrusted(folder / MANIFEST, MAX_MANIFEST_BYTES)
        return msgspec.json.decode(text, type=Manifest)
    return None


def finished(backups_dir: Path) -> dict[Path, Manifest]:
    """Returns the folders and manifests of the finished backups, oldest first."""
    folders = (file.parent for file in backups_dir.glob(f"[!.]*/{MANIFEST}"))
    found = {folder: manifest for folder in folders if (manifest := read_manifest(folder))}
    return dict(sorted(found.items(), key=lambda item: item[1].created_at))


def latest(backups: dict[Path, Manifest], began_empty_at: float | None) -> Path | None:
    """Picks the newest backup, of `finished` ones, that is not dated in the future.

    On a new host an app may begin empty, and be backed up, before its backups are copied in. So
    those of a database that began empty here come after all others.
    """
    ranks = {}
    for folder, manifest in backups.items():
        with suppress(ValueError):
            made = datetime.fromisoformat(manifest.created_at).timestamp()
            began_here = began_empty_at and (manifest.database_created or 0) >= began_empty_at
            if made <= time.time() + _CLOCK_SKEW_SECONDS:
                ranks[folder] = (not began_here, made)
    return max(ranks, key=ranks.__getitem__, default=None)


async def find_backup(app: App, name: str) -> Path:
    """Finds a backup by its id, by the absolute path of its folder, or as `latest`."""
    backups_dir = await app.backups_dir()
    if name == LATEST and (known := await trio.to_thread.run_sync(finished, backups_dir)):
        if newest := latest(known, app.saved.began_empty_at):
            return newest
        raise SupervisorError(
            f"every backup of {app.name} is dated in the future; check the clock, or name one"
        )
    if (backups_dir / name / MANIFEST).is_file():
        return backups_dir / name
    raise SupervisorError(
        f"{app.name} has no backup {name}; see `pcx-supervisor backups {app.name}`,"
        " or give the full path of a backup's folder"
    )


async def new_backup(app: App, kind: str) -> Path:
    backups_dir = await app.backups_dir()
    # Damaged data is set aside under its name with a suffix.
    taken = {Path(name).stem for name in await trio.to_thread.run_sync(os.listdir, backups_dir)}
    names = (time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(now)) for now in count(int(time.time())))
    paths = (backups_dir / f"{name}-{kind}" for name in names)
    return next(path for path in paths if path.name not in taken)
