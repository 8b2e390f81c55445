"""The gate in front of the write connection.

Two things close it: the operator's lock, which is kept on disk, and an upgrade's hold. What passes
is a whole request or job, not one transaction: once a request has written it may finish, and
closing the gate waits for it. So a request is either refused before its first write, and can be
run again later or by another worker, or it is completed here.
"""

import stat
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec

from pcx_worker.errors import StartupError
from pcx_worker.store import paths
from pcx_worker.store.durability import write_atomically
from pcx_worker.store.errors import DrainTimeoutError, ReadOnlyError
from pcx_worker.store.filelock import FileLock

DEFAULT_WAIT_SECONDS = 30.0
DRAIN_SECONDS = 30.0
MAX_MARKER_BYTES = 4096


class Marker(msgspec.Struct, rename="camel", forbid_unknown_fields=True, frozen=True):
    """The content of `maintenance.json`, which keeps the operator's lock across restarts."""

    read_only: bool
    generation: Annotated[int, msgspec.Meta(ge=0)]


def read_marker(data_dir: Path) -> Marker:
    """Read the marker. One that cannot be trusted stops the start: a guess could lift a lock."""
    path = data_dir / paths.LOCK_MARKER
    try:
        status = path.lstat()
        if not stat.S_ISREG(status.st_mode):
            raise ValueError("it is not a regular file")
        if status.st_mode & 0o077:
            raise ValueError("other users have access to it; run chmod 600 on it")
        if status.st_size > MAX_MARKER_BYTES:
            raise ValueError(f"it is larger than {MAX_MARKER_BYTES} bytes")
        return msgspec.json.decode(path.read_bytes(), type=Marker)
    except FileNotFoundError:
        return Marker(read_only=False, generation=0)
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise StartupError(
            f"cannot use {path}: {error}. Repair it, or delete it to start unlocked"
        ) from error


def write_marker(data_dir: Path, marker: Marker) -> None:
    write_atomically(data_dir / paths.LOCK_MARKER, msgspec.json.encode(marker) + b"\n")


class _ThreadState(threading.local):
    ticket: "WriteTicket | None" = None


_thread = _ThreadState()


@dataclass(eq=False, slots=True)
class WriteTicket:
    """The right of one request or job to write, while this context is open on its thread.

    It never waits at the gate, since that would tie up its thread: it is turned away, and whoever
    runs it does the waiting.
    """

    name: str
    exempt: bool = False
    """Whether it passes a closed gate, as the start of a worker does."""
    read_only: bool = False
    """Whether its transactions are refused if they change anything."""
    turned_away: bool = False
    entered: "WriteGate | None" = None

    def __enter__(self) -> "WriteTicket":
        _thread.ticket = self
        return self

    def __exit__(self, *_: object) -> None:
        _thread.ticket = None
        if self.entered:
            self.entered.leave(self)


class WriteGate:
    def __init__(self, data_dir: Path) -> None:
        marker = read_marker(data_dir)
        self.locked = marker.read_only
        self.generation = marker.generation
        self.held = False
        self.wait_seconds = DEFAULT_WAIT_SECONDS
        self.changing = threading.Lock()
        """The lock that a caller holds around `lock`, `unlock` and `hold`."""
        self._data_dir = data_dir
        self._inside: set[WriteTicket] = set()
        self._condition = threading.Condition()
        self._subscribers: list[Callable[[], object]] = []

    @property
    def is_open(self) -> bool:
        return not (self.locked or self.held)

    @property
    def turned_away(self) -> bool:
        """Whether the calling thread's request met the closed gate, and will be run again."""
        return _thread.ticket is not None and _thread.ticket.turned_away

    def status(self) -> dict[str, Any]:
        active = len(self._inside)
        state = "writable" if not self.locked else "draining" if active else "read_only"
        return {"state": state, "generation": self.generation, "activeOperations": active}

    def subscribe(self, callback: Callable[[], object]) -> None:
        """Call back, on any thread, after the gate has opened or closed."""
        self._subscribers.append(callback)

    def enter(self, ticket: WriteTicket, seconds: float = 0.0) -> bool:
        """Let the ticket in, or turn it away for good if the gate stays closed for `seconds`."""
        with self._condition:
            if not ticket.turned_away and (
                self.is_open or self._condition.wait_for(lambda: self.is_open, seconds)
            ):
                self._inside.add(ticket)
                ticket.entered = self
                return True
        ticket.turned_away = True
        return False

    def try_pass(self) -> bool:
        """Ask to make an optional write. If True, the request may write until it ends."""
        ticket = _thread.ticket
        if ticket is None:
            return self.is_open
        if ticket.entered or ticket.exempt:
            return not ticket.read_only
        with self._condition:
            return self.is_open and self.enter(ticket)

    def leave(self, ticket: WriteTicket) -> None:
        with self._condition:
            self._inside.discard(ticket)
            if not self.is_open:
                self._condition.notify_all()

    @contextmanager
    def passing(self) -> Iterator[WriteTicket]:
        """Be inside the gate for the block, as every transaction is. Raises ReadOnlyError."""
        if ticket := _thread.ticket:
            if not (ticket.entered or ticket.exempt or self.enter(ticket)):
                raise ReadOnlyError
            yield ticket
            return
        # A thread that a hook started has nobody to wait for it.
        ticket = WriteTicket(f"thread {threading.current_thread().name}")
        if not self.enter(ticket, self.wait_seconds):
            raise ReadOnlyError
        try:
            yield ticket
        finally:
            self.leave(ticket)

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
            running = sorted({ticket.name for ticket in self._inside})
        # Commands such as `superuser` hold this lock, shared, while they have the database open.
        commands = FileLock(paths.private(self._data_dir, paths.WRITERS_LOCK))
        if not commands.acquire(max(deadline - time.monotonic(), 0.0)):
            running.append("a pcx-worker command")
        commands.release()
        if running:
            raise DrainTimeoutError(
                f"still writing after {DRAIN_SECONDS:.0f} seconds: {', '.join(running)}"
            )
