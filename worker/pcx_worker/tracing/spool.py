"""File delivery: requests queue their traces, and one thread encodes and writes them."""

import threading
from collections import deque
from collections.abc import Mapping
from pathlib import Path

from pcx_worker.config.model import TracingConfig
from pcx_worker.errors import StartupError
from pcx_worker.log import log
from pcx_worker.tracing import archives
from pcx_worker.tracing.spool_file import Rotation, SpoolFile, UnsafeSpoolError
from pcx_worker.tracing.trace import DropCounter, Trace

# About 8,000 traces without SQL: several seconds of a saturated worker.
MAX_QUEUED_BYTES = 8 << 20
# Waking the writer for every line would cost each request a thread switch.
BATCH_SECONDS = 0.1
AGE_CHECK_SECONDS = 30.0
CLOSE_TIMEOUT_SECONDS = 5.0
MAX_BYTES_VARIABLE = "PCX_TRACES_MAX_BYTES"
MAX_AGE_VARIABLE = "PCX_TRACES_MAX_AGE_SECONDS"
KEEP_VARIABLE = "PCX_TRACES_KEEP"


class Spool:
    """A queue of traces for the spool file. `add` never waits or fails; see `drops` for losses."""

    def __init__(self, path: Path, rotation: Rotation) -> None:
        self.drops = DropCounter()
        self._file = SpoolFile(path, rotation)
        self._lock = threading.Lock()
        self._queue: list[Trace] = []
        self._queued_bytes = 0
        self._work = threading.Event()
        self._closing = threading.Event()
        self._writer = threading.Thread(target=self._run, name="trace-spool", daemon=True)
        self._archiver: threading.Thread | None = None
        self._tidied_at_rotation = -1  # so that the first pass finishes what a crash left

    def start(self) -> None:
        """Starts the writer. Raises OSError for an unsafe or forbidden path, not a full disk."""
        try:
            self._file.check()
        except (UnsafeSpoolError, PermissionError, NotADirectoryError, FileExistsError):
            raise
        except OSError as error:
            log.warning("cannot open the trace spool yet", error=str(error))
        self._work.set()
        self._writer.start()

    def add(self, trace: Trace) -> None:
        size = trace.approximate_bytes
        with self._lock:
            if self._queued_bytes + size > MAX_QUEUED_BYTES:
                self.drops.add(1, "the spool is too slow")
                return
            if not self._queue:
                self._work.set()
            self._queue.append(trace)
            self._queued_bytes += size

    def close(self) -> None:
        """Write what is queued. A stuck disk delays the exit by a bounded time."""
        self._closing.set()
        self._work.set()
        self._writer.join(CLOSE_TIMEOUT_SECONDS)
        if self._archiver is not None:
            self._archiver.join(CLOSE_TIMEOUT_SECONDS)
        if self._queue:
            self.drops.add(len(self._queue), "the worker stopped before the spool answered")
        self.drops.report(now=True)

    def _run(self) -> None:
        age = self._file.rotation.max_age_seconds
        timeout = min(AGE_CHECK_SECONDS, age / 4) if age else AGE_CHECK_SECONDS
        while True:
            self._work.wait(timeout)
            self._work.clear()
            last_pass = self._closing.is_set()
            self._write_queue()
            self._start_archiver()
            self.drops.report()
            if last_pass:
                return
            self._closing.wait(BATCH_SECONDS)

    def _write_queue(self) -> None:
        with self._lock:
            traces, self._queue, self._queued_bytes = self._queue, [], 0
        lines: deque[bytes] = deque()
        for trace in traces:
            try:
                lines.append(trace.encode() + b"\n")
            except Exception as error:  # one odd trace must not end the thread
                self.drops.add(1, f"cannot encode a trace: {type(error).__name__}")
        try:
            self._file.append(lines)
        except OSError as error:
            self.drops.add(len(lines), str(error))

    def _start_archiver(self) -> None:
        """Compress on another thread, so that lines keep flowing meanwhile."""
        keep = self._file.rotation.keep
        if keep is None or self._tidied_at_rotation == self._file.rotations:
            return
        if self._archiver is None or not self._archiver.is_alive():
            self._archiver = threading.Thread(
                target=self._tidy, args=(keep,), name="trace-archiver", daemon=True
            )
            self._archiver.start()

    def _tidy(self, keep: int) -> None:
        while self._tidied_at_rotation != self._file.rotations:
            self._tidied_at_rotation = self._file.rotations
            try:
                archives.tidy(self._file.path, keep)
            except OSError as error:
                log.warning("cannot compress or prune traces", error=str(error))


def rotation_for(config: TracingConfig, environment: Mapping[str, str]) -> Rotation:
    """How the spool rotates. The supervisor's variables override pocketcontext.json."""
    keep = _number(environment, KEEP_VARIABLE)
    return Rotation(
        max_bytes=int(_number(environment, MAX_BYTES_VARIABLE) or config.max_bytes),
        max_age_seconds=_number(environment, MAX_AGE_VARIABLE) or 0,
        keep=None if keep is None else int(keep),
    )


def spool_path(config: TracingConfig, data_dir: Path, *, supervised: bool) -> Path:
    path = Path(config.path)
    if path.parts[:1] == ("pb_data",):
        return data_dir.joinpath(*path.parts[1:]).absolute()
    # A supervised worker's own folder is a release, which must not change.
    return (data_dir / path if supervised else path).absolute()


def _number(environment: Mapping[str, str], name: str) -> float | None:
    text = environment.get(name, "").strip()
    if not text:
        return None
    if not text.replace(".", "", 1).isdecimal():
        raise StartupError(f"{name} must be a plain number, 0 or more, not {text!r}")
    return float(text)
