"""Immutable copies of an app's folder, each tied to the worker that runs it.

A release is `<id>/`, the code, and `<id>.json`. The JSON file is written last and removed
first, so a folder without one is debris from an interrupted copy or prune.
"""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec

from pcx_supervisor import durable
from pcx_supervisor.config.paths import make_traversable
from pcx_supervisor.errors import SupervisorError
from pcx_supervisor.releases import source
from pcx_supervisor.releases.program import Program, read_pin

_ID_LENGTH = 12


class _Manifest(msgspec.Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    content: str
    worker: str
    worker_version: str
    worker_commit: str
    pin: str | None


@dataclass(frozen=True)
class Release:
    id: str
    folder: Path
    content: str
    program: Program
    pin: str | None

    @property
    def worker(self) -> Path:
        return self.program.path

    @property
    def worker_version(self) -> str:
        return self.program.version


class Releases:
    """One app's releases. Every method but `load` copies or deletes: call it on a thread."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def load(self, release_id: str) -> Release:
        manifest = durable.read_json(self._manifest_file(release_id), _Manifest)
        folder = self._folder / release_id
        if manifest is None or not folder.is_dir():
            raise SupervisorError(f"release {release_id} is no longer in {self._folder}")
        program = Program(Path(manifest.worker), manifest.worker_version, manifest.worker_commit)
        return Release(release_id, folder, manifest.content, program, manifest.pin)

    def stage(self, files: list[source.SourceFile], program: Program) -> Release:
        """Returns the release of these files and this worker, and copies it if it is new."""
        release_id = _name(source.content_hash(files), program)
        if self._exists(release_id):
            os.utime(self._manifest_file(release_id))
            return self.load(release_id)
        make_traversable(self._folder)
        draft = Path(tempfile.mkdtemp(prefix=".draft-", dir=self._folder))
        try:
            copy_files(files, draft, sync=True)
            # Named by what was copied, in case the source was edited meanwhile.
            content = source.content_hash(source.list_files(draft))
            release_id = _name(content, program)
            manifest = _Manifest(
                content=content,
                worker=str(program.path),
                worker_version=program.version,
                worker_commit=program.commit,
                pin=read_pin(draft),
            )
            if not self._exists(release_id):
                shutil.rmtree(self._folder / release_id, ignore_errors=True)
                draft.rename(self._folder / release_id)
                durable.write_json(self._manifest_file(release_id), manifest)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return self.load(release_id)

    def prune(self, keep: int, protect: Collection[str | None]) -> None:
        """Keeps the `keep` most recently staged releases, and the protected ones."""
        manifests = sorted(self._folder.glob("*.json"), key=lambda file: -file.stat().st_mtime_ns)
        for manifest in manifests[keep:]:
            if manifest.stem not in protect:
                manifest.unlink()
        for folder in self._folder.glob("*/"):
            if not self._exists(folder.name):
                shutil.rmtree(folder, ignore_errors=True)

    def _exists(self, release_id: str) -> bool:
        return self._manifest_file(release_id).exists() and (self._folder / release_id).is_dir()

    def _manifest_file(self, release_id: str) -> Path:
        return self._folder / f"{release_id}.json"


def copy_files(files: list[source.SourceFile], target: Path, *, sync: bool = False) -> None:
    """Makes read-only copies, which any user who can enter the parent folder can read."""
    folders = {target}
    for file in files:
        copy = target / file.name
        copy.parent.mkdir(parents=True, exist_ok=True)
        folders.update(target / parent for parent in Path(file.name).parents)
        shutil.copyfile(file.path, copy)
        copy.chmod(0o555 if file.executable else 0o444)
    for folder in folders:
        folder.chmod(0o755)
    if sync:
        for path in [*(target / file.name for file in files), *folders]:
            durable.fsync_path(path)


def _name(content: str, program: Program) -> str:
    return hashlib.sha256(repr((content, *map(str, program))).encode()).hexdigest()[:_ID_LENGTH]
