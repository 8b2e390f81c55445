"""The facts about an app's backups, offsite copies and disk, and which of them need attention."""

import contextlib
import shutil
import time
from datetime import datetime
from pathlib import Path
from typing import Any

from pcx_supervisor import offsite
from pcx_supervisor.backups.folders import read_manifest
from pcx_supervisor.config.values import format_duration, format_size
from pcx_supervisor.lifecycle.app import App
from pcx_supervisor.processes.timeouts import database_bytes

KINDS = ("backup", "drill", "lag", "lease", "disk", "upgrade")
# A backup or drill may be late by its own period, within these bounds, before it is overdue.
_MIN_GRACE, _MAX_GRACE = 60, 3600
# A backup needs room for one more database, and an upgrade for two.
_DATABASE_COPIES = 2
_MIN_FREE_BYTES = 256 * 1024**2
_MIN_FREE_SHARE, _AMPLE_BYTES = 0.05, 5 * 1024**3


def assess(app: App) -> dict[str, Any]:
    """Returns the keys of `status` that tell whether the app's data is safe."""
    now, service = time.time(), offsite.service_of(app)
    backed_up, remote = _newest_backup(app.paths.backups, now), service and service.describe()
    backup_age = None if backed_up is None else round(now - backed_up, 1)
    free, crowded = _disk(app)
    problems = {kind: app.history.failure(kind) for kind in ("backup", "upgrade")}
    problems["disk"] = crowded
    schedules = {"backup": (app.config.backups.every, backup_age)}
    if remote and remote["barred"]:
        problems["lease"] = app.history.failure("lease")
    elif service and remote:
        problems["drill"] = app.history.failure("drill")
        if service.replicator or backed_up:
            schedules["drill"] = service.config.drill_every, remote["drill_age_seconds"]
        if remote["lag_seconds"] > service.config.max_lag:
            cause = f": {remote['error']}" if remote["error"] else ""
            problems["lag"] = f"offsite is {format_duration(remote['lag_seconds'])} behind{cause}"
    late = []
    for kind, (every, age) in schedules.items():
        if every and app.saved.proven and (age is None or age > every + _grace(every)):
            late.append(kind)
            # After downtime, or on an app's first day, the work first gets its chance.
            if now - app.proven_since > _grace(every) and not problems[kind]:
                last = "there is none" if age is None else f"the last is {format_duration(age)} old"
                problems[kind] = f"the scheduled {kind} is overdue: {last}"
    return {
        "backup_age_seconds": backup_age,
        "free_disk_bytes": free,
        "offsite": remote,
        "late": late,
        "problems": {kind: problems[kind] for kind in KINDS if problems.get(kind)},
    }


def _grace(every: float) -> float:
    return min(max(every, _MIN_GRACE), _MAX_GRACE)


def is_nearly_full(free: int, total: int, database: int) -> bool:
    share = min(total * _MIN_FREE_SHARE, _AMPLE_BYTES)
    return free < max(_MIN_FREE_BYTES, _DATABASE_COPIES * database, share)


def _newest_backup(folder: Path, now: float) -> float | None:
    """Returns when the last finished backup was made. Names begin with the time."""
    with contextlib.suppress(OSError):
        for name in sorted((path.name for path in folder.glob("[!.]*")), reverse=True):
            with contextlib.suppress(ValueError):
                if manifest := read_manifest(folder / name):
                    made = datetime.fromisoformat(manifest.created_at).timestamp()
                    if made <= now:
                        return made
    return None


def _disk(app: App) -> tuple[int | None, str | None]:
    """Returns the least free space where the data and the backups lie, and whether it is scarce."""
    least, problem = None, None
    for folder in (app.paths.root, app.config.data_dir):
        with contextlib.suppress(OSError):
            total, _, free = shutil.disk_usage(folder)
            least = free if least is None else min(least, free)
            if is_nearly_full(free, total, database_bytes(app.config.data_dir)):
                problem = f"the disk of {folder} is nearly full: {format_size(free)} is free"
    return least, problem
