"""The `backup` and `backups` commands, and the backups that a worker asks for."""

import contextlib
from typing import Any

import trio

from pcx_supervisor import protocol
from pcx_supervisor.backups.folders import finished
from pcx_supervisor.config.values import format_size
from pcx_supervisor.errors import SupervisorError, WorkerError, explain
from pcx_supervisor.lifecycle.app import App
from pcx_supervisor.logs.reporter import Reporter, Unattended
from pcx_supervisor.processes.worker import Worker


async def backup(app: App, reporter: Reporter, *, kind: str = "manual") -> str:
    """Makes a backup, and returns its id."""
    release = app.release
    if release is None:
        raise SupervisorError(f"{app.name} has never run, so there is nothing to back up")
    reporter.say(f"Backing up {app.name}; it goes on serving")
    options = ["--kind", kind, "--release", release.id, "--keep", str(app.config.backups.keep)]
    printed = await app.run_command(
        release, "backup", "--json", "--backupsDir", await app.backups_dir(), *options
    )
    report = protocol.read(protocol.BackupResult, printed)
    made = report.backup
    size = format_size(made.database_bytes + made.file_bytes)
    app.history.add("backup", f"made backup {made.id}", backup=made.id, size=size)
    for name in report.pruned:
        reporter.say(f"Removed {name}: backups.keep is {app.config.backups.keep}")
    reporter.say(f"Made and checked {made.id} ({size}, {made.files} files) in {made.path}")
    return made.id


async def serve_request(app: App, worker: Worker) -> None:
    """Makes the backup that a superuser asked the worker for, and tells the worker the outcome."""
    try:
        async with app.operation("backup"):
            await app.recover_interrupted()
            outcome = {"backup": await backup(app, Unattended(app=app.name), kind="api")}
    except (SupervisorError, OSError) as error:
        outcome = {"error": explain(error)}
        app.history.add("backup", f"a backup over HTTP failed: {explain(error)}", failed=True)
    with contextlib.suppress(WorkerError):
        await worker.call("backup_ended", **outcome)


async def list_backups(app: App) -> list[dict[str, Any]]:
    """Lists the app's finished backups, oldest first."""
    found = await trio.to_thread.run_sync(finished, app.paths.backups)
    return [
        {
            "id": folder.name,
            "created": manifest.created_at,
            "kind": manifest.kind,
            "release": manifest.release,
            "bytes": manifest.database_bytes + manifest.file_bytes,
            "files": manifest.files,
            "path": str(folder),
        }
        for folder, manifest in found.items()
    ]
