"""Made-up traces of two apps. The timings are invented, not measured."""

import hashlib
import random
from typing import Any

from pcx_worker.sdk import App
from pcx_worker.sdk.conventions import Sample

QUERY = "/api/context/query"
RECORDS = "/api/collections/{collection}/records"
READ = {"auth": 0.2, "sql.prepare": 0.3, "sql.execute": 2.0, "sql.scan": 0.8}
# Service, route, SQL, and the typical milliseconds of each step.
REQUESTS = [
    ("taskcontext", QUERY, "SELECT key, title FROM issues WHERE status != ?", READ),
    ("taskcontext", RECORDS, "", {"auth": 0.2, "hook": 1.4, "commit": 3.0}),
    (
        "wikicontext",
        QUERY,
        "SELECT title FROM page_revisions WHERE body LIKE ?",
        {"auth": 0.2, "snapshot.build": 24.0, "sql.prepare": 0.3, "sql.execute": 9.0},
    ),
]


def load(app: App) -> dict[str, Any]:
    s, dice = Sample(app), random.Random(1)
    ada = s.account("Ada Example", "sees every account's traces")
    ben = s.account("Ben Sample", "sees his own traces")
    s.add(None, "trace_authority", account=ada, can_view_all_traces=True)
    for number in range(24):
        uploader = (ada, ben)[number % 2]
        service, route, sql, steps = REQUESTS[number % len(REQUESTS)]
        key = hashlib.sha256(f"sample {number}".encode()).hexdigest()
        operation = s.add(
            uploader, "operations", source="pcx", client_key=key, correlation_id=key[:16]
        )
        spans, clock = [], 0.1
        for name, typical in (steps | {"response.encode": 0.2}).items():
            length = round(typical * dice.uniform(0.6, 1.9), 3)
            spans.append({"name": name, "offset_ms": round(clock, 3), "duration_ms": length})
            clock += length + 0.02
        s.add(
            uploader,
            "traces",
            operation=operation,
            version=1,
            request_id=key[:32],
            correlation_id=key[:16],
            service=service,
            method="POST",
            route=route,
            started_at=s.day(-number / 20),
            duration_ms=round(clock + 0.1, 3),
            status=200,
            sql=sql,
            rows=dice.randint(1, 80) if sql else 0,
            _spans=spans,
        )
    return s.result("""
        SELECT service, route, count(*) AS requests, round(median(duration_ms), 1) AS median_ms
        FROM traces GROUP BY service, route ORDER BY median_ms DESC
    """)
