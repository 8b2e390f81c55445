"""`restart`, `upgrade`, `rollback` and `restore`: the checks before, and the report after."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import trio

from pcx_supervisor.allowance import database_bytes, work_seconds
from pcx_supervisor.app import App
from pcx_supervisor.backups.folders import find_backup, new_backup, read_manifest
from pcx_supervisor.dialogue import Dialogue
from pcx_supervisor.errors import SupervisorError, WorkerError, explain
from pcx_supervisor.releases import Release
from pcx_supervisor.upgrade import recovery, reports
from pcx_supervisor.upgrade.journal import Entry, Journal, Kind, RollbackPoint
from pcx_supervisor.upgrade.transition import Transition

MAX_ROLLBACK_POINTS = 20
# A restart is short, so its writes wait even where the app would have them refused at once.
RESTART_WAIT_MS = 30_000
# In effect no limit: each step of a transition has its own.
UNVETTED_WAIT_MS = 24 * 3600 * 1000


async def restart(app: App, dialogue: Dialogue) -> None:
    await recovery.tidy(app)
    journal, release = Journal(app.layout.root), app.record.release
    assert release is not None
    entry = Entry(kind="restart", old_release=release, new_release=release, points=journal.points())
    paused = await Transition(
        app, dialogue, entry, work_seconds=app.config.start_timeout, wait_ms=RESTART_WAIT_MS
    ).run()
    await trio.to_thread.run_sync(journal.clear)
    _announce(app, dialogue, entry, "restarted", paused)


async def upgrade(
    app: App,
    dialogue: Dialogue,
    *,
    dry_run: bool = False,
    force: bool = False,
    release: Release | None = None,
) -> None:
    """Move to `release`, or else to the source folder and the configured worker."""
    await recovery.tidy(app)
    current, new = app.release, release or await app.stage()
    if not app.record.proven and not database_bytes(app.config.data_dir):
        dialogue.say(f"{app.name} has no data yet, so its first start takes the source as it is.")
        return
    same = current is not None and current.id == new.id
    if same and app.worker:
        dialogue.say(f"{app.name} already runs release {new.id}; there is nothing to upgrade.")
        return
    try:
        rehearsal = await _rehearse(app, dialogue, new)
        await _preview(app, dialogue, current or new, rehearsal)
        if dry_run:
            dialogue.say("This was a dry run: nothing was changed.")
            return
        if same and app.record.proven and not rehearsal["migrations"]:
            dialogue.say(f"{app.name} already has release {new.id}; there is nothing to upgrade.")
            return
        wait_ms = _vet_pause(app, rehearsal, force=force)
    finally:
        await app.prune_releases({new.id})
    backup = await new_backup(app, "upgrade")
    points = Journal(app.layout.root).points()
    if current and not same and app.record.proven:
        points = [*points, RollbackPoint(current.id, backup.name)][-MAX_ROLLBACK_POINTS:]
    entry = _entry(app, "upgrade", new, backup, points)
    await _carry_out(app, dialogue, entry, f"upgraded to release {new.id}", wait_ms)


async def rollback(app: App, dialogue: Dialogue, *, force: bool = False) -> None:
    points = Journal(app.layout.root).points()
    if not points:
        raise SupervisorError(f"{app.name} has no upgrade to roll back")
    await recovery.tidy(app)
    try:
        release = app.releases.load(points[-1].release)
        source = await find_backup(app, points[-1].backup)
    except SupervisorError as error:
        raise SupervisorError(
            f"{app.name} cannot go back further: release {points[-1].release} or its backup"
            f" {points[-1].backup} has been pruned or removed"
        ) from error
    wait_ms = await _vet_return(app, dialogue, release, source, force=force, same_code=False)
    entry = _entry(app, "rollback", release, await new_backup(app, "rollback"), points[:-1], source)
    await _carry_out(app, dialogue, entry, f"rolled back to release {release.id}", wait_ms)


async def restore(app: App, dialogue: Dialogue, backup: str, *, force: bool = False) -> None:
    await recovery.tidy(app)
    source = await find_backup(app, backup)
    release = (app.record.proven and app.release) or await app.stage()
    wait_ms = await _vet_return(app, dialogue, release, source, force=force, same_code=True)
    points = Journal(app.layout.root).points()
    entry = _entry(app, "restore", release, await new_backup(app, "restore"), points, source)
    await _carry_out(app, dialogue, entry, f"restored {source.name}", wait_ms)


def _entry(
    app: App,
    kind: Kind,
    release: Release,
    backup: Path,
    points: list[RollbackPoint],
    source: Path | None = None,
) -> Entry:
    return Entry(
        kind=kind,
        old_release=app.record.release,
        new_release=release.id,
        backup=str(backup),
        source=str(source) if source else None,
        data_dir=str(app.config.data_dir.resolve()),
        points=points,
    )


async def _rehearse(
    app: App, dialogue: Dialogue, release: Release, source: Path | None = None
) -> dict[str, Any]:
    dialogue.say(
        f"Rehearsing release {release.id} on a copy of {source.name if source else 'the data'}"
    )
    options: list[str | Path] = ["--backupsDir", await app.backups_dir()]
    if source:
        options += ["--from", source]
    limit = _work_seconds(app, source)
    try:
        return dict(await app.run_command(release, "rehearse", "--json", *options, seconds=limit))
    except WorkerError as error:
        if error.code == "died":
            # It could not remove its copy. If this fails too, the next rehearsal does.
            with suppress(WorkerError):
                await app.run_command(release, "settle", "drop", "--json")
        raise SupervisorError(f"the rehearsal failed: {error}\nNothing was changed.") from error


async def _preview(app: App, dialogue: Dialogue, current: Release, after: dict[str, Any]) -> None:
    _say_all(dialogue, reports.migrations(after["migrations"]))
    try:
        before = await app.run_command(current, "describe", "--json")
    except (SupervisorError, OSError) as error:
        # Upgrading is the way out of a release that no longer runs.
        dialogue.say(f"The current release cannot be described: {explain(error)}")
        return
    for title, key in (("Schema change", "schema"), ("Change in what SQL exposes", "exposure")):
        _say_all(dialogue, reports.difference(title, before[key], after[key]))
    dialogue.say(f"Expected pause: {after['pauseSeconds']:.2f} s")


def _vet_pause(app: App, rehearsal: dict[str, Any], *, force: bool) -> int:
    """Returns for how many milliseconds writes must wait, whatever the app's own limit."""
    if not app.worker:
        # They would queue on the port, and must fare no worse if a worker comes up first.
        return UNVETTED_WAIT_MS
    hello = app.worker.hello
    if hello.get("adopted") and rehearsal["pauseSeconds"] * 1000 > hello["waitMs"] and not force:
        raise SupervisorError(
            f"writes would wait about {rehearsal['pauseSeconds']:.2f} s, but maintenance.waitMs is"
            f" {hello['waitMs']}, so some would get 503. Use --force to go ahead all the same"
        )
    return 0


async def _vet_return(
    app: App, dialogue: Dialogue, release: Release, source: Path, *, force: bool, same_code: bool
) -> int:
    """Check and stage a backup, and ask before later writes are discarded. See `_vet_pause`."""
    rehearsal = await _rehearse(app, dialogue, release, source)
    try:
        if same_code and rehearsal["unknownMigrations"] and not force:
            raise SupervisorError(
                f"{source.name} is from a newer release: it has had"
                f" {', '.join(rehearsal['unknownMigrations'])}, which release {release.id} lacks."
                " Upgrade first, or use --force"
            )
        if rehearsal["migrations"]:
            _say_all(dialogue, reports.migrations(rehearsal["migrations"]))
        wait_ms = _vet_pause(app, rehearsal, force=force)
        _say_all(dialogue, reports.losses(source.name, rehearsal))
        await dialogue.confirm(f"Replace the data of {app.name}? It is saved as a backup first.")
    except SupervisorError:
        await app.run_command(release, "settle", "drop", "--json")
        raise
    return wait_ms


async def _carry_out(app: App, dialogue: Dialogue, entry: Entry, done: str, wait_ms: int) -> None:
    seconds = _work_seconds(app, Path(entry.source) if entry.source else None)
    paused = await Transition(app, dialogue, entry, work_seconds=seconds, wait_ms=wait_ms).run()
    dialogue.say("Checking the backup")
    try:
        report = await recovery.finish(app, entry)
    except (SupervisorError, OSError) as error:
        _announce(app, dialogue, entry, done, paused)
        raise SupervisorError(
            f"{app.name} is serving, but the backup in {entry.backup} could not be completed:"
            f" {explain(error)}\nThat is tried again before the next operation."
        ) from error
    if report.get("backup"):
        dialogue.say(f"The data as it was is in backup {report['backup']['id']}")
    elif report.get("damaged"):
        dialogue.say(f"The data as it was is damaged; it is kept in {report['damaged']}")
    _announce(app, dialogue, entry, done, paused)


def _announce(app: App, dialogue: Dialogue, entry: Entry, done: str, paused: float) -> None:
    app.history.add(
        entry.kind,
        done,
        release=entry.new_release,
        previous=entry.old_release,
        backup=Path(entry.backup).name if entry.backup else None,
        pause_seconds=round(paused, 3),
    )
    dialogue.say(f"{app.name}: {done}" + (f"; writes waited {paused:.2f} s" if paused else ""))


def _work_seconds(app: App, source: Path | None) -> float:
    if source and (manifest := read_manifest(source)):
        size = manifest.database_bytes + manifest.file_bytes
        return work_seconds(app.config, size, manifest.files)
    return work_seconds(app.config)


def _say_all(dialogue: Dialogue, lines: Iterable[str]) -> None:
    for line in lines:
        dialogue.say(line)
