"""Append-only text files that stay bounded on disk and rotate between whole lines."""

import contextlib
import itertools
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_BLOCK = 64 * 1024
_FOLLOW_INTERVAL = 0.1


def _generation(file: Path, age: int) -> Path:
    return file.with_name(f"{file.name}.{age}") if age else file


class RotatingFile:
    """A file with a size limit. Older lines move to `name.1`, and so on to `name.<keep>`."""

    def __init__(self, file: Path) -> None:
        self._file = file

    def append(self, lines: bytes, *, max_size: int, keep: int) -> None:
        while lines:
            with os.fdopen(os.open(self._file, os.O_RDWR | os.O_CREAT, 0o600), "r+b") as file:
                size = file.seek(0, os.SEEK_END)
                # A full disk or a crash may have left half a line.
                if size and os.pread(file.fileno(), 1, size - 1) != b"\n":
                    size += file.write(b"\n")
                fits = lines.rfind(b"\n", 0, max(max_size - size, 0)) + 1
                if not fits and not size:
                    fits = lines.find(b"\n") + 1 or len(lines)
                file.write(lines[:fits])
            if lines := lines[fits:]:
                self._rotate(keep)

    def _rotate(self, keep: int) -> None:
        for age in itertools.count(keep):
            try:
                _generation(self._file, age).unlink()
            except FileNotFoundError:
                break
        for age in range(keep, 0, -1):
            with contextlib.suppress(FileNotFoundError):
                _generation(self._file, age - 1).rename(_generation(self._file, age))


def read_lines(file: Path, limit: int, *, newest: BinaryIO | None = None) -> list[bytes]:
    """Returns the last whole lines, across rotations, and leaves `newest` just after them."""
    lines: list[bytes] = []
    for age in itertools.count():
        if age == 0 and newest:
            lines = _tail(newest, limit)
        else:
            try:
                with _generation(file, age).open("rb") as older:
                    lines = _tail(older, limit - len(lines)) + lines
            except FileNotFoundError:
                if age:
                    break
        if len(lines) >= limit:
            break
    return lines


def follow_lines(file: Path, limit: int) -> Iterator[bytes]:
    """Yields the last lines, and then each new one as it is written."""
    current = _open_once_there(file)
    try:
        yield from read_lines(file, limit, newest=current)
        partial = b""
        while True:
            # Ask before reading: once the file is renamed, what we then read is all of it.
            rotated = _was_rotated(file, current)
            *whole, partial = (partial + current.read()).split(b"\n")
            yield from whole
            if rotated:
                current.close()
                current, partial = _open_once_there(file), b""
            else:
                time.sleep(_FOLLOW_INTERVAL)
    finally:
        current.close()


def parse_log_line(line: str) -> dict[str, object] | None:
    """Returns the structured log entry on a line, or None if it holds anything else."""
    try:
        entry = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return entry if isinstance(entry, dict) and "event" in entry else None


def _open_once_there(file: Path) -> BinaryIO:
    while True:
        try:
            return file.open("rb")
        except FileNotFoundError:
            time.sleep(_FOLLOW_INTERVAL)


def _was_rotated(file: Path, current: BinaryIO) -> bool:
    try:
        return not os.path.samestat(file.stat(), os.fstat(current.fileno()))
    except FileNotFoundError:
        return True


def _tail(file: BinaryIO, limit: int) -> list[bytes]:
    end = start = file.seek(0, os.SEEK_END)
    blocks: list[bytes] = []
    newlines = 0
    while start and newlines <= limit:
        length = min(_BLOCK, start)
        start = file.seek(start - length)
        blocks.append(file.read(length))
        newlines += blocks[-1].count(b"\n")
    *whole, partial = b"".join(reversed(blocks)).split(b"\n")
    file.seek(end - len(partial))
    return whole[-limit:] if limit else []
