"""The operator's commands on an app's offsite data: `recover`, `drill` and `handoff`."""

import contextlib
import time

import trio

from pcx_supervisor import offsite, upgrade
from pcx_supervisor.control import commands
from pcx_supervisor.control.status import describe, is_locked
from pcx_supervisor.errors import Declined, SupervisorError, explain
from pcx_supervisor.lifecycle.app import App
from pcx_supervisor.logs.reporter import Reporter
from pcx_supervisor.offsite import retrieval
from pcx_supervisor.offsite.bucket import Damaged
from pcx_supervisor.offsite.service import Service
from pcx_supervisor.processes.timeouts import database_bytes
from pcx_supervisor.releases import migrations

_CATCH_UP_SECONDS = 5


async def drill(app: App, reporter: Reporter) -> None:
    await _service(app).drill(reporter)
    reporter.say(f"{app.name}: the drill passed")


async def recover(
    app: App,
    reporter: Reporter,
    *,
    at: float | None = None,
    keep_local: bool = False,
    force: bool = False,
) -> None:
    _service(app)  # Refuses at once if there is none. A reload may yet replace it.
    if keep_local and at is not None:
        raise SupervisorError("--keep-local downloads nothing, so it takes no --at")
    async with commands.operation(app, "recover"):
        service, mismatch = _service(app), ""
        if keep_local:
            await _keep_local(service, reporter)
        else:
            mismatch = await _recover(service, reporter, at, force)
        service.state.save(barred=None)
        app.history.add("lease", "this host holds the lease")
        if mismatch:
            await _accept_source(app, reporter, mismatch)
    if not app.worker or app.saved.stopped:
        await commands.start(app, reporter)


async def handoff(app: App, reporter: Reporter) -> None:
    """Moves every acknowledged write offsite, and leaves the app for another host to recover."""
    service = _service(app)
    await service.confirm_lease()
    if (await describe(app))["update_waiting"]:
        reporter.say(
            f"Warning: {app.name} runs release {app.saved.release}, and its source or worker has"
            " changed since. The other host runs whichever it is given"
        )
    if service.replicator:
        await service.drill(reporter)  # It takes the longest, so it comes before the lock.
    was_locked, was_stopped = is_locked(app.config.data_dir), app.saved.stopped
    may_be_free = False
    try:
        await commands.lock(app, reporter)
        if not service.replicator:
            await commands.back_up(app, reporter)
            await service.drill(reporter)
        await commands.stop(app, reporter)
        async with commands.operation(app, "handoff"):
            await service.finish_sending()
            may_be_free = True
            await service.hand_off()
    except (SupervisorError, OSError) as error:
        failure = f"{app.name} was not handed off: {explain(error)}"
        if may_be_free and not (await _holds_lease(app) or service.barred):
            # Another host would recover it without a question, and lose what is written here.
            failure += "\nThe lease may be free, so the app stays stopped; run `handoff` again"
        elif not (was_stopped or service.barred):
            await commands.start(app, reporter)
        raise SupervisorError(failure) from None
    finally:
        if not was_locked:
            await commands.unlock(app, reporter)
    app.history.add("lease", "handed off; the lease is free")
    reporter.say(f"Every write is offsite. On the other host: `pcx-supervisor recover {app.name}`")


async def _holds_lease(app: App) -> bool:
    try:
        await _service(app).confirm_lease()
    except (SupervisorError, OSError):
        return False
    return True


def _service(app: App) -> Service:
    if service := offsite.service_of(app):
        return service
    raise SupervisorError(f"{app.name} has no `offsite` key in {app.file_config.file}")


async def _keep_local(service: Service, reporter: Reporter) -> None:
    app = service.app
    if not database_bytes(app.config.data_dir):
        raise SupervisorError(f"{app.name} has no data here to keep; leave --keep-local out")
    await reporter.confirm(
        f"Serve this host's data of {app.name}? Writes that only the offsite copy has are left"
        " behind, and a host that still serves the app stops."
    )
    await service.lease.seize()
    service.start_afresh()
    app.history.add("recover", "took the lease, and kept this host's data")


async def _recover(service: Service, reporter: Reporter, at: float | None, force: bool) -> str:
    """Installs a copy. Returns how the source differs from it, if that left the app stopped."""
    app, archive, now = service.app, service.archive, time.time()
    if (replicator := service.replicator) and replicator.running:
        with trio.move_on_after(_CATCH_UP_SECONDS), contextlib.suppress(SupervisorError):
            await service.wait_until(lambda: replicator.sent_at >= now)
    if not await retrieval.copies(archive, at):
        when = "" if at is None else " from that time or earlier"
        if at is not None and (earliest := await archive.earliest()):
            when += f"; its copies begin at about {earliest:%Y-%m-%dT%H:%M:%SZ}"
        raise SupervisorError(f"{archive.bucket.url} has no copy of {app.name}{when}")
    if (holder := await service.lease.other_holder()) or not service.lease.number:
        if holder and not holder.released:
            await reporter.confirm(
                f"{holder.host} has held the lease since {holder.since}. If it still serves"
                f" {app.name}, it stops, and the writes that it has not sent are lost. Go on?"
            )
        if holder:
            service.bar("this host took the lease for a recovery that has not finished")
        await service.lease.seize()
    if at is not None and (service.barred or not database_bytes(app.config.data_dir)):
        # Only the latest data knows whose access was taken away after that time.
        app.save(stopped=True)
        await _install_newest(service, reporter, None, force)
        service.state.save(barred=None)
    return await _install_newest(service, reporter, at, force)


async def _install_newest(
    service: Service, reporter: Reporter, at: float | None, force: bool
) -> str:
    app, archive = service.app, service.archive
    copies = await retrieval.copies(archive, at)
    for copy in copies:
        if copy.warning:
            await _accept(reporter, copy.warning, f"Recover {copy}?")
        try:
            mismatch = await _install(service, reporter, copy, force)
        except Damaged as error:
            app.history.add("offsite", problem := f"{copy} is damaged: {error}")
            if copy is copies[-1]:
                raise
            await _accept(reporter, problem, "Try an earlier copy?")
        else:
            app.history.add("recover", f"recovered {copy}")
            reporter.say(f"{app.name}: recovered {copy}")
            return mismatch
    raise SupervisorError(f"{archive.bucket.url} no longer has a copy of {app.name}")


async def _install(service: Service, reporter: Reporter, copy: retrieval.Copy, force: bool) -> str:
    """Installs this copy. Returns how the source differs from it, as `_recover` does."""
    app, mismatch = service.app, ""
    reporter.say(f"Downloading {copy}")
    async with retrieval.downloaded(app, service.archive, copy) as download:
        if lost := download.lost_files:
            problem = f"{len(lost)} stored files are lost or damaged, such as {lost[0]}"
            await _accept(reporter, problem, "Recover without them?")
        if database_bytes(app.config.data_dir):
            if service.barred:
                # This host's grants are out of date too, and a restore would keep them.
                async with app.taken_over():
                    await app.stop_workers()
                    received = await retrieval.receive(app, download, "seal", "--with-grants")
            else:
                received = await retrieval.receive(app, download, "seal")
            # The restore itself lists the migrations that would run, and asks.
            if difference := _source_mismatch(app, received.migrations):
                reporter.say(f"Warning: {difference}")
            await upgrade.restore(app, reporter, str(download.folder), force=force)
        else:
            # There is nothing to save or to go back to, so the download is only moved into place.
            async with app.taken_over():
                await app.data_access.claim()
                received = await retrieval.receive(app, download, "install", "--with-grants")
                app.lifecycle.wanted = True
                if mismatch := _source_mismatch(app, received.migrations):
                    app.save(stopped=True)
                service.state.save(barred=None)
        for name in received.missing_files:
            reporter.say(f"Warning: the stored file {name} was not recovered")
    return mismatch


async def _accept_source(app: App, reporter: Reporter, mismatch: str) -> None:
    try:
        await _accept(reporter, mismatch, f"Start {app.name} with this source?")
    except Declined:
        raise Declined(
            f"{app.name} is recovered, and stopped; put the source that it was running in"
            f" {app.config.path}, or keep this one, and run `pcx-supervisor start {app.name}`"
        ) from None


def _source_mismatch(app: App, applied: list[str]) -> str:
    """Says how the source of an app that has never run here differs from its recovered data."""
    if app.saved.proven:
        return ""
    names = migrations.names_in(app.config.path)
    pending, lacking = migrations.difference(names, applied), migrations.difference(applied, names)
    found = [f"has {', '.join(pending)}, which would change the data"] if pending else []
    found += [f"lacks {', '.join(lacking)}, which the data has had"] if lacking else []
    return f"{app.config.path} {', and '.join(found)}" if found else ""


async def _accept(reporter: Reporter, problem: str, question: str) -> None:
    # Said apart from the question, so that it shows under --yes too.
    reporter.say(f"Warning: {problem}")
    await reporter.confirm(question)
