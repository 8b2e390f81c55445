"""Records an app's writes with Litestream, and sends them with the files that they name.

Litestream runs while the app has a worker. It continues a replica after a pause only if the
write-ahead log has not started again meanwhile: Litestream can miss that, and would then skip
writes. Nor does it continue past a commit that a crash may have cut off. In those cases a new
replica begins, with a whole copy of the database.
"""

import contextlib
import math
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import trio

from pcx_supervisor.config.model import Offsite
from pcx_supervisor.config.paths import make_traversable
from pcx_supervisor.config.values import format_duration
from pcx_supervisor.errors import SupervisorError, explain
from pcx_supervisor.lifecycle.app import App
from pcx_supervisor.lifecycle.states import State
from pcx_supervisor.offsite import litestream, retrieval, wal
from pcx_supervisor.offsite.archive import (
    STORAGE,
    Archive,
    FileChanges,
    Segment,
    chain,
    replica_name,
)
from pcx_supervisor.offsite.bucket import for_each
from pcx_supervisor.offsite.lease import LocalState
from pcx_supervisor.offsite.local_files import (
    StorageScanner,
    StoredFile,
    database_stamp,
    open_owned,
)
from pcx_supervisor.offsite.pacing import Pacing
from pcx_supervisor.processes.timeouts import database_bytes, work_timeout
from pcx_supervisor.processes.unix_user import find_user, make_private_folder

SYNC_SECONDS = 1.0
# A replica's age bounds the number of files that a recovery merges.
MAX_REPLICA_SECONDS = 24 * 3600
# How long an upgrade, whose writes are held, waits for Litestream's last sync.
_CLAIMED_STOP_SECONDS = 2
_DRAIN_SECONDS = 5


@dataclass
class Replica:
    """One unbroken chain of transactions, and how much of it is in the bucket."""

    folder: Path
    earlier_crashes: int
    began: float = field(default_factory=time.monotonic)
    name: str | None = None
    """Its name in the bucket, from its first upload on."""
    recorded: int = 0
    recorded_at: float = 0.0
    """Every write acknowledged before this time is in the transactions up to `recorded`."""
    sent: int = 0
    sent_merged: int = 0
    files: dict[str, StoredFile] = field(default_factory=dict)
    files_at: int = 0
    paused_log: wal.Identity | None = None
    """The write-ahead log's identity, if Litestream stopped in good order."""
    paused_stamp: list[int] = field(default_factory=list)
    is_recording: bool = False
    is_cut_off: bool = False
    """Whether a crash ended it. Its last writes are then left to the next replica."""
    abandoned: bool = False


class Replicator:
    def __init__(self, app: App, config: Offsite, archive: Archive, state: LocalState) -> None:
        self.replica: Replica | None = None
        self.sent_at = time.time()
        """Every write acknowledged before this time is in the bucket."""
        self.running = False
        self.closing = False
        self._app = app
        self._config = config
        self._archive = archive
        self._state = state
        self._spool = app.paths.offsite / "spool"
        self._database = app.config.data_dir / "data.db"
        self._scanner = StorageScanner(
            app.config.data_dir / STORAGE, app.paths.offsite / "checksums.json"
        )
        self._requests = 0
        self._progress = trio.Event()
        self._next_scan = 0.0
        self._program: Path | None = None
        self._last_name: str | None = None
        self._pacing = Pacing()
        self._watch = wal.CrashWatch(self._database, app.writers)

    @property
    def has_unsent(self) -> bool:
        replica = self.replica
        return bool(replica and not replica.abandoned and replica.recorded > replica.sent)

    @property
    def live(self) -> Replica | None:
        """The replica, while Litestream is recording it."""
        replica = self.replica
        return replica if replica and replica.is_recording and not replica.abandoned else None

    @property
    def is_at_rest(self) -> bool:
        """Whether Litestream has stopped, and the bucket has the data as it is."""
        return not self.running and self._state.saved.sent_stamp == database_stamp(self._database)

    def start_afresh(self) -> None:
        if self.replica:
            self.replica.abandoned = True
        self._state.save(sent_stamp=[])

    @contextlib.contextmanager
    def requested(self) -> Iterator[None]:
        """Makes Litestream run even if the app has no worker."""
        self._requests += 1
        try:
            yield
        finally:
            self._requests -= 1

    # Recording

    async def record(self) -> None:
        """Runs Litestream if it is needed, until it no longer is."""
        self._note_progress()
        if not self._may_run() or not (self._is_needed() or self._changed_at_rest()):
            return
        self._program = self._program or await litestream.find_program()
        replica = self.replica
        if not replica or replica.abandoned or replica.paused_log != wal.identity(self._database):
            replica = await self._new_replica()
        async with self._app.data_access.shared():
            if self._may_run():
                self.running = True
                try:
                    with contextlib.closing(wal.Hold(self._database)) as hold:
                        await self._run(self._program, replica, hold)
                finally:
                    self.running = replica.is_recording = False
                self._note_progress()

    async def _run(self, program: Path, replica: Replica, hold: wal.Hold) -> None:
        claimed, failure = self._app.data_access.claimed, None
        resumed, replica.paused_log = replica.paused_log, None

        async def follow() -> None:
            nonlocal failure
            try:
                await self._follow(process, replica, resumed, hold)
            except (SupervisorError, OSError) as error:
                failure = error
            nursery.cancel_scope.cancel()

        self._watch = wal.CrashWatch(self._database, self._app.writers)
        if wal.has_uncommitted_frames(self._database):
            await retrieval.run_worker(self._app, "end-log")
        if not await hold.take():
            raise SupervisorError(f"another process keeps the log of {self._database} locked")
        async with litestream.replicating(self._app, program, replica.folder) as process:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(follow)
                await claimed.wait()
                nursery.cancel_scope.cancel()
            sound = replica.is_recording and not (failure or replica.abandoned)
            replica.is_recording = False
            if sound and not self._watch.is_cut_off() and await hold.take():
                await self._pause(process, replica)
            replica.is_cut_off = self._watch.is_cut_off()
        if failure:
            raise SupervisorError(explain(failure))

    async def _pause(self, process: litestream.Litestream, replica: Replica) -> None:
        """Stops Litestream, and notes what a later run must find to continue the replica."""
        database, is_claimed = self._database, self._app.data_access.claimed.is_set()
        stamp, log, now = database_stamp(database), wal.identity(database), time.time()
        limit = _CLAIMED_STOP_SECONDS if is_claimed else work_timeout(self._app.config)
        if await process.stop(limit) and not self._watch.is_cut_off():
            segments = litestream.local_segments(replica.folder / litestream.REPLICA)
            replica.recorded = max((segment.last for segment in segments), default=0)
            replica.recorded_at = now
            # Its exit may checkpoint the database, but a longer log means a later write.
            if log == wal.identity(database) and stamp[-2:] == database_stamp(database)[-2:]:
                replica.paused_log, replica.paused_stamp = log, database_stamp(database)

    async def _follow(
        self,
        process: litestream.Litestream,
        replica: Replica,
        resumed: wal.Identity | None,
        hold: wal.Hold,
    ) -> None:
        while True:
            began, due = time.time(), trio.current_time() + SYNC_SECONDS
            is_first = not replica.is_recording
            with trio.move_on_after(work_timeout(self._app.config)) as deadline:
                txid = await process.sync()
            if deadline.cancelled_caught:
                raise SupervisorError("Litestream does not answer")
            if resumed and resumed != wal.identity(self._database):
                replica.abandoned = True
                return
            if self._watch.is_cut_off():
                return  # The next writer may have overwritten the frames as they were copied.
            hold.close()  # Litestream's own lock is enough from here on.
            grown, resumed = txid > replica.recorded, None
            replica.recorded, replica.recorded_at, replica.is_recording = txid, began, True
            self._note_progress()
            if grown and await self._is_spent(replica):
                await self._drain(replica)
                replica.abandoned = True
            with trio.move_on_at(due):
                while self._goes_on(replica):
                    await trio.sleep(SYNC_SECONDS / 10)
            # One sync without the hold lets a long log start again. Otherwise the last sync would
            # write to it, which looks like a change at rest and costs a whole copy each time.
            if self._is_over(replica) or not (is_first or self._goes_on(replica)):
                return
            self._watch.renew()

    def _is_over(self, replica: Replica) -> bool:
        return replica.abandoned or self._watch.is_cut_off() or not self._may_run()

    def _goes_on(self, replica: Replica) -> bool:
        between_workers = self._app.state in (State.STARTING, State.UPGRADING) and not self.closing
        return not self._is_over(replica) and (self._is_needed() or between_workers)

    def _may_run(self) -> bool:
        app = self._app
        whole = bool(app.worker) or not app.needs_recovery
        free = not (self._state.saved.barred or app.data_access.claimed.is_set())
        return whole and free and app.saved.proven and bool(database_bytes(app.config.data_dir))

    def _is_needed(self) -> bool:
        return bool(self._app.worker or self._requests)

    def _changed_at_rest(self) -> bool:
        """Whether a command, such as `account`, has written while the app had no worker."""
        replica = self.replica
        recorded = replica.paused_stamp if replica and not replica.abandoned else None
        changed = database_stamp(self._database) not in (recorded, self._state.saved.sent_stamp)
        # Each failed start touches the files, and must not cost a whole copy.
        is_failing = self._app.state in (State.STARTING, State.BACKOFF) and not self.closing
        return changed and (not is_failing or bool(replica and replica.is_cut_off))

    async def _is_spent(self, replica: Replica) -> bool:
        if time.monotonic() - replica.began > MAX_REPLICA_SECONDS and replica.sent:
            return True
        return await trio.to_thread.run_sync(_growth, replica.folder) > self._config.max_buffer

    async def _drain(self, replica: Replica) -> None:
        with trio.move_on_after(_DRAIN_SECONDS):
            while not replica.abandoned and replica.sent < replica.recorded:
                await trio.sleep(0.05)

    async def _new_replica(self) -> Replica:
        def prepare() -> Path:
            shutil.rmtree(self._spool, ignore_errors=True)
            make_traversable(self._spool)
            folder = self._spool / secrets.token_hex(4)
            make_private_folder(folder, find_user(self._app.config.user))
            return folder

        if self.replica:
            self._keep_pace(self.replica)
            await self._drain(self.replica)
            self.replica.abandoned = True
        self._state.save(sent_stamp=[])
        crashes = self._app.writers.count_crashes()
        self.replica = Replica(await trio.to_thread.run_sync(prepare), crashes)
        return self.replica

    def _keep_pace(self, ended: Replica) -> None:
        """Raises if a fault has ended the replica, and the next one must wait."""
        is_orderly = ended.paused_log and ended.earlier_crashes == self._app.writers.count_crashes()
        if is_orderly or ended.abandoned or self._requests or self.closing:
            return
        if wait := self._pacing.admit(database_bytes(self._app.config.data_dir), time.monotonic()):
            raise SupervisorError(
                "several replicas in a row have ended early, so the next whole copy begins in"
                f" {format_duration(math.ceil(wait))}, or at once with `drill {self._app.name}`"
            )

    # Sending

    async def wait_for_unsent(self) -> None:
        await trio.sleep_until(self._next_scan)
        while not self.has_unsent:
            await self._progress.wait()

    async def send(self, lease: int) -> None:
        """Sends what is recorded. The caller has just confirmed the lease."""
        assert self.replica
        replica = self.replica
        try:
            await self._send(replica, lease)
        except OSError:
            if not replica.abandoned:
                raise

    async def _send(self, replica: Replica, lease: int) -> None:
        txid, moment = replica.recorded, replica.recorded_at
        name = replica.name or replica_name(lease, after=self._last_name)
        replica.name = self._last_name = name
        user, local = find_user(self._app.config.user), replica.folder / litestream.REPLICA
        if replica.files_at < txid:
            await self._send_files(replica, name, txid)

        async def upload(segment: Segment) -> None:
            with open_owned(local / segment.path, user) as file:
                await self._archive.bucket.write(f"replicas/{name}/{segment.key}", file)

        found = await trio.to_thread.run_sync(litestream.local_segments, local)
        # One at a time, so that a host that dies leaves no gap.
        for segment in unsent([s for s in found if s.last <= txid], replica.sent):
            await upload(segment)
            replica.sent = segment.last
        if replica.sent < txid:
            if any(segment.first <= replica.sent + 1 <= segment.last for segment in found):
                # It was merged with later ones, which the next round takes.
                self._next_scan = trio.current_time() + SYNC_SECONDS
                return
            replica.abandoned = True
            raise SupervisorError(f"transaction {replica.sent + 1} is no longer in {local}")
        if not replica.abandoned:
            self.sent_at = max(self.sent_at, moment)
        # The first merged file holds the whole database once more.
        merged = [s for s in found if s.level and replica.sent_merged < s.first > 1]
        await for_each(merged := [s for s in merged if s.last <= txid], upload)
        replica.sent_merged = max([replica.sent_merged, *(segment.last for segment in merged)])
        self._note_progress()

    async def _send_files(self, replica: Replica, name: str, txid: int) -> None:
        user = find_user(self._app.config.user)

        def compare() -> FileChanges:
            now = self._scanner.scan(user)
            if not replica.files_at:
                self._scanner.save()
            added = {key: file for key, file in now.items() if replica.files.get(key) != file}
            return FileChanges(added=added, removed=sorted(replica.files.keys() - now.keys()))

        began = trio.current_time()
        changes = await trio.to_thread.run_sync(compare)
        # With very many folders, sending less often leaves the supervisor time for the rest.
        took = trio.current_time() - began
        self._next_scan = trio.current_time() + min(2 * took, SYNC_SECONDS)
        if changes.added or changes.removed:
            await self._archive.send_file_changes(name, txid, self._scanner.root, changes, user)
        replica.files |= changes.added
        for key in changes.removed:
            del replica.files[key]
        replica.files_at = txid

    def _note_progress(self) -> None:
        if self.has_unsent:
            self._progress.set()
            self._progress = trio.Event()
        replica = self.replica
        if replica and not replica.abandoned and replica.sent >= replica.recorded > 0:
            self.sent_at = max(self.sent_at, replica.recorded_at)
            if replica.paused_log:
                self._state.save(sent_stamp=replica.paused_stamp)
        if self.is_at_rest:
            self.sent_at = time.time()


def unsent(segments: list[Segment], sent: int) -> list[Segment]:
    """Picks the files that continue from `sent`, repeating none of it if that can be avoided.

    Litestream's first merged file holds the whole database, and would hold up later writes.
    """
    picked = chain(segments, after=sent)
    new = chain([segment for segment in segments if segment.first > sent], after=sent)
    return new if new and new[-1].last == picked[-1].last else picked


def _growth(folder: Path) -> int:
    """Returns the bytes under `folder`, without the files that hold the first, whole copy."""
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            if not name.startswith(f"{1:016x}-"):
                with contextlib.suppress(FileNotFoundError):
                    total += os.lstat(f"{parent}/{name}").st_size
    return total
