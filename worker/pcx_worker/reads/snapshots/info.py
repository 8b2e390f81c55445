"""The facts about a snapshot that go into an answer and its headers."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import msgspec

from pcx_worker.reads import errors
from pcx_worker.reads.sql.messages import Location

NEVER = "0001-01-01T00:00:00Z"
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


@lru_cache(maxsize=256)
def timestamp(nanoseconds: int) -> str:
    seconds, fraction = divmod(nanoseconds, 10**9)
    return f"{datetime.fromtimestamp(seconds, UTC).isoformat()[:19]}.{fraction // 1000:06}Z"
