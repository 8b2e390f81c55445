"""Reads and writes JSON files so that they are whole after a crash or a power cut."""

import os
from pathlib import Path
from typing import TypeVar

import msgspec

from pcx_supervisor.errors import SupervisorError

T = TypeVar("T")


def fsync_path(path: Path) -> None:
    """Flushes a file's bytes, or a folder's entries."""
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def write_json(path: Path, value: object) -> None:
    """Replaces `path` in one step with a file of mode 0600."""
    draft = path.with_name(f".{path.name}.draft")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    fsync_path(path.parent)


def read_json(path: Path, kind: type[T]) -> T | None:
    """Returns the stored value, or None if there is no such file."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except FileNotFoundError:
        return None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise SupervisorError(
            f"{path} is damaged, or was written by a newer version of pcx: {error}"
        ) from None
