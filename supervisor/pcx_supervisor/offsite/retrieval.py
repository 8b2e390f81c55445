"""Chooses a copy in the bucket, downloads it, and has a worker check it and make it a backup."""

import contextlib
import dataclasses
import math
import random
import shutil
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec
import trio

from pcx_supervisor import protocol
from pcx_supervisor.backups.folders import MANIFEST
from pcx_supervisor.config.environment import base_environment
from pcx_supervisor.config.paths import make_traversable
from pcx_supervisor.config.values import format_size
from pcx_supervisor.errors import SupervisorError, WorkerError
from pcx_supervisor.lifecycle.app import App
from pcx_supervisor.offsite import litestream
from pcx_supervisor.offsite.archive import (
    FILE_LIST,
    STORAGE,
    Archive,
    BackupManifest,
    FileChanges,
    Segment,
    chain,
)
from pcx_supervisor.offsite.bucket import Damaged, for_each
from pcx_supervisor.offsite.grants import fetch_grants
from pcx_supervisor.offsite.local_files import StoredFile
from pcx_supervisor.processes import limits
from pcx_supervisor.processes.oneshot import run_once
from pcx_supervisor.processes.spawn import Launch
from pcx_supervisor.processes.timeouts import database_bytes, stall_timeout
from pcx_supervisor.processes.unix_user import allow_traversal, find_user, make_private_folder
from pcx_supervisor.releases.program import find_worker

# A drill sees that every stored file is there, and reads back this many.
SAMPLED_FILES = 100
_HEADROOM_BYTES = 64 * 1024 * 1024


@dataclass(frozen=True)
class Copy:
    """A backup in the bucket, or a replica up to the last of `segments`."""

    name: str
    time: float
    segments: list[Segment] = field(default_factory=list)
    warning: str | None = None
    """Says that later writes were sent too, and are lost."""

    def __str__(self) -> str:
        moment = datetime.fromtimestamp(self.time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        return f"the {'replica' if self.segments else f'backup {self.name}'} as of {moment}"


@dataclass(frozen=True)
class Download:
    copy: Copy
    folder: Path
    lost_files: list[str]
    has_grants: bool


async def replica_copy(archive: Archive, name: str, *, at: float, txid: float) -> Copy | None:
    """Returns a replica as it was at a time or a transaction. Raises if its start is lost."""
    found = [s for s in await archive.segments(name) if s.millis <= at * 1000 and s.last <= txid]
    if not found:
        return None
    if not (segments := chain(found)):
        raise Damaged(f"the replica {name} has lost its first part")
    last = segments[-1]
    gap = f"the replica {name} has lost transaction {last.last + 1}, so later writes are lost too"
    whole = last.last == max(segment.last for segment in found)
    return Copy(name, last.millis / 1000, segments, None if whole else gap)


async def copies(archive: Archive, at: float | None) -> list[Copy]:
    """Lists the backups and the last two replicas from before `at`, newest first."""
    at, found, lost = math.inf if at is None else at, list[Copy](), None
    for name in reversed(await archive.replicas()):
        try:
            if copy := await replica_copy(archive, name, at=at, txid=math.inf):
                found.append(copy)
        except Damaged as error:
            lost = lost if found else str(error)
        if len(found) == 2:
            break
    # Replicas are ordered by their leases, which no clock can upset.
    for name, made in (await archive.backups()).items():
        if made <= at:
            place = next((n for n, copy in enumerate(found) if copy.time < made), len(found))
            found.insert(place, Copy(name, made))
    warning = lost or next((copy.warning for copy in found if copy.segments), None)
    return [dataclasses.replace(copy, warning=warning) for copy in found[:1]] + found[1:]


@contextlib.asynccontextmanager
async def downloaded(
    app: App, archive: Archive, copy: Copy, *, sample: bool = False
) -> AsyncIterator[Download]:
    """Puts a copy in a scratch folder of the app's. With `sample`, only some of its files."""
    scratch = app.paths.offsite / ("drill" if sample else "recovery")
    folder, user = scratch / "offsite-copy", find_user(app.config.user)
    await trio.to_thread.run_sync(shutil.rmtree, scratch, True)
    make_traversable(scratch)
    folder.mkdir(mode=0o700)
    try:
        fetch = _fetch_replica if copy.segments else _fetch_backup
        files = await fetch(app, archive, copy, folder)
        lost = await _fetch_files(archive, files, folder, sample=sample)
        has_grants = await fetch_grants(archive.bucket, folder)
        kept = {name: file for name, file in files.items() if name not in lost}
        (folder / FILE_LIST).write_bytes(msgspec.json.encode(kept))
        allow_traversal(app.paths.root, user)
        await trio.to_thread.run_sync(make_private_folder, folder, user)
        if copy.segments:
            await litestream.restore(app, folder)
            await trio.to_thread.run_sync(shutil.rmtree, folder / litestream.REPLICA)
        yield Download(copy, folder, sorted(lost), has_grants)
    finally:
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(shutil.rmtree, scratch, True)


async def receive(app: App, download: Download, action: str, *flags: str) -> protocol.Received:
    """Has a worker check a download, and then `compare`, `seal` or `install` it."""
    taken = ("--taken", str(download.copy.time))
    try:
        printed = await run_worker(app, "receive", action, download.folder, *taken, *flags)
    except WorkerError as error:
        raise Damaged(str(error)) if error.code == "damaged" else error from None
    return protocol.read(protocol.Received, printed)


async def run_worker(app: App, *arguments: str | Path) -> Any:
    """Runs a command of the supervisor's own worker, since the app's may be too old to have it."""
    config, user = app.config, find_user(app.config.user)
    await trio.to_thread.run_sync(make_private_folder, config.data_dir, user)
    worker = find_worker(dataclasses.replace(config, worker=None))
    launch = Launch(
        argv=[worker, "--dir", config.data_dir, *arguments, "--json"],
        cwd=Path("/"),
        env=base_environment(),
        user=user,
        lock_file=app.paths.processes_lock,
    )
    watcher = limits.stall(stall_timeout(config))
    return (await run_once(launch, sink=app.log.write, watchers=[watcher])).result()


async def _fetch_replica(
    app: App, archive: Archive, copy: Copy, folder: Path
) -> dict[str, StoredFile]:
    prefix, txid = f"replicas/{copy.name}", copy.segments[-1].last
    size = sum(segment.size for segment in copy.segments)
    _require_space(folder, size + max(database_bytes(app.config.data_dir), copy.segments[0].size))

    async def fetch(segment: Segment) -> None:
        target = folder / litestream.REPLICA / segment.path
        await archive.bucket.download(f"{prefix}/{segment.key}", segment.size, target)

    await for_each(copy.segments, fetch)
    # A list is made after its transaction. So the first one that is not older than `txid` has the
    # files added up to then, but what it removes may still be in use.
    names, mark = sorted(await archive.bucket.sizes(f"{prefix}/files")), f"{txid:016x}.json"
    earlier = [name for name in names if name < mark]
    lists: dict[str, FileChanges] = {}

    async def read(name: str) -> None:
        lists[name] = await archive.read(f"{prefix}/files/{name}", FileChanges)

    await for_each(names[: len(earlier) + 1], read)
    files: dict[str, StoredFile] = {}
    for name, changes in sorted(lists.items()):
        files |= changes.added
        for removed in changes.removed if name < mark else ():
            files.pop(removed, None)
    return files


async def _fetch_backup(
    app: App, archive: Archive, copy: Copy, folder: Path
) -> dict[str, StoredFile]:
    prefix = f"backups/{copy.name}"
    manifest = await archive.read(f"{prefix}/{MANIFEST}", BackupManifest)
    sizes, digests = await archive.bucket.sizes(prefix), {}
    _require_space(folder, sum(sizes.values()))
    for name in sizes.keys() - {MANIFEST}:
        target = folder / _inside(name)
        digests[name] = await archive.bucket.download(f"{prefix}/{name}", sizes[name], target)
    expected = {"data.db": manifest.database_sha256, FILE_LIST: manifest.file_list_sha256}
    for name, sha256 in expected.items():
        if digests.get(name) != sha256:
            how = "has changed" if name in digests else "is missing"
            raise Damaged(f"{archive.bucket.url}/{prefix}/{name} {how}")
    return msgspec.json.decode((folder / FILE_LIST).read_bytes(), type=dict[str, StoredFile])


async def _fetch_files(
    archive: Archive, files: dict[str, StoredFile], folder: Path, *, sample: bool
) -> set[str]:
    """Downloads stored files. Returns the names of those that are missing or damaged."""
    present = await archive.bucket.sizes("files") if files else {}
    lost = {name for name, file in files.items() if present.get(file.sha256) != file.size}
    wanted = sorted(files.keys() - lost)
    if sample:
        wanted = random.sample(wanted, min(len(wanted), SAMPLED_FILES))
    _require_space(folder, sum(files[name].size for name in wanted))

    async def fetch(name: str) -> None:
        file, target = files[name], folder / STORAGE / _inside(name)
        with contextlib.suppress(Damaged):
            found = await archive.bucket.download(f"files/{file.sha256}", file.size, target)
            if found == file.sha256:
                return
        target.unlink(missing_ok=True)
        lost.add(name)

    await for_each(wanted, fetch)
    if sample:
        # With the damaged ones gone, they are sent again.
        await archive.bucket.delete(
            [f"files/{s}" for s in {files[n].sha256 for n in lost} if s in present]
        )
    return lost


def _inside(name: str) -> str:
    if name.startswith("/") or ".." in PurePosixPath(name).parts or "\0" in name:
        raise Damaged(f"the copy names {name!r}, which is outside its folder")
    return name


def _require_space(folder: Path, size: int) -> None:
    if (free := shutil.disk_usage(folder).free) < size + _HEADROOM_BYTES:
        raise SupervisorError(
            f"not enough disk space at {folder.parent}: this needs"
            f" {format_size(size + _HEADROOM_BYTES)} and {format_size(free)} is free"
        )
