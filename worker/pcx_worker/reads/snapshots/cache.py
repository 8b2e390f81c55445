"""Keeps snapshots within budgets of memory and disk, dropping the least recently used first."""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from pcx_worker.reads.snapshots.snapshot import Snapshot
from pcx_worker.reads.snapshots.storage import CONNECTION_BYTES

MAX_CONNECTIONS = 16
_LONGEST_BUILD_SECONDS = 900


class Key(NamedTuple):
    account: str
    alias: str = ""
    """The search index that the snapshot is for, if any."""
    scope: str = ""


class Usage(NamedTuple):
    memory: float = 0
    disk: float = 0
    indexed_text: float = 0
    accounts: float = 0


@dataclass(eq=False, slots=True)
class _Entry:
    snapshot: Snapshot
    users: int = 0
    used_at: float = 0.0
    usage: Usage = Usage()  # noqa: RUF009


class SnapshotCache:
    def __init__(
        self, new_snapshot: Callable[[], Snapshot], budget: Usage, idle_seconds: float
    ) -> None:
        self.usage = Usage()
        self.idle_retirements = 0
        self._new_snapshot = new_snapshot
        self._budget = budget
        self._idle_seconds = idle_seconds or math.inf
        self._max_connections = min(MAX_CONNECTIONS, budget.memory // 2 // CONNECTION_BYTES) or 1
        self._mutex = threading.Lock()
        self._entries: OrderedDict[Key, _Entry] = OrderedDict()
        self._connected: OrderedDict[Key, _Entry] = OrderedDict()

    @contextmanager
    def using(self, key: Key) -> Iterator[Snapshot]:
        with self._mutex:
            entry = self._entries.get(key) or self._entries.setdefault(
                key, _Entry(self._new_snapshot())
            )
            entry.users += 1
        try:
            yield entry.snapshot
        finally:
            with self._mutex:
                entry.users -= 1
                entry.used_at = time.monotonic()
                self._entries.move_to_end(key)
                self._account_for(key, entry)
                if not (entry.users or entry.snapshot.held):
                    self._remove(key)
                self._trim(spare=key)

    def disconnect(self) -> None:
        with self._mutex:
            keys = [
                key for key, entry in self._entries.items() if entry.users or key in self._connected
            ]
        for key in keys:
            with (
                self.using(key) as snapshot,
                snapshot.locked(time.monotonic() + _LONGEST_BUILD_SECONDS),
            ):
                snapshot.storage.disconnect()

    def discard(self) -> None:
        """Empties every snapshot, after the builds that are running have ended."""
        with self._mutex:
            keys = list(self._entries)
        for key in keys:
            with (
                self.using(key) as snapshot,
                snapshot.locked(time.monotonic() + _LONGEST_BUILD_SECONDS),
            ):
                snapshot.wait_for_readers()
                snapshot.clear()

    def close(self) -> None:
        with self._mutex:
            for key, entry in list(self._entries.items()):
                if entry.users:
                    entry.snapshot.storage.deadline = 0
                else:
                    self._remove(key)

    def _account_for(self, key: Key, entry: _Entry) -> None:
        snapshot = entry.snapshot
        text = sum(held.amount.bytes for held in snapshot.held.values()) if key.alias else 0
        self._set_usage(
            entry,
            Usage(snapshot.storage.memory_bytes, snapshot.storage.disk_bytes, text, not key.alias),
        )
        self._connected.pop(key, None)
        if snapshot.storage.connected:
            self._connected[key] = entry

    def _set_usage(self, entry: _Entry, usage: Usage) -> None:
        if usage != entry.usage:
            changes = zip(self.usage, entry.usage, usage, strict=True)
            self.usage = Usage(*(total - old + new for total, old, new in changes))
            entry.usage = usage

    def _trim(self, spare: Key) -> None:
        if len(self._connected) > self._max_connections:
            for key, entry in list(self._connected.items()):
                if len(self._connected) > self._max_connections and not entry.users:
                    entry.snapshot.storage.disconnect()
                    self._account_for(key, entry)
        idle_before = time.monotonic() - self._idle_seconds
        while victim := self._next_victim(spare, idle_before):
            self.idle_retirements += self._entries[victim].used_at < idle_before
            self._remove(victim)

    def _next_victim(self, spare: Key, idle_before: float) -> Key | None:
        over = [part for part, used in enumerate(self.usage) if used > self._budget[part]]
        for key, entry in self._entries.items():
            if entry.users or key == spare:
                continue
            if entry.used_at < idle_before or any(entry.usage[part] for part in over):
                return key
            if not over:
                break
        return None

    def _remove(self, key: Key) -> None:
        entry = self._entries.pop(key)
        self._connected.pop(key, None)
        self._set_usage(entry, Usage())
        entry.snapshot.clear()
