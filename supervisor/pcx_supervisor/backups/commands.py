"""`backup` and `backups`."""

from typing import Any

import trio

from pcx_supervisor.app import App
from pcx_supervisor.backups.folders import finished
from pcx_supervisor.config.values import format_size
from pcx_supervisor.dialogue import Dialogue
from pcx_supervisor.errors import SupervisorError


async def backup(app: App, dialogue: Dialogue, *, kind: str = "manual") -> None:
    release = app.release
    if release is None:
        raise SupervisorError(f"{app.name} has never run, so there is nothing to back up")
    dialogue.say(f"Backing up {app.name}; it goes on serving")
    options = ["--kind", kind, "--release", release.id, "--keep", str(app.config.backups.keep)]
    report = await app.run_command(
        release, "backup", "--json", "--backupsDir", await app.backups_dir(), *options
    )
    made = report["backup"]
    size = format_size(made["databaseBytes"] + made["fileBytes"])
    app.history.add("backup", f"made backup {made['id']}", backup=made["id"], size=size)
    for name in report["pruned"]:
        dialogue.say(f"Removed {name}: backups.keep is {app.config.backups.keep}")
    dialogue.say(f"Made and checked {made['id']} ({size}, {made['files']} files) in {made['path']}")


async def list_backups(app: App) -> list[dict[str, Any]]:
    """Oldest first."""
    found = await trio.to_thread.run_sync(finished, app.layout.backups)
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
