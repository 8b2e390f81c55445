"""The backup schedule. It counts from the last scheduled backup, so restarts do not shift it."""

import time
from datetime import datetime

import trio

from pcx_supervisor.app import App
from pcx_supervisor.backups.commands import backup
from pcx_supervisor.backups.folders import database_bytes, finished
from pcx_supervisor.dialogue import Unattended
from pcx_supervisor.errors import SupervisorError, explain

KIND = "scheduled"
RETRY_SECONDS = 600.0
# Look at the clock this often: the machine may have slept, or the app may have got its first data.
RECHECK_SECONDS = 60.0

_turn = trio.lowlevel.RunVar[trio.Lock]("scheduled backup")


async def schedule(app: App) -> None:
    """Runs for ever. It needs no worker, so an idle or stopped app is backed up too."""
    every = app.config.backups.every
    if every is None:
        await trio.sleep_forever()
    last = await trio.to_thread.run_sync(_last_made, app)
    while True:
        ready = app.record.release and database_bytes(app) and not app.unsettled
        wait = seconds_until_due(last, time.time(), every) if ready else every
        if wait > 0:
            await trio.sleep(min(wait, RECHECK_SECONDS))
            continue
        try:
            # After downtime every app is due at once; together they would swamp the disk.
            async with _my_turn(), app.operation("backup", background=True):
                started = time.time()
                await backup(app, Unattended(app=app.name), kind=KIND)
            last = started
        except (SupervisorError, OSError) as error:
            app.history.add("backup", f"the scheduled backup failed: {explain(error)}", failed=True)
            await trio.sleep(min(every, RETRY_SECONDS))


def seconds_until_due(last: float | None, now: float, every: float) -> float:
    # A backup from the future means that the clock was set back; waiting for it could take years.
    return 0.0 if last is None or last > now else max(last + every - now, 0.0)


def _last_made(app: App) -> float | None:
    made = [item.created_at for item in finished(app.layout.backups).values() if item.kind == KIND]
    try:
        return datetime.fromisoformat(made[-1]).timestamp() if made else None
    except ValueError:
        return None


def _my_turn() -> trio.Lock:
    lock = _turn.get(trio.Lock())
    _turn.set(lock)
    return lock
