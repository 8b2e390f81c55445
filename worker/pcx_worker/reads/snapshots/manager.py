"""Gives each request a fresh snapshot of the tables that it needs."""

import hmac
import math
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress

import apsw

from pcx_worker.config import ContextConfig, SnapshotConfig
from pcx_worker.log import log
from pcx_worker.reads import errors
from pcx_worker.reads.exposure import Exposure
from pcx_worker.reads.policy import deciding_sql
from pcx_worker.reads.requests import BadBody, ReadRequest
from pcx_worker.reads.slots import Deadline, FairSlots
from pcx_worker.reads.snapshots import succession
from pcx_worker.reads.snapshots.builders import Builders
from pcx_worker.reads.snapshots.cache import Key, SnapshotCache, Usage
from pcx_worker.reads.snapshots.choice import Chooser
from pcx_worker.reads.snapshots.extracts import Extracts
from pcx_worker.reads.snapshots.filters import REQUESTER
from pcx_worker.reads.snapshots.folder import SpillFolder
from pcx_worker.reads.snapshots.info import NEVER, Sighting, Sightings, SnapshotInfo, timestamp
from pcx_worker.reads.snapshots.journal import Journal
from pcx_worker.reads.snapshots.selection import Selection
from pcx_worker.reads.snapshots.snapshot import Accesses, Limit, Snapshot, Wanted
from pcx_worker.reads.snapshots.sources import Sources
from pcx_worker.reads.snapshots.storage import Storage
from pcx_worker.reads.sql.messages import Job
from pcx_worker.store.database import Database
from pcx_worker.store.errors import is_disk_full
from pcx_worker.tracing import span

UNLIMITED = Limit(sys.maxsize, sys.maxsize)
# Most refreshes take less, and the status route then reports the result rather than the wait.
STATUS_WAIT_SECONDS = 0.1
# How long a worker that leaves waits for its last reads, and then again for its snapshots.
LEAVING_SECONDS = 3.0


class SnapshotManager:
    def __init__(self, db: Database, config: ContextConfig, settings: SnapshotConfig) -> None:
        self.background = background = settings.background
        self._db = db
        self._journal = Journal([*config.tables, *settings.policy_tables], deciding_sql(config))
        db.observe(self._journal)
        db.watch_outside(self._journal.committed_outside)
        self._folder = SpillFolder(db.path)
        self._first_stamp = db.stamp() if self._folder.predecessors else ""
        self._has_left = False
        self._last_known: tuple[str, Journal] | None = None
        self._inheriting, self._leaving = threading.Lock(), threading.Lock()
        disk_bytes = background.max_disk_bytes if background else settings.disk_bytes
        disk_setting = "snapshot.background.maxDiskBytes" if background else "snapshot.diskBytes"

        def new_storage() -> Storage:
            return Storage(db, self._folder, disk_bytes)

        self.cache = SnapshotCache(
            lambda: Snapshot(db, self._journal, new_storage(), disk_setting),
            Usage(
                memory=settings.cache_bytes,
                disk=disk_bytes,
                indexed_text=config.search.cache_bytes if config.search else 0,
                accounts=background.max_cached_users if background else math.inf,
            ),
            background.idle_timeout_ms / 1000 if background else 0,
            db.size,
        )
        slots, per_account = settings.max_concurrent, settings.max_concurrent_per_requester
        self._sources = Sources(new_storage, slots)
        self._chooser = Chooser(self.cache, self._sources)
        self._extracts = Extracts(db, self._journal, self._sources, settings.lookups)
        self._requests = FairSlots("snapshot reads", sys.maxsize, per_account, max(1, slots - 1))
        # Each kind of work has slots of its own, so that a read never waits behind a build.
        self._statements, self._refreshes, self._builds = (
            FairSlots("snapshot reads", slots, per_account) for _ in range(3)
        )
        self._builders = Builders(background.max_builders if background else 0)
        self._seconds = settings.timeout_ms / 1000
        self._limit = UNLIMITED if background else Limit(settings.max_rows, settings.max_bytes)
        self._sightings = Sightings()
        self._secret = os.urandom(32)
        self._counts: Counter[str] = Counter()
        self._selections: tuple[Exposure | None, dict[str, Selection]] = None, {}

    @contextmanager
    def slot(self, account: str, request: ReadRequest) -> Iterator[Deadline]:
        """Admits a request, and yields the deadline by which its snapshot must be ready."""
        if request.at_least and not self.background:
            raise BadBody("atLeast applies only to background snapshots")
        seconds = self._seconds
        if self.background and request.consistency == "fresh":
            seconds = self.background.build_timeout_ms / 1000
        deadline = Deadline(time.monotonic() + seconds, patience=0 if self.background else seconds)
        with span("snapshot.wait"):
            self._requests.enter(account, deadline.at)
        try:
            yield deadline
        finally:
            self._requests.leave(account)

    def running(self, account: str, deadline: Deadline) -> AbstractContextManager[None]:
        """Holds one of the slots in which statements run."""
        return self._statements.slot(account, deadline.at)

    @contextmanager
    def reading_for(
        self, job: Job, exposure: Exposure, account: str, tables: Iterable[str], deadline: Deadline
    ) -> Iterator[SnapshotInfo]:
        """Like `reading`, but an extract will do for a statement that looks a few rows up."""
        wanted = self._wanted(exposure, account, tables)
        plan = self._extracts.plan(job.sql, wanted)
        if plan and not self._chooser.own(Key(account), wanted):
            with self._extracts.reading():
                with self._refreshes.slot(account, deadline.at), span("snapshot.extract"):
                    location = self._extracts.get(plan, job.params, wanted, deadline)
                if location:
                    yield SnapshotInfo(timestamp(time.time_ns()), location)
                    return
        with self.reading(exposure, account, tables, deadline) as info:
            if plan:
                # As on an extract, since other accounts' queries decide which of the two it gets.
                info.captured_at = timestamp(time.time_ns())
            yield info

    @contextmanager
    def reading(
        self, exposure: Exposure, account: str, tables: Iterable[str], deadline: Deadline
    ) -> Iterator[SnapshotInfo]:
        """Refreshes a snapshot for the account, and keeps it unchanged until the block ends."""
        wanted, key = self._wanted(exposure, account, tables), Key(account)
        with ExitStack() as kept:
            try:
                with span("snapshot.acquire"), ExitStack() as lock:
                    snapshot = self._acquire(key, wanted, deadline, "snapshot.build", kept, lock)
                    info = self._info(account, self._sightings.note(key, snapshot, wanted))
                    info.location = snapshot.storage.location
                    snapshot.add_reader()
                    kept.callback(snapshot.remove_reader)
            except (errors.DeadlinePassed, apsw.InterruptError, errors.OverLimit) as error:
                raise self._unavailable(error, account, wanted) from None
            yield info

    @contextmanager
    def holding(
        self, key: Key, wanted: Wanted, deadline: Deadline, step: str
    ) -> Iterator[tuple[Snapshot, SnapshotInfo]]:
        """Refreshes a search's snapshot, and keeps it locked for use on its own connection."""
        with ExitStack() as kept, ExitStack() as lock:
            try:
                snapshot = self._acquire(key, wanted, deadline, step, kept, lock)
            except errors.OverLimit:
                if self.background:
                    raise errors.snapshot_resource_limit() from None
                raise
            changed_at = self._sightings.note(key, snapshot, wanted).changed_at
            with self.running(key.account, deadline):
                yield snapshot, SnapshotInfo(timestamp(changed_at))

    def status(self, exposure: Exposure, account: str) -> SnapshotInfo:
        wanted, key = self._wanted(exposure, account, ()), Key(account)
        own = self._chooser.own(key, wanted)
        if (
            own
            and own.snapshot.is_fresh(wanted)
            and self._sightings.is_last(key, own.snapshot, wanted)
        ):
            finished = True
        else:
            finished = self._build_later(account, wanted, STATUS_WAIT_SECONDS)
        error = self._builders.last_errors.get(account)
        info = self._info(account, None if error else self._sightings.last(key, wanted))
        assert info.meta
        info.meta |= {"refreshing": not finished, "stale": not finished or bool(error)}
        if error:
            info.meta["lastError"] = error
        return info

    def metrics(self) -> dict[str, int]:
        return {
            "observedChanges": self._journal.observed_changes,
            "unrelatedChanges": self._journal.unrelated_changes,
            **{key: self._counts[key] for key in ("completedBuilds", "failedBuilds", "coldBuilds")},
            "idleRetirements": self.cache.idle_retirements,
            "generationBytes": int(self.cache.usage.disk),
            "cachedUsers": int(self.cache.usage.accounts),
        }

    def disconnect(self) -> None:
        self._sources.disconnect()
        for entry in self.cache.each_locked():
            entry.snapshot.storage.disconnect()

    def discard(self) -> None:
        """Empties every snapshot, after the refreshes and statements that are running."""
        with self._inheriting:
            self._folder.remove_others()
        self._extracts.discard()
        self._sources.disconnect()
        # A clone that is made meanwhile is of a snapshot that has yet to be emptied.
        with self._chooser.cloning:
            for entry in self.cache.each_locked():
                entry.snapshot.wait_for_readers()
                entry.snapshot.clear()

    def announce_leaving(self) -> None:
        """Call before the next worker's first write, which this one could not account for."""
        self._inherit()
        self._last_known = self._stamped_journal(closing=False)
        self._folder.announce_leaving()

    def leave(self) -> None:
        """Leaves the files to the next worker. A read that comes after this starts afresh."""
        with self._leaving:
            if self._has_left:
                return
            self._has_left = True
            self._requests.wait_until_idle(LEAVING_SECONDS)
            if not (self.cache.files() or self._last_known):
                return
            (stamp, journal), kept = self._last_known or self._stamped_journal(closing=True), []
            with suppress(errors.DeadlinePassed):
                for entry in self.cache.each_locked(LEAVING_SECONDS):
                    # One that reads are still waiting for stays here, to serve them.
                    if entry.users == 1 and (file := succession.detach(entry, journal)):
                        kept.append(file)
            try:
                succession.leave(self._folder, stamp, kept)
            except OSError as error:
                log.warning("cannot keep the snapshots for the next start", cause=str(error))

    def close(self) -> None:
        self._sources.disconnect()
        self.cache.close()
        self._folder.close()

    def _acquire(
        self,
        key: Key,
        wanted: Wanted,
        deadline: Deadline,
        step: str,
        kept: ExitStack,
        lock: ExitStack,
    ) -> Snapshot:
        """A fresh snapshot, which stays cached until `kept` closes and locked until `lock` does."""
        accesses = Accesses(self._journal, wanted.bindings)
        with ExitStack() as turn:
            if (entry := self._chooser.own(key, wanted)) is None:
                self._inherit()
                entry = self._chooser.choose(key, wanted, accesses, deadline, turn)
            snapshot = kept.enter_context(self.cache.using(entry, key))
            lock.enter_context(snapshot.locked(deadline))
            if not snapshot.is_fresh(wanted):
                builds = any(each.name not in snapshot.held for each in wanted.selections)
                slots = self._builds if builds else self._refreshes
                with slots.slot(key.account, deadline.at), span(step):
                    self._refresh(snapshot, wanted, accesses)
        wanted.limit.check(snapshot.amount(wanted.selections))
        return snapshot

    def _refresh(self, snapshot: Snapshot, wanted: Wanted, accesses: Accesses) -> None:
        self._counts["coldBuilds"] += not snapshot.held
        while True:
            try:
                snapshot.refresh(wanted, accesses)
                self._keep_disk_free(snapshot)
                break
            except Exception as error:
                if is_disk_full(error) and self.cache.free_disk():
                    continue
                self._counts["failedBuilds"] += 1
                if is_disk_full(error):
                    log.warning("no room for a snapshot in TMPDIR", folder=self._folder.parent)
                    raise errors.NoRoom from error
                raise
        self._counts["completedBuilds"] += 1

    def _stamped_journal(self, *, closing: bool) -> tuple[str, Journal]:
        stamp = self._db.stamp(closing=closing)
        self._db.poll()
        return stamp, self._journal.frozen()

    def _inherit(self) -> None:
        if self._folder.predecessors or self._inheriting.locked():
            with self._inheriting:
                succession.inherit(self._folder, self.cache, self._first_stamp)

    def _wanted(self, exposure: Exposure, account: str, tables: Iterable[str]) -> Wanted:
        known_exposure, selections = self._selections
        if known_exposure is not exposure:
            selections = {name: Selection(source) for name, source in exposure.filters.items()}
            self._selections = exposure, selections
        # A generation stands for all of an account's rows, so a background snapshot is whole.
        names = selections if self.background else sorted(tables)
        chosen, others = [selections[name] for name in names], list(selections.values())
        return Wanted(exposure.rules, chosen, {REQUESTER: account}, self._limit, others)

    def _info(self, account: str, seen: Sighting | None) -> SnapshotInfo:
        info = SnapshotInfo(timestamp(seen.changed_at) if seen else NEVER)
        amounts = seen.amounts if seen else ()
        if self.background:
            info.meta = {}
            if seen:
                tag = hmac.digest(self._secret, account.encode(), "sha256")[:8].hex()
                info.meta["generation"] = f"{tag}-{seen.changed_at:016x}"
            info.meta |= {
                "capturedAt": info.captured_at,
                "refreshing": False,
                "stale": False,
                "rows": sum(each.rows for each in amounts),
                # Not the file's size, which grows with the rowids, and so with hidden rows.
                "diskBytes": sum(each.bytes for each in amounts),
            }
            if seen:
                self._builders.last_errors.pop(account, None)
        return info

    def _unavailable(self, error: Exception, account: str, wanted: Wanted) -> Exception:
        if not self.background:
            return error
        if isinstance(error, errors.OverLimit):
            return errors.snapshot_resource_limit()
        self._build_later(account, wanted, 0)
        return errors.coded(503, "snapshot_pending", "Authorized snapshot is being built; retry")

    def _build_later(self, account: str, wanted: Wanted, wait_seconds: float) -> bool:
        """Starts a background build, and returns whether it ended within the wait."""
        assert self.background
        key, seconds = Key(account), self.background.build_timeout_ms / 1000

        def build() -> None:
            deadline = Deadline(time.monotonic() + seconds)
            with ExitStack() as kept, ExitStack() as lock:
                snapshot = self._acquire(key, wanted, deadline, "snapshot.build", kept, lock)
                self._sightings.note(key, snapshot, wanted)

        return self._builders.start(account, build).wait(wait_seconds)

    def _keep_disk_free(self, snapshot: Snapshot) -> None:
        floor = self.background.min_free_bytes if self.background else 0
        while floor and snapshot.storage.spilled and self._folder.free_bytes() < floor:
            if not self.cache.free_disk():
                snapshot.wait_for_readers()
                snapshot.clear()
                raise errors.OverLimit("less free space than snapshot.background.minFreeBytes")
