"""Carries a worker's output to its log file without ever making the worker wait."""

import json
from collections import deque
from collections.abc import Callable
from pathlib import Path

import trio

from pcx_supervisor.config.model import Logs
from pcx_supervisor.errors import explain
from pcx_supervisor.logs.files import RotatingFile, parse_log_line
from pcx_supervisor.logs.history import timestamp
from pcx_supervisor.logs.logger import log

MAX_LINE_BYTES = 64 * 1024
MAX_BACKLOG_BYTES = 1024 * 1024
# With the backlog, this holds a flooding worker to about 20 MiB a second of disk writes.
_PAUSE_BETWEEN_WRITES = 0.05
_REMEMBERED_CHUNKS = 8


class AppLog:
    """One app's log. What the disk cannot take in time is dropped, and counted."""

    def __init__(self, app: str, file: Path, policy: Callable[[], Logs]) -> None:
        self.dropped_lines = 0
        self._app = app
        self._file = RotatingFile(file)
        self._policy = policy
        self._backlog = bytearray()
        self._unreported = 0
        self._failing = False
        self._wake = trio.Event()

    def write(self, lines: bytes) -> None:
        if len(self._backlog) + len(lines) > MAX_BACKLOG_BYTES:
            self._drop(lines)
        else:
            self._backlog += lines
        self._wake.set()

    def note(self, message: str, level: str = "info") -> None:
        """Adds a line of the supervisor's own, such as why a worker ended."""
        entry = {"timestamp": timestamp(), "level": level, "event": message, "by": "supervisor"}
        self._backlog += json.dumps(entry).encode() + b"\n"
        self._wake.set()

    async def run(self) -> None:
        try:
            while True:
                await self._wake.wait()
                await self.flush()
                await trio.sleep(_PAUSE_BETWEEN_WRITES)
        finally:
            with trio.CancelScope(shield=True):
                await self.flush()

    async def flush(self) -> None:
        if self._unreported and not self._failing:
            self.note(f"dropped {self._unreported} lines that the log could not take", "warning")
            self._unreported = 0
        self._wake = trio.Event()
        lines, self._backlog, policy = bytes(self._backlog), bytearray(), self._policy()
        if not lines:
            return
        try:
            with trio.CancelScope(shield=True):
                await trio.to_thread.run_sync(
                    lambda: self._file.append(lines, max_size=policy.max_size, keep=policy.keep)
                )
            self._failing = False
        except OSError as error:
            self._drop(lines)
            if not self._failing:
                log.error("cannot write the app's log", app=self._app, error=explain(error))
            self._failing = True

    def _drop(self, lines: bytes) -> None:
        count = lines.count(b"\n")
        self.dropped_lines += count
        self._unreported += count


class OutputReader:
    """Cuts one process's output into whole lines, and remembers the last of them."""

    def __init__(self, sink: Callable[[bytes], None]) -> None:
        self._sink = sink
        self._recent: deque[bytes] = deque(maxlen=_REMEMBERED_CHUNKS)

    async def drain(self, stream: trio.abc.ReceiveStream) -> None:
        partial = b""
        try:
            async for chunk in stream:
                whole, newline, partial = (partial + chunk).rpartition(b"\n")
                if newline:
                    self._emit(whole + newline)
                while len(partial) >= MAX_LINE_BYTES:
                    self._emit(partial[:MAX_LINE_BYTES] + b"\n")
                    partial = partial[MAX_LINE_BYTES:]
        finally:
            if partial:
                self._emit(partial + b"\n")

    def last_error(self) -> str:
        """Returns the last line that is not routine, where a dying process names the cause."""
        for line in reversed(b"".join(self._recent).decode(errors="replace").split("\n")):
            entry = parse_log_line(line)
            if entry is None and line.strip():
                return line.strip()[:500]
            if entry and entry.get("level") in ("error", "critical"):
                return ": ".join(str(entry[key]) for key in ("event", "error") if key in entry)
        return ""

    def _emit(self, lines: bytes) -> None:
        self._recent.append(lines)
        self._sink(lines)
