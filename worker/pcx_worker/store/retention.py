"""Deletes stored files without spoiling a backup in progress.

A backup copies the database first and the files after it, so a file that the copy names may be
deleted before its turn. The backup therefore makes a folder under `.pcx/retained` beforehand, and
every deletion leaves a link there. Files never change, so a link is as good as a copy.
"""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pcx_worker.store import paths
from pcx_worker.store.durability import sync_directory, sync_file


def discard(data_dir: Path, path: Path) -> None:
    """Delete a file or folder under `storage`. It need not exist."""
    storage = data_dir / paths.STORAGE
    with suppress(FileNotFoundError):
        for holder in list((data_dir / paths.PRIVATE / paths.RETAINED).iterdir()):
            for file in files_under(path):
                _retain(file, holder, file.relative_to(storage))
    delete_path(path)


def is_retaining(data_dir: Path) -> bool:
    return any((data_dir / paths.PRIVATE / paths.RETAINED).glob("*"))


def delete_path(path: Path) -> None:
    """Delete a file or folder, which need not exist."""
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def files_under(path: Path) -> Iterator[Path]:
    """Yield every file at or below `path`. One that is deleted meanwhile may be left out."""
    if path.is_file():
        yield path
        return
    for folder, _, names in os.walk(path, onerror=_unless_missing, followlinks=True):
        yield from (Path(folder, name) for name in names)


def link_or_copy(source: Path, target: Path) -> None:
    if not _link(source, target):
        shutil.copy2(source, target)


def _link(source: Path, target: Path) -> bool:
    try:
        os.link(source, target)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.EEXIST):
            raise
        return False
    return True


def _retain(file: Path, holder: Path, relative: Path) -> None:
    # One level at a time, so that a holder that has just been removed is not made again.
    with suppress(FileNotFoundError, FileExistsError):
        for parent in reversed(relative.parents[:-1]):
            (holder / parent).mkdir(exist_ok=True)
        if not _link(file, holder / relative):
            _copy_whole(file, holder, relative)


def _copy_whole(file: Path, holder: Path, relative: Path) -> None:
    """Copy a file into a holder atomically, since a backup prefers that copy to the original."""
    private, target = holder.parent.parent, holder / relative
    with tempfile.TemporaryDirectory(dir=private) as folder:
        draft = Path(shutil.copy2(file, folder))
        with draft.open("rb") as copy:
            sync_file(copy.fileno())
        draft.replace(target)
    # The original is on another file system, which may well record its deletion sooner.
    for parent in target.relative_to(private).parents:
        sync_directory(private / parent)


def _unless_missing(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error
