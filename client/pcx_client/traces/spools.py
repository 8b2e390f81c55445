"""Reads traces from spool files, rotated and compressed ones included, while a worker writes."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from datetime import datetime
from io import BufferedIOBase
from pathlib import Path
from typing import Any

from pcx_client.arguments import parse_json
from pcx_client.errors import UsageError
from pcx_client.output import say

Trace = dict[str, Any]

FORMAT_VERSION = 1
_ROTATED = re.compile(r"(?P<plain>(?P<spool>.+)\.(1|\d{8}T\d{12}Z))(\.gz)?")
_TEXT, _NUMBER = (str,), (int, float)
_TRACE_FIELDS = {
    "request_id": _TEXT,
    "service": _TEXT,
    "method": _TEXT,
    "route": _TEXT,
    "started_at": _TEXT,
    "duration_ms": _NUMBER,
    "status": (int,),
    "spans": (list,),
}
_SPAN_FIELDS = {"name": _TEXT, "offset_ms": _NUMBER, "duration_ms": _NUMBER}
_MOST_COMPLAINTS = 10


class SpoolReader:
    """Yields each trace once. What it cannot read is named on stderr and counted."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.unreadable = 0
        self._spools = [spool for path in paths for spool in _spools_at(path)]

    def __iter__(self) -> Iterator[Trace]:
        seen = set()
        for spool in self._spools:
            for trace in self._read_spool(spool):
                key = (trace["service"], trace["request_id"])
                if key not in seen:
                    seen.add(key)
                    yield trace

    def _read_spool(self, spool: Path) -> Iterator[Trace]:
        with ExitStack() as stack:
            # Opened before the listing: a rotation between the two then repeats lines, which we
            # notice, where the other order would skip them.
            live = None
            with suppress(FileNotFoundError):
                live = stack.enter_context(_open(spool))
            for plain in _rotated_files(spool):
                # It may be compressed, or pruned, at any moment.
                for path in (plain, Path(f"{plain}.gz")):
                    with suppress(FileNotFoundError), _open(path) as file:
                        yield from self._read_file(path, file)
                        break
            if live:
                yield from self._read_file(spool, live)

    def _read_file(self, path: Path, file: BufferedIOBase) -> Iterator[Trace]:
        try:
            for number, line in enumerate(file, 1):
                try:
                    yield _parse(line)
                except (ValueError, RecursionError) as error:
                    # A last line without its end is still being written.
                    if line.strip() and (line.endswith(b"\n") or not line.startswith(b"{")):
                        self._complain(f"{path}:{number}: {error}")
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            self._complain(f"the rest of {path}: {error}")

    def _complain(self, problem: str) -> None:
        self.unreadable += 1
        if self.unreadable <= _MOST_COMPLAINTS:
            say(f"pcx: skipped {problem}")


def _spools_at(path: Path) -> list[Path]:
    if path.is_dir():
        names = {_live_name(file.name) for file in path.iterdir()}
        spools = [path / name for name in sorted(names) if name.endswith((".jsonl", ".ndjson"))]
        if not spools:
            raise UsageError(f"{path} holds no .jsonl file; name the spool itself")
        return spools
    if not path.exists() and not (path.parent.is_dir() and _rotated_files(path)):
        raise UsageError(f"there is no spool at {path}")
    return [path]


def _live_name(name: str) -> str:
    match = _ROTATED.fullmatch(name)
    return match["spool"] if match else name


def _rotated_files(spool: Path) -> list[Path]:
    """A spool's rotated files, oldest first, each by its name before compression."""
    matches = filter(None, (_ROTATED.fullmatch(path.name) for path in spool.parent.iterdir()))
    names = {match["plain"] for match in matches if match["spool"] == spool.name}
    return [spool.with_name(name) for name in sorted(names)]


def _open(path: Path) -> BufferedIOBase:
    return gzip.GzipFile(path) if path.suffix == ".gz" else path.open("rb")


def _parse(line: bytes) -> Trace:
    trace: Trace = parse_json(line.decode(json.detect_encoding(line)))
    if not isinstance(trace, dict) or trace.get("version") != FORMAT_VERSION:
        raise ValueError(f"not a trace of version {FORMAT_VERSION}")
    _require(trace, _TRACE_FIELDS)
    for span in trace["spans"]:
        _require(span, _SPAN_FIELDS)
    if datetime.fromisoformat(trace["started_at"]).tzinfo is None:
        raise ValueError("started_at has no time zone")
    return trace


def _require(value: Any, fields: dict[str, Any]) -> None:
    for name, types in fields.items():
        if not isinstance(value, dict) or type(value.get(name)) not in types:
            raise ValueError(f"{name} is missing or of the wrong type")
