"""Ending a transition. Every function here can be repeated after a crash."""

from pathlib import Path
from typing import Any

import trio

from pcx_supervisor.app import App
from pcx_supervisor.errors import SupervisorError, explain
from pcx_supervisor.upgrade.journal import Entry, Journal
from pcx_supervisor.upgrade.steps import Remedy, Step


async def recover(app: App) -> None:
    """Finish or undo what was cut short. Raises only while it is unsafe to start the app."""
    entry = Journal(app.layout.root).read()
    if entry is None:
        return
    if entry.remedy is Remedy.UNDO:
        await undo(app, entry)
    elif entry.remedy is Remedy.FINISH:
        await trio.to_thread.run_sync(commit, app, entry)
    outcome = "finished" if entry.remedy is Remedy.FINISH else "undone"
    try:
        await tidy(app)
    except (SupervisorError, OSError) as error:
        outcome += f", but could not be tidied up: {explain(error)}"
    app.history.add(
        entry.kind,
        f"the {entry.kind} that was cut short at `{entry.step}` was {outcome}",
        failed=entry.remedy is not Remedy.FINISH,
        release=app.record.release,
    )


async def tidy(app: App) -> None:
    """Do the last step of the previous transition, if that is still owed."""
    if entry := Journal(app.layout.root).read():
        if entry.remedy is Remedy.UNDO:
            raise SupervisorError(f"an earlier {entry.kind} of {app.name} has yet to be undone")
        await (finish(app, entry) if entry.remedy is Remedy.FINISH else drop(app, entry))


def commit(app: App, entry: Entry) -> None:
    previous = entry.points[-1].release if entry.points else None
    Journal(app.layout.root).set_points(entry.points)
    app.set_release(app.releases.load(entry.new_release), previous=previous)


async def undo(app: App, entry: Entry) -> None:
    if entry.data_dir != str(app.config.data_dir.resolve()):
        raise SupervisorError(
            f"the {entry.kind} that was cut short has yet to be undone, and that must not touch"
            f" other data; set data_dir back to {entry.data_dir} until the app has started once"
        )
    await _settle(app, entry, "undo")
    await trio.to_thread.run_sync(Journal(app.layout.root).write, entry, Step.ABANDON)


async def drop(app: App, entry: Entry) -> None:
    await _settle(app, entry, "drop")
    await trio.to_thread.run_sync(Journal(app.layout.root).clear)


async def finish(app: App, entry: Entry) -> dict[str, Any]:
    """Returns the worker's report on the backup."""
    options = ["--kind", entry.kind, "--release", entry.old_release or ""]
    options += ["--keep", str(app.config.backups.keep)]
    for folder in filter(None, (entry.source, *(point.backup for point in entry.points[-1:]))):
        options += ["--protect", Path(folder).name]
    report = await _settle(app, entry, "finish" if entry.backup else "drop", *options)
    await trio.to_thread.run_sync(Journal(app.layout.root).clear)
    await app.prune_releases()
    return report


async def _settle(app: App, entry: Entry, how: str, *options: str) -> dict[str, Any]:
    # The new release's worker took the snapshot, so it knows the layout best.
    release = app.releases.load(entry.new_release)
    backup = [entry.backup] if entry.backup else []
    return dict(await app.run_command(release, "settle", how, *backup, "--json", *options))
