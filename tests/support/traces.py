"""Traces made by hand, and the lines that a spool holds."""

import gzip
import json
import time
from pathlib import Path

from pcx_worker.tracing.recorder import Recording
from pcx_worker.tracing.trace import Trace


def make_trace(number, **changes):
    values = {
        "request_id": f"{number:032x}",
        "correlation_id": None,
        "service": "notes",
        "method": "POST",
        "route": "/api/context/query",
        "started_at": time.time(),
        "duration": 0.002,
        "status": 200,
        "user_id": "alice",
        "sql": None,
        "redact": False,
        "recording": Recording(),
    }
    return Trace(**values | changes)


def spooled(spool: Path):
    """Every trace in a spool and its rotated files, oldest file first. A torn line raises."""
    rotated = sorted(spool.parent.glob(f"{spool.name}.[0-9]*"))
    traces = []
    for path in filter(Path.exists, [*rotated, spool]):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        traces += map(json.loads, content.splitlines())
    return traces
