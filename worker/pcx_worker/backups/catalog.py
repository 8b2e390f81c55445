"""Reads, checks and prunes finished backups."""

import shutil
import time
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path, PurePosixPath
from typing import TypeVar

import msgspec

from pcx_worker.backups.copies import check_integrity, digest
from pcx_worker.errors import CommandError
from pcx_worker.store import paths

FORMAT = 1
MANIFEST = "manifest.json"
FILE_LIST = "files.json"

T = TypeVar("T")


class Manifest(msgspec.Struct, rename="camel", frozen=True):
    version: int
    created_at: str
    kind: str
    release: str
    server_version: str
    database_bytes: int
    database_sha256: str
    files: int
    file_bytes: int
    file_list_sha256: str
    database_created: float | None = None
    """When the database was first made, in seconds since the epoch."""
    grants_sha256: str = ""
    """Empty if the app had no grants database."""


class StoredFile(msgspec.Struct, frozen=True):
    size: int
    sha256: str
    modified: int = 0
    """The original's modification time, in nanoseconds. With the size, it shows a change."""


class Backup:
    def __init__(self, folder: Path) -> None:
        if not (folder / MANIFEST).is_file():
            raise CommandError(f"{folder} is not a finished backup: it has no {MANIFEST}")
        self.folder = folder
        self.database = folder / paths.DATABASE
        self.grants = folder / paths.GRANTS
        self.storage = folder / paths.STORAGE
        if (version := self._read(MANIFEST, dict).get("version")) != FORMAT:
            raise CommandError(
                f"the backup {folder} has format {version}; this server reads {FORMAT}"
            )
        self.manifest = self._read(MANIFEST, Manifest)

    def export(self) -> dict[str, object]:
        facts: dict[str, object] = msgspec.to_builtins(self.manifest)
        return {"id": self.folder.name, "path": str(self.folder), **facts}

    def files(self) -> dict[str, StoredFile]:
        """Return the stored files, by their paths under `storage`."""
        files = self._read(FILE_LIST, dict[str, StoredFile])
        for name in files:
            if name.startswith("/") or ".." in PurePosixPath(name).parts:
                raise self._damaged(f"{FILE_LIST} names {name}, which is outside the backup")
        return files

    def verify(self) -> None:
        self._expect(self.folder / FILE_LIST, self.manifest.file_list_sha256)
        self._expect(self.database, self.manifest.database_sha256)
        if self.manifest.grants_sha256:
            self._expect(self.grants, self.manifest.grants_sha256)
        check_integrity(self.database, f"the backup {self.folder.name}")
        for name, file in self.files().items():
            self._expect(self.storage / name, file.sha256)

    def _expect(self, path: Path, sha256: str) -> None:
        name = path.relative_to(self.folder)
        if not path.is_file():
            raise self._damaged(f"{name} is missing")
        if digest(path) != sha256:
            raise self._damaged(f"{name} has changed since it was written")

    def _read(self, name: str, shape: type[T]) -> T:
        try:
            return msgspec.json.decode((self.folder / name).read_bytes(), type=shape)
        except (OSError, ValueError, msgspec.DecodeError) as error:
            raise self._damaged(f"{name} cannot be read ({error})") from error

    def _damaged(self, how: str) -> CommandError:
        return CommandError(f"the backup {self.folder.name} is damaged: {how}")


def list_backups(backups_dir: Path) -> list[Backup]:
    """Return the finished backups, oldest first."""
    found = []
    for manifest in backups_dir.glob(f"[!.]*/{MANIFEST}"):
        with suppress(CommandError):
            found.append(Backup(manifest.parent))
    return sorted(found, key=lambda backup: backup.manifest.created_at)


def timestamp(seconds: float) -> str:
    """Format a time as a manifest has it."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def prune(newest: Backup, keep: int, protected: Collection[str]) -> list[str]:
    """Keep `keep` backups of `newest`'s kind, so that one kind cannot crowd out another.

    Those of another database, and those dated in the future, are neither counted nor removed.
    """
    own, now = newest.manifest, timestamp(time.time())
    others = [
        backup
        for backup in list_backups(newest.folder.parent)
        if backup.manifest.kind == own.kind
        and backup.folder != newest.folder
        and backup.manifest.created_at <= now
        and _is_of_database(backup.manifest, own.database_created)
    ]
    surplus = others[: max(len(others) - (keep - 1), 0)]
    removed = []
    for backup in surplus:
        if backup.folder.name not in protected:
            (backup.folder / MANIFEST).unlink()
            shutil.rmtree(backup.folder)
            removed.append(backup.folder.name)
    return removed


def _is_of_database(manifest: Manifest, created: float | None) -> bool:
    if manifest.database_created is None:  # Version 0.1.0 did not record it.
        return manifest.created_at >= timestamp(min(created or 0, time.time()))
    return manifest.database_created == created
