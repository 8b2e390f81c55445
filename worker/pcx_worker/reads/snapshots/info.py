"""The facts about a snapshot that go into an answer and its headers."""

import threading
import time
from collections import OrderedDict
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from pcx_worker.reads import errors
from pcx_worker.reads.snapshots.cache import Key
from pcx_worker.reads.snapshots.selection import Amount
from pcx_worker.reads.snapshots.snapshot import Snapshot, Wanted
from pcx_worker.reads.sql.messages import Location

NEVER = "0001-01-01T00:00:00Z"
MAX_SIGHTINGS = 10_000
_MIRRORED = {
    "generation": "generation",
    "stale": "stale",
    "refreshing": "refreshing",
    "rows": "rows",
    "diskBytes": "disk-bytes",
}


@dataclass(slots=True)
class SnapshotInfo:
    captured_at: str
    location: Location | None = None
    meta: dict[str, Any] | None = None
    """The `snapshot` object, which only background apps get."""

    def check(self, at_least: str, expected: str) -> None:
        """Raises a 409 unless the snapshot has the generation that the request asked for.

        A generation is `<tag of the account and this process>-<time of capture>`.
        """
        if not (at_least or expected):
            return
        current = (self.meta or {}).get("generation", "")
        same_line = at_least.partition("-")[0] == current.partition("-")[0]
        reached = same_line and len(at_least) == len(current) and at_least <= current
        if (at_least and not reached) or (expected and expected != current):
            raise errors.coded(
                409, "snapshot_generation_conflict", "Snapshot generation changed; restart the read"
            )

    def json_suffix(self) -> bytes:
        return b',"snapshot":' + msgspec.json.encode(self.meta) if self.meta else b""

    def headers(self) -> dict[str, str]:
        headers = {
            "x-context-scope": "authorized-snapshot",
            "x-context-snapshot-at": self.captured_at,
        }
        for key, value in (self.meta or {}).items():
            if key in _MIRRORED:
                headers[f"x-context-snapshot-{_MIRRORED[key]}"] = str(value).lower()
        return headers


class Sighting(NamedTuple):
    amounts: tuple[Amount, ...]
    changed_at: int
    """When the account first got this content, in nanoseconds."""


class Sightings:
    """What each account last got, for each set of tables that it has read.

    Times come from here and not from the snapshot, whose history is that of other accounts too.
    """

    def __init__(self) -> None:
        self._mutex = threading.Lock()
        self._seen: OrderedDict[tuple[Key, tuple[str, ...]], Sighting] = OrderedDict()

    def note(self, key: Key, snapshot: Snapshot, wanted: Wanted) -> Sighting:
        """Records the wanted content of a fresh snapshot."""
        amounts = tuple(snapshot.held[name].amount for name in wanted.names)
        with self._mutex:
            seen = self._seen.pop((key, wanted.names), None)
            if seen is None or seen.amounts != amounts:
                seen = Sighting(amounts, time.time_ns())
            self._seen[key, wanted.names] = seen
            if len(self._seen) > MAX_SIGHTINGS:
                self._seen.popitem(last=False)
        return seen

    def is_last(self, key: Key, snapshot: Snapshot, wanted: Wanted) -> bool:
        """Whether the account has already got this content. The snapshot need not be locked."""
        held, seen = snapshot.held, self.last(key, wanted)
        amounts = tuple(held[name].amount for name in wanted.names if name in held)
        return seen is not None and seen.amounts == amounts

    def last(self, key: Key, wanted: Wanted) -> Sighting | None:
        return self._seen.get((key, wanted.names))


@lru_cache(maxsize=256)
def timestamp(nanoseconds: int) -> str:
    seconds, fraction = divmod(nanoseconds, 10**9)
    return f"{datetime.fromtimestamp(seconds, UTC).isoformat()[:19]}.{fraction // 1000:06}Z"
