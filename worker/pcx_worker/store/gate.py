"""The gate in front of the write connection.

Two things close it: the operator's lock, which is kept on disk, and an upgrade's hold. What passes
is a whole request or job, not one transaction: once a request has written it may finish, and
closing the gate waits for it. So a request is either refused before its first write, and can be
run again later or by another worker, or it is completed here.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pcx_worker.errors import ShapedError
from pcx_worker.store import paths
from pcx_worker.store.filelock import FileLock
from pcx_worker.store.marker import Marker, read_marker, write_marker

DEFAULT_WAIT_SECONDS = 30.0
DRAIN_SECONDS = 30.0
RETRY_AFTER_SECONDS = 5


class ReadOnlyError(ShapedError):
    """A write met the closed gate and was not applied."""

    def __init__(self) -> None:
        body = {
            "status": 503,
            "code": "maintenance_read_only",
            "message": "The application is read-only for maintenance.",
        }
        super().__init__(503, body, headers={"retry-after": str(RETRY_AFTER_SECONDS)})


class DrainTimeoutError(Exception):
    """The gate is closed, but writes that began earlier are still running."""


class _ThreadState(threading.local):
    passage: "Passage | None" = None


_thread = _ThreadState()


@dataclass(eq=False, slots=True)
class Passage:
    """One request or job, for as long as this context is open on its thread.

    It never waits at the gate, since that would tie up its thread: it is turned away, and whoever
    runs it does the waiting.
    """

    name: str
    exempt: bool = False
    """Passes a closed gate. For the start of a worker, which has the data to itself."""
    read_only: bool = False
    """Its transactions are refused if they change anything."""
    turned_away: bool = False
    admitted_by: "WriteGate | None" = None

    def __enter__(self) -> "Passage":
        _thread.passage = self
        return self

    def __exit__(self, *_: object) -> None:
        _thread.passage = None
        if self.admitted_by:
            self.admitted_by.leave(self)


class WriteGate:
    def __init__(self, data_dir: Path) -> None:
        marker = read_marker(data_dir)
        self.locked = marker.read_only
        self.generation = marker.generation
        self.held = False
        self.wait_seconds = DEFAULT_WAIT_SECONDS
        self.changing = threading.Lock()
        """Held by the caller around `lock`, `unlock` and `hold`."""
        self._data_dir = data_dir
        self._inside: set[Passage] = set()
        self._condition = threading.Condition()
        self._subscribers: list[Callable[[], object]] = []

    @property
    def is_open(self) -> bool:
        return not (self.locked or self.held)

    @property
    def turned_away(self) -> bool:
        """Whether the calling thread's request met the closed gate, and will be run again."""
        return _thread.passage is not None and _thread.passage.turned_away

    def status(self) -> dict[str, Any]:
        active = len(self._inside)
        state = "writable" if not self.locked else "draining" if active else "read_only"
        return {"state": state, "generation": self.generation, "activeOperations": active}

    def subscribe(self, callback: Callable[[], object]) -> None:
        """Call back, on any thread, after the gate has opened or closed."""
        self._subscribers.append(callback)

    def admit(self, passage: Passage, seconds: float = 0.0) -> bool:
        with self._condition:
            if not passage.turned_away and (
                self.is_open or self._condition.wait_for(lambda: self.is_open, seconds)
            ):
                self._inside.add(passage)
                passage.admitted_by = self
                return True
        passage.turned_away = True
        return False

    def try_pass(self) -> bool:
        """For a write that can be skipped: if True, the calling request may write until it ends."""
        passage = _thread.passage
        if passage is None:
            return self.is_open
        if passage.admitted_by or passage.exempt:
            return not passage.read_only
        with self._condition:
            return self.is_open and self.admit(passage)

    def leave(self, passage: Passage) -> None:
        with self._condition:
            self._inside.discard(passage)
            if not self.is_open:
                self._condition.notify_all()

    @contextmanager
    def passing(self) -> Iterator[Passage]:
        """Held for the length of each outermost transaction."""
        if passage := _thread.passage:
            if not (passage.admitted_by or passage.exempt or self.admit(passage)):
                raise ReadOnlyError
            yield passage
            return
        # A thread that a hook started has nobody to wait for it.
        passage = Passage(f"thread {threading.current_thread().name}")
        if not self.admit(passage, self.wait_seconds):
            raise ReadOnlyError
        try:
            yield passage
        finally:
            self.leave(passage)

    def lock(self) -> None:
        """Set the operator's lock and drain. Whatever fails, writes stay closed."""
        if not self.locked:
            self.generation += 1
            self._set(locked=True, held=self.held)
        write_marker(self._data_dir, Marker(read_only=True, generation=self.generation))
        self._drain()

    def unlock(self) -> None:
        if self.locked:
            write_marker(self._data_dir, Marker(read_only=False, generation=self.generation + 1))
            self.generation += 1
            self._set(locked=False, held=self.held)

    def hold(self) -> None:
        """Close the gate for an upgrade and drain. A failure lifts the hold."""
        self._set(locked=self.locked, held=True)
        try:
            paths.private(self._data_dir, paths.HOLD_MARKER).touch()
            self._drain()
        except BaseException:
            self.release()
            raise

    def release(self) -> None:
        """Lift the hold. The operator's lock stays as it is."""
        paths.private(self._data_dir, paths.HOLD_MARKER).unlink(missing_ok=True)
        self._set(locked=self.locked, held=False)

    def _set(self, *, locked: bool, held: bool) -> None:
        with self._condition:
            self.locked, self.held = locked, held
            self._condition.notify_all()
        for callback in self._subscribers:
            callback()

    def _drain(self) -> None:
        deadline = time.monotonic() + DRAIN_SECONDS
        with self._condition:
            self._condition.wait_for(lambda: not self._inside, DRAIN_SECONDS)
            running = sorted({passage.name for passage in self._inside})
        # Commands such as `superuser` hold this lock, shared, while they have the database open.
        commands = FileLock(paths.private(self._data_dir, paths.WRITERS_LOCK))
        if not commands.acquire(max(deadline - time.monotonic(), 0.0)):
            running.append("a pcx-worker command")
        commands.release()
        if running:
            raise DrainTimeoutError(
                f"still writing after {DRAIN_SECONDS:.0f} seconds: {', '.join(running)}"
            )
