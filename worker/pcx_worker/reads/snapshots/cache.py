"""Keeps snapshots within budgets of memory and disk, dropping the least recently used first."""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from pcx_worker.reads.slots import Deadline
from pcx_worker.reads.snapshots.snapshot import Snapshot
from pcx_worker.reads.snapshots.storage import CONNECTION_BYTES

MAX_CONNECTIONS = 16
MAX_CLONES = 7
# Clones are made while all files together stay within the first multiple of the database's size,
# and dropped when they pass the second.
CLONE_BELOW, DROP_CLONES_ABOVE = 4, 5
_LONGEST_BUILD_SECONDS = 900


class Key(NamedTuple):
    account: str
    alias: str = ""
    """The search index that the snapshot is for, if any."""
    scope: str = ""

    @property
    def kind(self) -> tuple[str, str]:
        """A snapshot moves only between keys of one kind."""
        return self.alias, self.scope


class Usage(NamedTuple):
    memory: float = 0
    disk: float = 0
    indexed_text: float = 0
    accounts: float = 0


@dataclass(eq=False, slots=True)
class Entry:
    snapshot: Snapshot
    kind: tuple[str, str]
    is_clone: bool = False
    users: int = 0
    used_at: float = 0.0
    usage: Usage = Usage()  # noqa: RUF009
    keys: set[Key] = field(default_factory=set)


class SnapshotCache:
    def __init__(
        self,
        new_snapshot: Callable[[], Snapshot],
        budget: Usage,
        idle_seconds: float,
        database_bytes: Callable[[], int],
    ) -> None:
        self.usage = Usage()
        self.idle_retirements = 0
        self._new_snapshot = new_snapshot
        self._budget = budget
        self._idle_seconds = idle_seconds or math.inf
        self._database_bytes = database_bytes
        self._clone_ceiling = math.inf
        self._max_connections = min(MAX_CONNECTIONS, budget.memory // 2 // CONNECTION_BYTES) or 1
        self._mutex = threading.Lock()
        self._entries: OrderedDict[Entry, None] = OrderedDict()
        self._connected: OrderedDict[Entry, None] = OrderedDict()
        self._used_by: dict[Key, tuple[Entry, ...]] = {}

    def new(self, kind: tuple[str, str]) -> Entry:
        """An empty snapshot, which joins the cache when it is first used."""
        return Entry(self._new_snapshot(), kind)

    def used_by(self, key: Key) -> tuple[Entry, ...]:
        """The snapshots that the key has used, latest first. A colleague may have them now."""
        return self._used_by.get(key, ())

    def files(self) -> list[Entry]:
        with self._mutex:
            return [entry for entry in self._entries if entry.snapshot.storage.spilled]

    def has_room_for_clone(self, entry: Entry) -> bool:
        size = self._database_bytes()
        self._clone_ceiling = DROP_CLONES_ABOVE * size
        after = Usage(*map(sum, zip(self.usage, entry.usage, strict=True)))
        return (
            sum(each.is_clone for each in self.files()) < MAX_CLONES
            and after.disk <= CLONE_BELOW * size
            and all(used <= most for used, most in zip(after, self._budget, strict=True))
        )

    @contextmanager
    def using(self, entry: Entry, key: Key | None = None) -> Iterator[Snapshot]:
        """Keeps the snapshot from eviction. One that was evicted meanwhile comes back empty."""
        with self._mutex:
            self._entries[entry] = None
            entry.users += 1
            if key and self.used_by(key)[:1] != (entry,):
                entry.keys.add(key)
                self._used_by[key] = (entry, *self._others(key, entry))
        try:
            yield entry.snapshot
        finally:
            with self._mutex:
                entry.users -= 1
                entry.used_at = time.monotonic()
                self._entries.move_to_end(entry)
                self._account_for(entry)
                if not (entry.users or entry.snapshot.held):
                    self._remove(entry)
                self._trim(spare=entry)

    def each_locked(self, seconds: float = _LONGEST_BUILD_SECONDS) -> Iterator[Entry]:
        """Every snapshot in turn, once its refresh has ended. Raises DeadlinePassed."""
        deadline = Deadline(time.monotonic() + seconds)
        with self._mutex:
            entries = list(self._entries)
        for entry in entries:
            with self.using(entry) as snapshot, snapshot.locked(deadline, first=True):
                yield entry

    def evict_if_idle(self, entry: Entry) -> None:
        with self._mutex:
            if entry in self._entries and not entry.users:
                self._remove(entry)

    def free_disk(self) -> bool:
        """Evicts the older half of the idle files, and returns whether there was any."""
        with self._mutex:
            idle = [entry for entry in self._entries if entry.usage.disk and not entry.users]
            for entry in idle[: math.ceil(len(idle) / 2)]:
                self._remove(entry)
        return bool(idle)

    def close(self) -> None:
        with self._mutex:
            for entry in list(self._entries):
                if entry.users:
                    entry.snapshot.storage.deadline = 0
                else:
                    self._remove(entry)

    def _others(self, key: Key, entry: Entry) -> tuple[Entry, ...]:
        return tuple(each for each in self.used_by(key) if each is not entry)

    def _account_for(self, entry: Entry) -> None:
        snapshot, (alias, scope) = entry.snapshot, entry.kind
        text = sum(held.amount.bytes for held in snapshot.held.values()) if scope else 0
        self._set_usage(
            entry, Usage(snapshot.memory_bytes, snapshot.storage.disk_bytes, text, not alias)
        )
        self._connected.pop(entry, None)
        if snapshot.storage.connected:
            self._connected[entry] = None

    def _set_usage(self, entry: Entry, usage: Usage) -> None:
        if usage != entry.usage:
            changes = zip(self.usage, entry.usage, usage, strict=True)
            self.usage = Usage(*(total - old + new for total, old, new in changes))
            entry.usage = usage

    def _trim(self, spare: Entry) -> None:
        if len(self._connected) > self._max_connections:
            for entry in list(self._connected):
                if len(self._connected) > self._max_connections and not entry.users:
                    entry.snapshot.storage.disconnect()
                    self._account_for(entry)
        if self.usage.disk > self._clone_ceiling:
            for entry in [each for each in self._entries if each.is_clone and not each.users]:
                if self.usage.disk > self._clone_ceiling and entry is not spare:
                    self._remove(entry)
        idle_before = time.monotonic() - self._idle_seconds
        while victim := self._next_victim(spare, idle_before):
            self.idle_retirements += victim.used_at < idle_before
            self._remove(victim)

    def _next_victim(self, spare: Entry, idle_before: float) -> Entry | None:
        over = [part for part, used in enumerate(self.usage) if used > self._budget[part]]
        for entry in self._entries:
            if entry.users or entry is spare:
                continue
            if entry.used_at < idle_before or any(entry.usage[part] for part in over):
                return entry
            if not over:
                break
        return None

    def _remove(self, entry: Entry) -> None:
        del self._entries[entry]
        self._connected.pop(entry, None)
        while entry.keys:
            key = entry.keys.pop()
            if others := self._others(key, entry):
                self._used_by[key] = others
            else:
                del self._used_by[key]
        self._set_usage(entry, Usage())
        entry.snapshot.clear()
