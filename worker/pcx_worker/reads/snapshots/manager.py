"""Gives each request a fresh snapshot of the tables that it needs."""

import errno
import hmac
import math
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import apsw

from pcx_worker.config import ContextConfig, SnapshotConfig
from pcx_worker.log import log
from pcx_worker.reads import errors
from pcx_worker.reads.exposure import Exposure
from pcx_worker.reads.policy import deciding_sql
from pcx_worker.reads.requests import BadBody, ReadRequest
from pcx_worker.reads.slots import FairSlots
from pcx_worker.reads.snapshots.cache import Key, SnapshotCache, Usage
from pcx_worker.reads.snapshots.filters import REQUESTER
from pcx_worker.reads.snapshots.info import NEVER, SnapshotInfo, timestamp
from pcx_worker.reads.snapshots.journal import Journal
from pcx_worker.reads.snapshots.selection import Amount, Selection
from pcx_worker.reads.snapshots.snapshot import Snapshot, Wanted
from pcx_worker.reads.snapshots.storage import SpillFolder, Storage
from pcx_worker.store.database import Database
from pcx_worker.tracing import span

UNLIMITED = Amount(sys.maxsize, sys.maxsize)
# Most refreshes take less, and the status route then reports the result rather than the wait.
STATUS_WAIT_SECONDS = 0.1


class SnapshotManager:
    def __init__(self, db: Database, config: ContextConfig, settings: SnapshotConfig) -> None:
        self.background = background = settings.background
        self._journal = Journal(
            [*config.tables, *settings.policy_tables],
            deciding_sql(config),
        )
        db.observe(self._journal)
        self._folder = SpillFolder()
        disk_bytes = background.max_disk_bytes if background else settings.disk_bytes
        self.cache = SnapshotCache(
            lambda: Snapshot(db, self._journal, Storage(db, self._folder, disk_bytes)),
            Usage(
                memory=settings.cache_bytes,
                disk=disk_bytes,
                indexed_text=config.search.cache_bytes if config.search else 0,
                accounts=background.max_cached_users if background else math.inf,
            ),
            background.idle_timeout_ms / 1000 if background else 0,
        )
        self._slots = FairSlots(
            "snapshot reads", settings.max_concurrent, settings.max_concurrent_per_requester
        )
        self._builders = Builders(background.max_builders if background else 0)
        self._seconds = settings.timeout_ms / 1000
        self._limit = UNLIMITED if background else Amount(settings.max_rows, settings.max_bytes)
        self._started_at = time.time_ns()
        self._secret = os.urandom(32)
        self._counts: Counter[str] = Counter()
        self._selections: tuple[Exposure | None, dict[str, Selection]] = None, {}

    @contextmanager
    def slot(self, account: str, request: ReadRequest) -> Iterator[float]:
        """Holds a read slot, and yields the deadline by which the snapshot must be ready."""
        if request.at_least and not self.background:
            raise BadBody("atLeast applies only to background snapshots")
        seconds = self._seconds
        if self.background and request.consistency == "fresh":
            seconds = self.background.build_timeout_ms / 1000
        deadline = time.monotonic() + seconds
        with span("snapshot.wait"):
            self._slots.enter(account, deadline)
        try:
            yield deadline
        finally:
            self._slots.leave(account)

    @contextmanager
    def reading(
        self, exposure: Exposure, account: str, tables: Iterable[str], deadline: float
    ) -> Iterator[SnapshotInfo]:
        """Refreshes the account's snapshot, and keeps it unchanged until the block ends."""
        wanted = self._wanted(exposure, account, tables)
        with self.cache.using(Key(account)) as snapshot:
            try:
                with span("snapshot.acquire"), snapshot.locked(deadline):
                    self.freshen(snapshot, wanted, "snapshot.build")
                    info = self._info(account, snapshot, wanted)
                    snapshot.add_reader()
            except (errors.DeadlinePassed, apsw.InterruptError, errors.OverLimit) as error:
                raise self._unavailable(error, account, wanted) from None
            try:
                yield info
            finally:
                snapshot.remove_reader()

    @contextmanager
    def holding(
        self, key: Key, wanted: Wanted, deadline: float, step: str
    ) -> Iterator[tuple[Snapshot, SnapshotInfo]]:
        """Refreshes a search's snapshot, and keeps it locked for use on its own connection."""
        with self.cache.using(key) as snapshot, snapshot.locked(deadline):
            try:
                self.freshen(snapshot, wanted, step)
            except errors.OverLimit:
                if self.background:
                    raise errors.snapshot_resource_limit() from None
                raise
            changed_at = snapshot.held[wanted.selections[-1].name].changed_at
            yield snapshot, SnapshotInfo(timestamp(changed_at))

    def freshen(self, snapshot: Snapshot, wanted: Wanted, step: str) -> None:
        """Refreshes the snapshot if it is out of date. Call it while the snapshot is locked."""
        if snapshot.is_fresh(wanted):
            return
        self._counts["coldBuilds"] += not snapshot.held
        try:
            with span(step):
                snapshot.refresh(wanted)
                self._keep_disk_free(snapshot)
        except Exception as error:
            self._counts["failedBuilds"] += 1
            if isinstance(error, apsw.FullError) or getattr(error, "errno", 0) == errno.ENOSPC:
                raise errors.OverLimit from error
            raise
        self._counts["completedBuilds"] += 1

    def status(self, exposure: Exposure, account: str) -> SnapshotInfo:
        wanted = self._wanted(exposure, account, ())
        with self.cache.using(Key(account)) as snapshot:
            finished = snapshot.is_fresh(wanted) or self._build_later(
                account, wanted, STATUS_WAIT_SECONDS
            )
            info = self._info(account, snapshot, wanted)
        assert info.meta
        error = self._builders.last_errors.get(account)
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

    def close(self) -> None:
        self.cache.close()
        self._folder.close()

    def _wanted(self, exposure: Exposure, account: str, tables: Iterable[str]) -> Wanted:
        known_exposure, selections = self._selections
        if known_exposure is not exposure:
            selections = {name: Selection(source) for name, source in exposure.filters.items()}
            self._selections = exposure, selections
        # A generation stands for all of an account's rows, so a background snapshot is whole.
        names = selections if self.background else sorted(tables)
        chosen = [selections[name] for name in names]
        return Wanted(exposure.rules, chosen, {REQUESTER: account}, self._limit)

    def _info(self, account: str, snapshot: Snapshot, wanted: Wanted) -> SnapshotInfo:
        everything = snapshot.held
        held = [everything[each.name] for each in wanted.selections if each.name in everything]
        captured = max((table.changed_at for table in held), default=self._started_at)
        info = SnapshotInfo(timestamp(captured), snapshot.storage.location)
        if self.background:
            info.meta = {}
            if held or not wanted.selections:
                tag = hmac.digest(self._secret, account.encode(), "sha256")[:8].hex()
                info.meta["generation"] = f"{tag}-{captured:016x}"
            else:
                info.captured_at = NEVER
            info.meta |= {
                "capturedAt": info.captured_at,
                "refreshing": False,
                "stale": False,
                "rows": sum(table.amount.rows for table in held),
                # Not the file's size, which grows with the rowids, and so with hidden rows.
                "diskBytes": sum(table.amount.bytes for table in held),
            }
            if held:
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
        seconds = self.background.build_timeout_ms / 1000

        def build() -> None:
            with (
                self.cache.using(Key(account)) as snapshot,
                snapshot.locked(time.monotonic() + seconds),
            ):
                self.freshen(snapshot, wanted, "snapshot.build")

        return self._builders.start(account, build).wait(wait_seconds)

    def _keep_disk_free(self, snapshot: Snapshot) -> None:
        floor = self.background.min_free_bytes if self.background else 0
        if floor and snapshot.storage.spilled and self._folder.free_bytes() < floor:
            snapshot.clear()
            raise errors.OverLimit


class Builders:
    """Runs builds that outlast their request, for apps with `snapshot.background`."""

    def __init__(self, count: int) -> None:
        self.last_errors: dict[str, str] = {}
        self._slots = threading.Semaphore(count)
        self._mutex = threading.Lock()
        self._running: dict[str, threading.Event] = {}

    def start(self, account: str, build: Callable[[], object]) -> threading.Event:
        """Starts the account's build unless one is running. The event is set when it ends."""
        with self._mutex:
            if account not in self._running:
                thread = threading.Thread(
                    target=self._run, args=(account, build), name="snapshot-build", daemon=True
                )
                thread.start()
                self._running[account] = threading.Event()
            return self._running[account]

    def _run(self, account: str, build: Callable[[], object]) -> None:
        try:
            with self._slots:
                build()
            self.last_errors.pop(account, None)
        except (errors.DeadlinePassed, apsw.InterruptError):
            self.last_errors[account] = "build_timeout"
        except errors.OverLimit:
            self.last_errors[account] = "storage_budget"
        except Exception:
            log.exception("cannot build a snapshot", auth=account)
            self.last_errors[account] = "build_failed"
        finally:
            with self._mutex:
                self._running.pop(account).set()
