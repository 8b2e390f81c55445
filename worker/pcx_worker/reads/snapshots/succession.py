"""Passes the files of snapshots from a worker that stops to the next one of the same database.

The manifest carries the database's stamp. If the next worker started on the same stamp, it knows
every change since. If not, the database may have been restored, migrated or written by any
program, and each table is compared whole before its first use.
"""

import time

import apsw
import msgspec
from msgspec import Struct

from pcx_worker import __version__
from pcx_worker.reads.snapshots.cache import Entry, SnapshotCache
from pcx_worker.reads.snapshots.folder import SpillFolder
from pcx_worker.reads.snapshots.journal import Journal
from pcx_worker.reads.snapshots.snapshot import CopiedTable

FORMAT = f"1 pcx {__version__} sqlite {apsw.sqlite_lib_version()}"


class KeptFile(Struct):
    name: str
    size: int
    kind: tuple[str, str]
    is_clone: bool
    tables: dict[str, CopiedTable]


class Manifest(Struct):
    format: str
    stamp: str
    booted_at: float
    """The files are never synced, so they count only until the host restarts."""
    files: list[KeptFile]


def detach(entry: Entry, journal: Journal) -> KeptFile | None:
    """Empties a locked snapshot but spares its file, and describes that."""
    snapshot, storage = entry.snapshot, entry.snapshot.storage
    if not (storage.file and snapshot.held) or storage.lost:
        return None
    snapshot.wait_for_readers()
    tables = snapshot.for_successor(journal)
    kept = KeptFile(storage.file.name, storage.disk_bytes, entry.kind, entry.is_clone, tables)
    storage.give_up()
    snapshot.clear()
    return kept


def leave(folder: SpillFolder, stamp: str, kept: list[KeptFile]) -> None:
    manifest = Manifest(FORMAT, stamp, _booted_at(), kept)
    folder.leave([file.name for file in kept], msgspec.msgpack.encode(manifest))


def inherit(folder: SpillFolder, cache: SnapshotCache, stamp: str) -> None:
    """Adds the predecessors' files to the cache. `stamp` is the one that the journal began on."""
    for encoded, files in folder.inherit():
        try:
            manifest = msgspec.msgpack.decode(encoded, type=Manifest)
        except msgspec.DecodeError:
            manifest = Manifest("", "", 0, [])
        usable = manifest.format == FORMAT and abs(manifest.booted_at - _booted_at()) < 1
        for kept in manifest.files if usable else ():
            if kept.name in files and files[kept.name].stat().st_size == kept.size:
                entry = cache.new(kept.kind)
                entry.is_clone = kept.is_clone
                entry.snapshot.storage.take(files.pop(kept.name))
                entry.snapshot.held = {
                    name: table if stamp and stamp == manifest.stamp else table.outdated()
                    for name, table in kept.tables.items()
                }
                with cache.using(entry):
                    pass
        for unknown in files.values():
            unknown.unlink()


def _booted_at() -> float:
    return time.time() - time.monotonic()
