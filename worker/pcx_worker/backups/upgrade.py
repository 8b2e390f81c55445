"""Saves, replaces and puts back an app's data in an upgrade, a restore or a rollback.

`save` makes the point to return to. It is quick, since writes wait for it: stored files are not
copied yet, only kept from deletion. Afterwards either `finish` turns it into a checked backup, or
`undo` returns to it and `drop` removes it. Those three can be repeated after a crash.
"""

from pathlib import Path

import msgspec

from pcx_worker.backups import copies
from pcx_worker.backups.catalog import MANIFEST, Backup, list_backups
from pcx_worker.backups.making import copy_grants, free_name, remove_folders, seal, store_files
from pcx_worker.backups.revocations import keep_revocations
from pcx_worker.backups.space import require_space
from pcx_worker.errors import CommandError
from pcx_worker.store import paths
from pcx_worker.store.durability import sync_directory, write_atomically
from pcx_worker.store.gate import WriteGate
from pcx_worker.store.retention import discard, files_under, link_or_copy


class DataUpgrade:
    def __init__(self, data_dir: Path) -> None:
        self._data_dir = data_dir
        self._database = data_dir / paths.DATABASE
        self._storage = data_dir / paths.STORAGE
        # Released workers use this folder too, in the same upgrade.
        self._retained = paths.private(data_dir, paths.RETAINED) / "changeover"
        self._incoming = paths.private(data_dir, paths.INCOMING)
        self._added = self._incoming / "added.json"

    def stage(self, backup: Backup) -> None:
        """Check a backup and copy it next to the data, so that `install` only has to rename."""
        backup.verify()
        remove_folders(self._incoming)
        needed = {
            name: file.size
            for name, file in backup.files().items()
            if not _holds(self._storage / name, file.sha256)
        }
        require_space((self._data_dir, backup.manifest.database_bytes + sum(needed.values())))
        copies.copy_durably(backup.database, self._incoming / paths.DATABASE)
        for name in needed:
            copies.copy_durably(backup.storage / name, self._incoming / paths.STORAGE / name)

    def save(self, folder: Path) -> Path | None:
        """Copy the database into `folder`, and retain files. Returns the copy if it can be read."""
        remove_folders(self._retained)
        self._retained.mkdir(parents=True)
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700)
        copy = folder / paths.DATABASE
        readable = self._database.exists() and copies.copy_held(self._database, copy)
        copy_grants(self._data_dir, folder)
        sync_directory(folder)
        sync_directory(folder.parent)
        return copy if readable else None

    def keep_revocations(self, backup: Backup) -> None:
        """Take out of a staged backup the access that has been revoked since. Hold writes first."""
        keep_revocations(self._incoming / paths.DATABASE, backup, self._data_dir)

    def install(self, backup: Backup) -> None:
        """Replace the data with a staged backup, file by file: `storage` may be a mount point.

        Files are added first and deleted last, so whichever database is there has all of its own.
        """
        self.keep_revocations(backup)
        wanted = backup.files()
        present = {str(path.relative_to(self._storage)) for path in files_under(self._storage)}
        write_atomically(self._added, msgspec.json.encode(sorted(wanted.keys() - present)))
        for name in wanted:
            staged = self._incoming / paths.STORAGE / name
            if not staged.exists() and name not in present:
                copies.copy_durably(backup.storage / name, staged)
            if staged.exists():
                discard(self._data_dir, self._storage / name)
                self._place(staged, name)
        copies.put_in_place(self._incoming / paths.DATABASE, self._database)
        # The grants that are here stay: the backup's may have been revoked since.
        grants = paths.private(self._data_dir, paths.GRANTS)
        known = [each for each in list_backups(backup.folder.parent) if each.manifest.grants_sha256]
        if known and not grants.exists():
            copies.put_back(known[-1].grants, grants)
        for name in present - wanted.keys():
            discard(self._data_dir, self._storage / name)

    def undo(self, folder: Path) -> None:
        if not folder.is_dir():
            raise CommandError(f"cannot put the data back: its copy {folder} has gone")
        if (copy := folder / paths.DATABASE).exists():
            copies.put_back(copy, self._database)
        else:
            copies.remove_database(self._database)
        added = self._added_files()
        for name in added:
            (self._storage / name).unlink(missing_ok=True)
        for path in files_under(self._retained):
            if (name := str(path.relative_to(self._retained))) not in added:
                self._place(path, name)

    def drop(self, folder: Path | None) -> None:
        paths.private(self._data_dir, paths.HOLD_MARKER).unlink(missing_ok=True)
        remove_folders(
            self._retained, self._incoming, paths.private(self._data_dir, paths.REHEARSAL)
        )
        if folder and not (folder / MANIFEST).exists():
            remove_folders(folder)

    def finish(self, folder: Path, *, kind: str, release: str) -> Backup | Path | None:
        saved = self.seal(folder, kind=kind, release=release)
        self.drop(folder)
        return saved

    def seal(self, folder: Path, *, kind: str, release: str) -> Backup | Path | None:
        """Turn what `save` made into a backup.

        Returns the backup, or the folder where damaged data was set aside, or None for no data.
        """
        aside = folder.with_name(f"{folder.name}.damaged")
        if folder.is_dir() and not (folder / MANIFEST).exists():
            database = folder / paths.DATABASE
            taken = (database if database.exists() else folder).stat().st_mtime
            files = store_files(folder, self._data_dir, self._retained, self._added_files())
            try:
                seal(folder, files, taken=taken, kind=kind, release=release)
            except CommandError:
                if files or database.exists():
                    folder.rename(aside)
        if (folder / MANIFEST).exists():
            return Backup(folder)
        return aside if aside.exists() else None

    def _added_files(self) -> set[str]:
        if not self._added.exists():
            return set()
        return msgspec.json.decode(self._added.read_bytes(), type=set[str])

    def _place(self, source: Path, name: str) -> None:
        target = self._storage / name
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        link_or_copy(source, target)
        copies.sync_path(target)
        for folder in target.parents[: len(Path(name).parts)]:
            sync_directory(folder)


def restore_stopped(data_dir: Path, backup: Backup, backups_dir: Path) -> Backup | Path | None:
    """Restore a backup, with the server's lock held. Returns what `seal` made of the old data."""
    upgrade, folder = DataUpgrade(data_dir), free_name(backups_dir, "restore")
    try:
        upgrade.stage(backup)
        WriteGate(data_dir).hold()
        upgrade.save(folder)
        # No journal covers a crash here, so the earlier data is made safe before it is touched.
        saved = upgrade.seal(folder, kind="restore", release="")
        try:
            upgrade.install(backup)
        except BaseException:
            upgrade.undo(saved if isinstance(saved, Path) else folder)
            raise
        return saved
    finally:
        upgrade.drop(folder)


def _holds(path: Path, sha256: str) -> bool:
    try:
        return copies.digest(path) == sha256
    except FileNotFoundError:
        return False
