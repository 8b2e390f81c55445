"""Gives each request a fresh private copy of the tables that it needs."""

import errno
import hmac
import math
import os
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import apsw

from pcx_worker.config import ContextConfig, SnapshotConfig
from pcx_worker.reads import errors
from pcx_worker.reads.exposure import Exposure
from pcx_worker.reads.requests import BadBody, ReadRequest
from pcx_worker.reads.slots import FairSlots
from pcx_worker.reads.snapshots.background import Builders
from pcx_worker.reads.snapshots.cache import CopyCache, Key, Usage
from pcx_worker.reads.snapshots.copy import Copy, Wanted
from pcx_worker.reads.snapshots.filters import REQUESTER
from pcx_worker.reads.snapshots.folder import SpillFolder
from pcx_worker.reads.snapshots.journal import Journal
from pcx_worker.reads.snapshots.selection import Amount, Selection
from pcx_worker.reads.snapshots.vault import Vault
from pcx_worker.reads.snapshots.view import NEVER, View, timestamp
from pcx_worker.store.database import Database
from pcx_worker.tracing import span

UNLIMITED = Amount(sys.maxsize, sys.maxsize)
# Most refreshes take less, and the status route then reports the result rather than the wait.
STATUS_WAIT_SECONDS = 0.1


class Snapshots:
    def __init__(self, db: Database, config: ContextConfig, snapshot: SnapshotConfig) -> None:
        self.background = background = snapshot.background
        indexes = config.search.indexes.values() if config.search else ()
        self._journal = Journal(
            [*config.tables, *snapshot.policy_tables],
            [*snapshot.filters.values(), *(index.where for index in indexes)],
        )
        db.observe(self._journal)
        self._folder = SpillFolder()
        disk_bytes = background.max_disk_bytes if background else snapshot.disk_bytes
        self.cache = CopyCache(
            lambda: Copy(db, self._journal, Vault(db, self._folder, disk_bytes)),
            Usage(
                memory=snapshot.cache_bytes,
                disk=disk_bytes,
                indexed_text=config.search.cache_bytes if config.search else 0,
                accounts=background.max_cached_users if background else math.inf,
            ),
            background.idle_timeout_ms / 1000 if background else 0,
        )
        self._slots = FairSlots(
            "snapshot reads", snapshot.max_concurrent, snapshot.max_concurrent_per_requester
        )
        self._builders = Builders(background.max_builders if background else 0)
        self._seconds = snapshot.timeout_ms / 1000
        self._limit = UNLIMITED if background else Amount(snapshot.max_rows, snapshot.max_bytes)
        self._started_at = time.time_ns()
        self._secret = os.urandom(32)
        self._counts: Counter[str] = Counter()
        self._selections: tuple[Exposure | None, dict[str, Selection]] = None, {}

    @contextmanager
    def slot(self, account: str, request: ReadRequest) -> Iterator[float]:
        """A slot, and the deadline by which the copy must be ready."""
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
    ) -> Iterator[View]:
        """The copy does not change until the block ends."""
        wanted = self._wanted(exposure, account, tables)
        with self.cache.using(Key(account)) as copy:
            try:
                with span("snapshot.acquire"), copy.turn(deadline):
                    self.freshen(copy, wanted, "snapshot.build")
                    view = self._view(account, copy, wanted)
                    copy.add_reader()
            except (errors.DeadlinePassed, apsw.InterruptError, errors.OverLimit) as error:
                raise self._unavailable(error, account, wanted) from None
            try:
                yield view
            finally:
                copy.remove_reader()

    def freshen(self, copy: Copy, wanted: Wanted, step: str) -> None:
        """Call in the copy's turn."""
        if copy.is_fresh(wanted):
            return
        self._counts["coldBuilds"] += not copy.held
        try:
            with span(step):
                copy.refresh(wanted)
                self._keep_disk_free(copy)
        except Exception as error:
            self._counts["failedBuilds"] += 1
            if isinstance(error, apsw.FullError) or getattr(error, "errno", 0) == errno.ENOSPC:
                raise errors.OverLimit from error
            raise
        self._counts["completedBuilds"] += 1

    def status(self, exposure: Exposure, account: str) -> View:
        wanted = self._wanted(exposure, account, ())
        with self.cache.using(Key(account)) as copy:
            finished = copy.is_fresh(wanted) or self._build_later(
                account, wanted, STATUS_WAIT_SECONDS
            )
            view = self._view(account, copy, wanted)
        assert view.meta
        error = self._builders.last_errors.get(account)
        view.meta |= {"refreshing": not finished, "stale": not finished or bool(error)}
        if error:
            view.meta["lastError"] = error
        return view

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
        # A generation stands for all of an account's rows, so a background copy is whole.
        names = selections if self.background else sorted(tables)
        chosen = [selections[name] for name in names]
        return Wanted(exposure.rules, chosen, {REQUESTER: account}, self._limit)

    def _view(self, account: str, copy: Copy, wanted: Wanted) -> View:
        everything = copy.held
        held = [everything[each.name] for each in wanted.selections if each.name in everything]
        captured = max((table.changed_at for table in held), default=self._started_at)
        view = View(timestamp(captured), copy.vault.location)
        if self.background:
            view.meta = {}
            if held or not wanted.selections:
                tag = hmac.digest(self._secret, account.encode(), "sha256")[:8].hex()
                view.meta["generation"] = f"{tag}-{captured:016x}"
            else:
                view.captured_at = NEVER
            view.meta |= {
                "capturedAt": view.captured_at,
                "refreshing": False,
                "stale": False,
                "rows": sum(table.amount.rows for table in held),
                # Not the file's size, which grows with the rowids, and so with hidden rows.
                "diskBytes": sum(table.amount.bytes for table in held),
            }
            if held:
                self._builders.last_errors.pop(account, None)
        return view

    def _unavailable(self, error: Exception, account: str, wanted: Wanted) -> Exception:
        if not self.background:
            return error
        if isinstance(error, errors.OverLimit):
            return errors.snapshot_resource_limit()
        self._build_later(account, wanted, 0)
        return errors.coded(503, "snapshot_pending", "Authorized snapshot is being built; retry")

    def _build_later(self, account: str, wanted: Wanted, wait_seconds: float) -> bool:
        """Whether the build ended within the wait."""
        assert self.background
        seconds = self.background.build_timeout_ms / 1000

        def build() -> None:
            with self.cache.using(Key(account)) as copy, copy.turn(time.monotonic() + seconds):
                self.freshen(copy, wanted, "snapshot.build")

        return self._builders.start(account, build).wait(wait_seconds)

    def _keep_disk_free(self, copy: Copy) -> None:
        floor = self.background.min_free_bytes if self.background else 0
        if floor and copy.vault.spilled and self._folder.free_bytes() < floor:
            copy.clear()
            raise errors.OverLimit
