"""Makes a backup.

1. Ask deletions to leave links behind (store/retention.py).
2. Copy the database.
3. Copy the stored files and the bucket's, then those that were deleted meanwhile. Every file that
   the database copy names is among them, and perhaps a few newer ones.
4. Check the copy, and that none of its files is missing, and only then write the manifest.

Nothing here blocks a write. The disk needs room for the database and the files that are new.
"""

import os
import shutil
import time
from collections.abc import Collection
from contextlib import suppress
from itertools import count
from pathlib import Path

import msgspec

from pcx_worker import __version__
from pcx_worker.backups import contents, copies
from pcx_worker.backups.catalog import (
    FILE_LIST,
    FORMAT,
    MANIFEST,
    Backup,
    Manifest,
    StoredFile,
    list_backups,
    timestamp,
)
from pcx_worker.backups.space import database_bytes, require_space, size_of
from pcx_worker.errors import CommandError, MissingError
from pcx_worker.files.local import ATTRIBUTES, LocalStore
from pcx_worker.files.storage import copy_file, open_bucket
from pcx_worker.files.store import FileInfo, FileStore, is_thumbnail
from pcx_worker.store import paths
from pcx_worker.store.durability import sync_directory, write_atomically
from pcx_worker.store.errors import DAMAGE
from pcx_worker.store.filelock import FileLock
from pcx_worker.store.retention import files_under


def back_up(data_dir: Path, backups_dir: Path, *, kind: str, release: str) -> Backup:
    database = data_dir / paths.DATABASE
    if not database.is_file():
        raise CommandError(f"there is no database at {database}", "missing_database")
    backups_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    lock = FileLock(paths.private(data_dir, paths.BACKUP_LOCK))
    if not lock.acquire():
        raise CommandError(f"another backup of {data_dir} is running")
    draft, retained = backups_dir / ".draft", paths.private(data_dir, paths.RETAINED) / "backup"
    try:
        remove_folders(draft, retained)
        require_space((backups_dir, backup_bytes(data_dir, backups_dir)))
        draft.mkdir(mode=0o700)
        retained.mkdir(parents=True)
        taken = time.time()
        copies.copy_online(database, draft / paths.DATABASE)
        copy_grants(data_dir, draft)
        files = store_files(draft, data_dir, retained)
        seal(draft, files, taken=taken, kind=kind, release=release)
        folder = draft.rename(free_name(backups_dir, kind))
        sync_directory(backups_dir)
        return Backup(folder)
    finally:
        remove_folders(draft, retained)
        lock.release()


def copy_grants(data_dir: Path, folder: Path) -> None:
    """Copy the grants database into a backup, if the app has one."""
    grants = paths.private(data_dir, paths.GRANTS)
    if grants.is_file() and grants.stat().st_size:
        copies.copy_online(grants, folder / paths.GRANTS)


def backup_bytes(data_dir: Path, backups_dir: Path) -> int:
    """Return the disk space that the next backup needs."""
    storage, known = data_dir / paths.STORAGE, _previous(backups_dir)[1]
    new = (path for path in files_under(storage) if str(path.relative_to(storage)) not in known)
    return database_bytes(data_dir / paths.DATABASE) + sum(map(size_of, new))


def free_name(backups_dir: Path, kind: str) -> Path:
    names = (time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(now)) for now in count(int(time.time())))
    return next(path for name in names if not (path := backups_dir / f"{name}-{kind}").exists())


def store_files(
    folder: Path, data_dir: Path, retained: Path, leave_out: Collection[str] = ()
) -> dict[str, StoredFile]:
    """Copy stored files into a backup. Of two with one name, the retained one is kept."""
    previous, known = _previous(folder.parent)
    storage = folder / paths.STORAGE
    remove_folders(storage)
    files: dict[str, StoredFile] = {}

    def copy_folder(source: Path) -> None:
        for path in files_under(source):
            name = str(path.relative_to(source))
            if name not in leave_out:
                # A file that has just been deleted turns up among the retained ones.
                with suppress(FileNotFoundError):
                    files[name] = _store(path, storage / name, previous / name, known.get(name))

    copy_folder(data_dir / paths.STORAGE)
    if listing := bucket_files(data_dir, folder / paths.DATABASE):
        bucket, found = listing
        wanted = [info for info in found if info.key not in files]
        require_space((folder, sum(info.size for info in wanted if info.key not in known)))
        for info in wanted:
            with suppress(MissingError):
                files |= _fetch(bucket, info, storage, previous, known)
    copy_folder(retained)
    for directory, _, _ in os.walk(storage):
        sync_directory(Path(directory))
    return files


def bucket_files(data_dir: Path, copy: Path) -> tuple[FileStore, list[FileInfo]] | None:
    """Return the app's bucket, if it has one, and the files in it of the collections of `copy`.

    The bucket may hold other things too, and thumbnails are made again.
    """
    if (address := contents.bucket_of(data_dir / paths.DATABASE)) is None:
        return None
    bucket, ids = open_bucket(data_dir, address), []
    with suppress(*DAMAGE, CommandError), copies.connect(copy) as connection:
        ids = list(contents.tables(connection))
    found = (info for each in ids for info in bucket.list(f"{each}/"))
    return bucket, [info for info in found if not is_thumbnail(info.key)]


def seal(
    folder: Path,
    files: dict[str, StoredFile],
    *,
    taken: float,
    kind: str,
    release: str,
    whole: bool = True,
) -> None:
    """Check the copy of the database, and write the manifest that makes `folder` a backup.

    Unless `whole` is off, every file that the database names must be there.
    """
    database = folder / paths.DATABASE
    copies.check_integrity(database, "the copy of the database")
    if whole and (lacking := contents.lacking_files(database, files)):
        raise CommandError(
            f"no backup was made: {contents.describe_lacking(lacking)}; put them back, from an"
            " earlier backup if need be, or clear the fields that name them"
        )
    write_atomically(folder / FILE_LIST, msgspec.json.encode(files))
    grants = folder / paths.GRANTS
    manifest = Manifest(
        version=FORMAT,
        created_at=timestamp(taken),
        kind=kind,
        release=release,
        server_version=__version__,
        database_bytes=database.stat().st_size,
        database_sha256=copies.digest(database),
        files=len(files),
        file_bytes=sum(file.size for file in files.values()),
        file_list_sha256=copies.digest(folder / FILE_LIST),
        database_created=contents.created(database),
        grants_sha256=copies.digest(grants) if grants.exists() else "",
    )
    write_atomically(folder / MANIFEST, msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")


def remove_folders(*folders: Path) -> None:
    for folder in folders:
        shutil.rmtree(folder, ignore_errors=True)


def _previous(backups_dir: Path) -> tuple[Path, dict[str, StoredFile]]:
    for backup in reversed(list_backups(backups_dir)):
        with suppress(CommandError):
            return backup.storage, backup.files()
    return backups_dir, {}


def _store(source: Path, target: Path, earlier: Path, known: StoredFile | None) -> StoredFile:
    status = source.stat()
    target.parent.mkdir(parents=True, exist_ok=True)
    # The target may already be a link into an earlier backup, which must not be written through.
    target.unlink(missing_ok=True)
    if known and known.size == status.st_size:
        with suppress(OSError):
            unchanged = (
                known.modified == status.st_mtime_ns or copies.digest(source) == known.sha256
            )
            # Read again, or damage to one copy would pass into every later backup.
            if unchanged and copies.digest(earlier) == known.sha256:
                os.link(earlier, target)
                return StoredFile(known.size, known.sha256, status.st_mtime_ns)
    copies.copy_durably(source, target)
    return StoredFile(target.stat().st_size, copies.digest(target), status.st_mtime_ns)


def _fetch(
    bucket: FileStore, info: FileInfo, storage: Path, previous: Path, known: dict[str, StoredFile]
) -> dict[str, StoredFile]:
    """Add a file of the bucket, with its attributes, as it would lie in the data folder."""
    names, modified = (info.key, info.key + ATTRIBUTES), int(info.modified * 1e9)
    local = LocalStore(storage)
    with suppress(OSError, KeyError):
        same = (known[info.key].size, known[info.key].modified) == (info.size, modified)
        if same and all(copies.digest(previous / name) == known[name].sha256 for name in names):
            local.path(info.key).parent.mkdir(parents=True, exist_ok=True)
            for name in names:
                os.link(previous / name, storage / name)
            return {name: known[name] for name in names}
    copy_file(bucket, local, info.key)
    return {
        name: StoredFile(size_of(storage / name), copies.digest(storage / name), modified)
        for name in names
    }
