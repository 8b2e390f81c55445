"""Finishes or undoes an upgrade. Every function here can be repeated after a crash."""

from pathlib import Path

import trio

from pcx_supervisor import protocol
from pcx_supervisor.config.paths import AppPaths
from pcx_supervisor.errors import SupervisorError, explain
from pcx_supervisor.lifecycle.app import App
from pcx_supervisor.upgrade.journal import Journal, Upgrade
from pcx_supervisor.upgrade.steps import Remedy, Step


async def recover(app: App) -> None:
    """Finishes or undoes an interrupted upgrade. Raises only if the app is unsafe to start."""
    upgrade = Journal(app.paths.root).read()
    if upgrade is None:
        return
    if upgrade.remedy is Remedy.UNDO:
        await undo(app, upgrade)
    elif upgrade.remedy is Remedy.FINISH:
        await trio.to_thread.run_sync(commit, app, upgrade)
    outcome = "finished" if upgrade.remedy is Remedy.FINISH else "undone"
    try:
        await clean_up(app)
    except (SupervisorError, OSError) as error:
        outcome += f", but could not be tidied up: {explain(error)}"
    app.history.add(
        upgrade.kind,
        f"the {upgrade.kind} that was cut short at `{upgrade.step}` was {outcome}",
        failed=upgrade.remedy is not Remedy.FINISH,
        release=app.saved.release,
    )


def is_unfinished(paths: AppPaths) -> bool:
    return Journal(paths.root).read() is not None


async def clean_up(app: App) -> None:
    """Takes the last step of the previous upgrade, if that is still to do."""
    if upgrade := Journal(app.paths.root).read():
        if upgrade.remedy is Remedy.UNDO:
            raise SupervisorError(f"an earlier {upgrade.kind} of {app.name} has yet to be undone")
        await (finish(app, upgrade) if upgrade.remedy is Remedy.FINISH else drop(app, upgrade))


def commit(app: App, upgrade: Upgrade) -> None:
    previous = upgrade.points[-1].release if upgrade.points else None
    Journal(app.paths.root).set_points(upgrade.points)
    app.set_release(upgrade.new_release, previous=previous)


async def undo(app: App, upgrade: Upgrade) -> None:
    if upgrade.data_dir != str(app.config.data_dir.resolve()):
        raise SupervisorError(
            f"the {upgrade.kind} that was cut short has yet to be undone, and that must not touch"
            f" other data; set data_dir back to {upgrade.data_dir} until the app has started once"
        )
    await _end_backup(app, upgrade, "undo")
    await trio.to_thread.run_sync(Journal(app.paths.root).write, upgrade, Step.ABANDON)


async def drop(app: App, upgrade: Upgrade) -> None:
    await _end_backup(app, upgrade, "drop")
    await trio.to_thread.run_sync(Journal(app.paths.root).clear)


async def finish(app: App, upgrade: Upgrade) -> protocol.EndBackupResult:
    """Completes a committed upgrade's backup, clears the journal and prunes old releases."""
    options = ["--kind", upgrade.kind, "--release", upgrade.old_release or ""]
    options += ["--keep", str(app.config.backups.keep)]
    for folder in filter(None, (upgrade.source, *(point.backup for point in upgrade.points[-1:]))):
        options += ["--protect", Path(folder).name]
    report = await _end_backup(app, upgrade, "finish" if upgrade.backup else "drop", *options)
    await trio.to_thread.run_sync(Journal(app.paths.root).clear)
    await app.prune_releases()
    return report


async def _end_backup(
    app: App, upgrade: Upgrade, how: str, *options: str
) -> protocol.EndBackupResult:
    backup = [upgrade.backup] if upgrade.backup else []
    command = [protocol.END_BACKUP, how, *backup, "--json", *options]
    release = None
    try:
        # The new release's worker began the backup, so it knows the format.
        release = app.releases.load(upgrade.new_release)
        printed = await app.run_command(release, *command)
    except SupervisorError as error:
        # That release or its worker may have gone, and must not hold up its own replacement.
        try:
            current = await app.stage()
        except (SupervisorError, OSError):
            raise error from None
        if release and current.worker == release.worker:
            raise
        printed = await app.run_command(current, *command)
    return protocol.read(protocol.EndBackupResult, printed)
