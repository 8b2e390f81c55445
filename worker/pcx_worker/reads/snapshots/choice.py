"""Chooses the snapshot that is cheapest to make an account's own.

The choice affects only time and disk: a refresh makes any snapshot exact for any account.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import NamedTuple
from weakref import WeakValueDictionary

import apsw

from pcx_worker.reads.errors import DeadlinePassed
from pcx_worker.reads.slots import Deadline
from pcx_worker.reads.snapshots.analysis import Access, KeySet
from pcx_worker.reads.snapshots.cache import Entry, Key, SnapshotCache
from pcx_worker.reads.snapshots.selection import Selection
from pcx_worker.reads.snapshots.snapshot import Accesses, CopiedTable, Wanted
from pcx_worker.reads.snapshots.sources import Sources, one_moment

# A move is repeated whenever accounts take turns, so each of its rows counts as this many built.
MOVE_COST = 5
MAX_ESTIMATES = 6


class _Offer(NamedTuple):
    """A colleague's snapshot, and how it differs from what the account needs."""

    entry: Entry
    saved_rows: int
    differences: list[tuple[Selection, list[KeySet]]]

    def rank(self) -> tuple[int, bool, int, int]:
        keys = sum(len(each.keys) for _, sets in self.differences for each in sets)
        return -self.saved_rows.bit_length(), keys > 0, self.entry.users, keys


class Chooser:
    def __init__(self, cache: SnapshotCache, sources: Sources) -> None:
        self._cache = cache
        self._sources = sources
        self._mutex = threading.Lock()
        self._builds: WeakValueDictionary[object, threading.Lock] = WeakValueDictionary()
        self.cloning = threading.Lock()

    def own(self, key: Key, wanted: Wanted) -> Entry | None:
        """The snapshot that has all the wanted tables and is still the account's."""
        for entry in self._still_own(key, wanted):
            if all(each.name in entry.snapshot.held for each in wanted.selections):
                return entry
        return None

    def choose(
        self, key: Key, wanted: Wanted, accesses: Accesses, deadline: Deadline, turn: ExitStack
    ) -> Entry:
        """Picks a snapshot. If tables must be built, `turn` holds the right to build them.

        Accounts whose filters have the same form build in turn, since one build may serve them all.
        """
        entry, forms = self._cheapest(key, wanted, accesses, deadline)
        missing = sorted(forms.keys() - entry.snapshot.held.keys())
        if missing:
            for name in missing:
                with self._mutex:
                    lock = self._builds.setdefault((key.kind, name, forms[name]), threading.Lock())
                if not lock.acquire(timeout=deadline.remaining):
                    raise DeadlinePassed
                turn.callback(lock.release)
            entry, _ = self._cheapest(key, wanted, accesses, deadline)
            if forms.keys() <= entry.snapshot.held.keys():
                turn.close()
        return entry

    def _still_own(self, key: Key, wanted: Wanted) -> Iterator[Entry]:
        holder = wanted.holder
        for entry in self._cache.used_by(key):
            # Only files move between accounts. A small snapshot is as quickly built.
            if not entry.snapshot.storage.spilled or entry.snapshot.serves(holder):
                yield entry

    def _files(self, key: Key, wanted: Wanted) -> Iterator[tuple[Entry, dict[str, CopiedTable]]]:
        """The files of the key's kind. Those of a former config or schema are evicted."""
        for entry in self._cache.files():
            if entry.kind == key.kind:
                if wanted.accepts(held := entry.snapshot.held):
                    yield entry, held
                else:
                    self._cache.evict_if_idle(entry)

    def _cheapest(
        self, key: Key, wanted: Wanted, accesses: Accesses, deadline: Deadline
    ) -> tuple[Entry, dict[str, str]]:
        best, most_saved = None, 0
        for entry in self._still_own(key, wanted):
            saved = _rows(entry.snapshot.held, wanted)
            # A table that a file gains is moved along with it ever after, so it must pay its way.
            if saved > most_saved or not (best or entry.snapshot.storage.spilled):
                best, most_saved = entry, saved
        files = [each for each in self._files(key, wanted) if _rows(each[1], wanted) > most_saved]
        known = wanted.known()
        selections = [known[name] for name in set(wanted.names).union(*(held for _, held in files))]
        with (
            self._sources.borrowed(selections, deadline) as connection,
            one_moment(connection, wanted.rules),
        ):
            access = {each.name: accesses.of(connection, each) for each in selections}
            offers = [offer for each in files if (offer := _offer(*each, wanted, access))]
            offers.sort(key=_Offer.rank)
            offer = next(
                (each for each in offers[:MAX_ESTIMATES] if _pays(connection, each, most_saved)),
                None,
            )
        if offer:
            best = self._clone_if_contended(offer, key, deadline)
        forms = {each.name: access[each.name].form for each in wanted.selections}
        return best or self._cache.new(key.kind), forms

    def _clone_if_contended(self, offer: _Offer, key: Key, deadline: Deadline) -> Entry:
        entry = offer.entry
        differs = any(sets for _, sets in offer.differences)
        contended = entry.users or entry in self._cache.used_by(key)
        if not (differs and contended and self.cloning.acquire(blocking=False)):
            return entry
        try:
            if not self._cache.has_room_for_clone(entry):
                return entry
            clone = self._cache.new(key.kind)
            clone.is_clone = True
            with (
                suppress(OSError),
                self._cache.using(clone) as new,
                new.locked(deadline),
                self._cache.using(entry) as original,
                original.locked(deadline, first=True),
            ):
                if original.storage.spilled:
                    new.copy_from(original)
            return clone if clone.snapshot.held else entry
        finally:
            self.cloning.release()


def _rows(held: dict[str, CopiedTable], wanted: Wanted) -> int:
    """How many rows need not be built. An empty table counts too, since it took a search."""
    return sum(held[each.name].amount.rows + 1 for each in wanted.selections if each.name in held)


def _offer(
    entry: Entry, held: dict[str, CopiedTable], wanted: Wanted, access: dict[str, Access]
) -> _Offer | None:
    known, saved, differences = wanted.known(), _rows(held, wanted), []
    for name, table in held.items():
        differing = access[name].difference(table.access)
        if differing is None:
            saved -= MOVE_COST * table.amount.rows
        else:
            differences.append((known[name], differing))
    return _Offer(entry, saved, differences) if saved > 0 else None


def _pays(connection: apsw.Connection, offer: _Offer, to_beat: int) -> bool:
    allowed = (offer.saved_rows - to_beat) // MOVE_COST
    for selection, sets in offer.differences:
        if allowed >= 0:
            allowed -= len(selection.rows_with(connection, sets, allowed + 1))
    return allowed >= 0
