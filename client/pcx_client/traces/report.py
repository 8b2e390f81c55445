"""The slowest routes and steps, by the 95th percentile of their duration."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pcx_client.server import Server
from pcx_client.traces.spools import Trace
from pcx_client.traces.upload import select_traces

COLUMNS = ("service", "name", "count", "p50_ms", "p95_ms", "max_ms")
Report = dict[str, list[dict[str, Any]]]

_SUMMARY = """
SELECT t.service, {name} AS name, count(*) AS count, median({duration}) AS p50_ms,
       percentile({duration}, 95) AS p95_ms, max({duration}) AS max_ms
FROM {source}
WHERE (:since IS NULL OR unixepoch(t.started_at) >= :since)
  AND (:service IS NULL OR t.service = :service)
GROUP BY 1, 2 ORDER BY p95_ms DESC, 1, 2 LIMIT :limit
"""
_QUERIES = {
    "routes": _SUMMARY.format(
        name="t.method || ' ' || t.route", duration="t.duration_ms", source="traces t"
    ),
    "steps": _SUMMARY.format(
        name="s.name", duration="s.duration_ms", source="spans s JOIN traces t ON t.id = s.trace"
    ),
}


@dataclass(frozen=True)
class Selection:
    since: datetime | None
    service: str | None
    limit: int

    def includes(self, trace: Trace) -> bool:
        recent = self.since is None or datetime.fromisoformat(trace["started_at"]) >= self.since
        return recent and self.service in (None, trace["service"])


def from_store(store: Server, selection: Selection) -> Report:
    params = {
        "since": int(selection.since.timestamp()) if selection.since else None,
        "service": selection.service,
        "limit": selection.limit,
    }
    return {
        kind: [_row(*row.values()) for row in select_traces(store, sql, params)]
        for kind, sql in _QUERIES.items()
    }


def from_traces(traces: Iterable[Trace], selection: Selection) -> Report:
    routes: dict[tuple[str, str], list[float]] = defaultdict(list)
    steps: dict[tuple[str, str], list[float]] = defaultdict(list)
    for trace in filter(selection.includes, traces):
        service = trace["service"]
        routes[service, f"{trace['method']} {trace['route']}"].append(trace["duration_ms"])
        for span in trace["spans"]:
            steps[service, span["name"]].append(span["duration_ms"])
    return {"routes": _slowest(routes, selection.limit), "steps": _slowest(steps, selection.limit)}


def _slowest(groups: dict[tuple[str, str], list[float]], limit: int) -> list[dict[str, Any]]:
    rows = []
    for (service, name), durations in sorted(groups.items()):
        durations.sort()
        percentiles = (_percentile(durations, fraction) for fraction in (0.5, 0.95, 1))
        rows.append(_row(service, name, len(durations), *percentiles))
    return sorted(rows, key=lambda row: -row["p95_ms"])[:limit]


def _percentile(ordered: list[float], fraction: float) -> float:
    """Interpolate as SQLite does, so that both sources give one answer."""
    position = fraction * (len(ordered) - 1)
    below = int(position)
    above = min(below + 1, len(ordered) - 1)
    return ordered[below] + (ordered[above] - ordered[below]) * (position - below)


def _row(service: str, name: str, count: int, *durations: float) -> dict[str, Any]:
    values = (service, name, count, *(round(float(duration), 2) for duration in durations))
    return dict(zip(COLUMNS, values, strict=True))
