"""An app's source folder: which of its files make a release, and their hash."""

import functools
import hashlib
import os
import stat
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from pcx_supervisor.config.model import AppConfig
from pcx_supervisor.errors import SupervisorError
from pcx_supervisor.processes.unix_user import find_user

# The record that `update-source` keeps. It is not code, so no release has it.
ORIGIN_FILE = ".pcx-origin.json"
# fmt: off
_LEFT_OUT = frozenset({
    "pb_data", ".git", ".hg", ".env", ".venv", ".DS_Store", "__pycache__", ".cache",
    ".hypothesis", ".mypy_cache", ".pytest_cache", ".ruff_cache", ORIGIN_FILE,
})
# fmt: on
_LEFT_OUT_PREFIXES = (".env.", ".#")
_LEFT_OUT_SUFFIXES = (".env", ".secret", ".pyc", ".swp", "~")
MAX_FILES = 50_000
MISSING_FOLDER_REMEDY = "correct `path`, which starts at the folder of the configuration file"


class SourceFile(NamedTuple):
    name: str  # Relative to the folder.
    path: Path
    status: os.stat_result

    @property
    def executable(self) -> bool:
        return bool(self.status.st_mode & stat.S_IXUSR)


def app_files(app: AppConfig, state_dir: Path) -> list[SourceFile]:
    """Lists the app's code, without the data and secrets that may lie in its folder."""
    if not app.path.is_dir():
        raise SupervisorError(f"{app.path} is not a folder; {MISSING_FOLDER_REMEDY}")
    secret = app.google.client_secret_file if app.google else None
    private = (app.data_dir, state_dir, app.env_file, secret, app.offsite and app.offsite.env_file)
    files = list_files(app.path, without=[path for path in private if path])
    if user := find_user(app.user):
        root = app.path.resolve()
        for file in files:
            if not file.path.is_relative_to(root) and not user.can_read(file.path):
                raise SupervisorError(
                    f"{app.path / file.name} leads to {file.path}, which {user.name} cannot"
                    " read; remove the link, or copy the file into the app's folder"
                )
    return files


def list_files(folder: Path, without: Collection[Path] = ()) -> list[SourceFile]:
    """Lists a folder's files. Links are followed, so that no release points outside itself."""
    # Resolved once: a `current` link that is swapped midway must not mix two versions.
    root = folder.resolve()
    files = []
    for file in _walk(root, "", {path.resolve() for path in without}, (root,)):
        files.append(file)
        if len(files) > MAX_FILES:
            raise SupervisorError(
                f"{folder} holds more than {MAX_FILES} files; name the app's own folder in `path`"
            )
    return files


def content_hash(files: list[SourceFile]) -> str:
    whole = hashlib.sha256()
    for file in files:
        status = file.status
        stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        whole.update(os.fsencode(file.name) + bytes([0, file.executable]))
        whole.update(_file_hash(file.path, stamp))
    return whole.hexdigest()


@functools.lru_cache(maxsize=4096)
def _file_hash(path: Path, _stamp: tuple[int, ...]) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _walk(
    folder: Path, prefix: str, without: set[Path], ancestors: tuple[Path, ...]
) -> Iterator[SourceFile]:
    for path in sorted(folder.iterdir()):
        name = prefix + path.name
        if _is_left_out(path.name, prefix):
            continue
        real = Path(os.path.realpath(path)) if path.is_symlink() else path
        if real in without:
            continue
        if not real.exists():
            raise SupervisorError(f"{path} is a link to nothing; mend it or remove it")
        status = real.stat()
        if stat.S_ISREG(status.st_mode):
            yield SourceFile(name, real, status)
        elif stat.S_ISDIR(status.st_mode):
            if real in ancestors:
                raise SupervisorError(f"{path} links to a folder that contains it; remove the link")
            yield from _walk(real, f"{name}/", without, (*ancestors, real))


def _is_left_out(name: str, parent: str) -> bool:
    # Hooks may `require` packages, and pages may link to them; elsewhere they are build tools.
    if name == "node_modules":
        return not parent.startswith(("pb_hooks/", "pb_public/"))
    return (
        name in _LEFT_OUT
        or name.startswith(_LEFT_OUT_PREFIXES)
        or name.endswith(_LEFT_OUT_SUFFIXES)
    )
