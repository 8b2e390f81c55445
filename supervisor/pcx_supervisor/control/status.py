"""Describes an app for `status` and the metrics."""

import contextlib
import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import trio

from pcx_supervisor.control.problems import assess
from pcx_supervisor.errors import SupervisorError
from pcx_supervisor.lifecycle.app import App
from pcx_supervisor.lifecycle.states import State
from pcx_supervisor.logs.history import timestamp
from pcx_supervisor.processes.unix_user import read_untrusted
from pcx_supervisor.releases import source
from pcx_supervisor.releases.program import find_worker, pin_mismatch
from pcx_supervisor.releases.store import Release

# These begin with a rehearsal, during which the keeper still watches the old worker.
_UPGRADES = ("upgrade", "rollback", "restore", "recover")
_MARKER_BYTES = 4096


def summarize(app: App) -> dict[str, Any]:
    """Returns the facts about an app that are cheap to get."""
    worker, lifecycle, now = app.worker, app.lifecycle, trio.current_time()
    wait = None if lifecycle.retry_at is None else max(lifecycle.retry_at - now, 0)
    upgrading = app.busy_with in _UPGRADES and app.state in (State.READY, State.IDLE)
    # Between a worker's end and the keeper's next move, the app is not ready.
    state = State.STARTING if app.state is State.READY and not worker else app.state
    cpu_seconds = worker.sample_cpu() if worker else None
    return {
        "name": app.name,
        "state": State.UPGRADING if upgrading else state,
        "reason": lifecycle.reason,
        "next_try_seconds": wait and round(wait, 1),
        "next_try_at": None if wait is None else timestamp(datetime.now(UTC) + timedelta(0, wait)),
        "operation": app.busy_with,
        "pid": worker and worker.pid,
        "listen": str(app.config.listen),
        "url": app.config.url,
        "release": app.saved.release,
        "restarts": lifecycle.restarts,
        "locked": is_locked(app.config.data_dir),
        "uptime_seconds": worker and round(now - worker.started_at, 1),
        "memory_bytes": worker and worker.memory(),
        "cpu_percent": worker and round(worker.cpu_percent, 1),
        "cpu_seconds": cpu_seconds and round(cpu_seconds, 2),
        "dropped_log_lines": app.log.dropped_lines,
        "probe": worker.last_probe if worker else {},
    } | assess(app)


async def describe(app: App) -> dict[str, Any]:
    """Returns the summary, plus how the release compares with the source and the worker."""
    found = summarize(app) | {"worker_version": None, "version_mismatch": None}
    found["update_waiting"] = False
    # A release, source or worker that has gone missing is for a start or an upgrade to report.
    with contextlib.suppress(SupervisorError, OSError):
        if release := app.release:
            running = app.worker.version if app.worker else None
            program = release.program._replace(version=running or release.worker_version)
            found["worker_version"] = program.version
            found["version_mismatch"] = pin_mismatch(release.pin, program)
            found["update_waiting"] = program != release.program or await trio.to_thread.run_sync(
                _differs_from_source, app, release
            )
    return found


def _differs_from_source(app: App, release: Release) -> bool:
    if source.content_hash(app.source_files()) != release.content:
        return True
    return find_worker(app.config) != release.worker


def is_locked(data_dir: Path) -> bool:
    try:
        marker = json.loads(read_untrusted(data_dir / "maintenance.json", _MARKER_BYTES))
    except (OSError, ValueError, RecursionError):
        return False
    return isinstance(marker, dict) and marker.get("readOnly") is True
