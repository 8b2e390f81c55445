"""Runs the steps of an upgrade on real workers. docs/protocol.md describes each call."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import trio

from pcx_supervisor import protocol
from pcx_supervisor.config.values import format_duration
from pcx_supervisor.errors import SupervisorError, WorkerError, explain
from pcx_supervisor.lifecycle.app import App
from pcx_supervisor.logs.reporter import Reporter
from pcx_supervisor.processes import limits
from pcx_supervisor.processes.worker import Worker
from pcx_supervisor.upgrade import recovery
from pcx_supervisor.upgrade.journal import Journal, Upgrade
from pcx_supervisor.upgrade.steps import OldWorker, Remedy, Step, plan

# The timeout of calls that do almost no work. A worker that misses it is hung.
PROMPT_SECONDS = 20
# The worker itself gives up draining after 30 seconds.
DRAIN_SECONDS = 30 + PROMPT_SECONDS
# Busy kept-alive connections get their `Connection: close` in this time, while the port queues.
STOP_LINGER_MS = 1000


class UpgradeRunner:
    _new: Worker

    def __init__(
        self,
        app: App,
        reporter: Reporter,
        upgrade: Upgrade,
        *,
        work_timeout: float,
        wait_ms: int = 0,
    ) -> None:
        """Prepares an upgrade. `work_timeout` bounds each step whose length depends on the data.

        Held writes wait for `wait_ms`, if that is longer than the app's own limit.
        """
        self._app = app
        self._say = reporter.say
        self._upgrade = upgrade
        self._journal = Journal(app.paths.root)
        self._work_timeout = work_timeout
        self._wait_ms = wait_ms
        self._old: Worker | None = None
        self._copy: str | None = None
        self._relay: object = None
        self._cron_minute: object = None
        self._paused_at: float | None = None

    async def run(self) -> float:
        """Takes the steps and returns how long requests waited. The journal is left at FINISH."""
        actions: dict[Step, Callable[[], Awaitable[None]]] = {
            Step.STAND_BY: self._stand_by,
            Step.HOLD: self._hold,
            Step.STOP: self._stop_old,
            Step.BACK_UP: self._back_up,
            Step.YIELD: self._yield,
            Step.INSTALL: self._install,
            Step.BOOT: self._boot,
            Step.PROBE: self._probe,
            Step.COMMIT: self._commit,
            Step.HAND_OVER: self._hand_over,
            Step.ACTIVATE: self._activate,
        }
        upgrade = self._upgrade
        if self._app.coming_up:
            self._say("Waiting for the worker that is starting")
        async with self._app.taken_over():
            self._old = self._app.worker
            steps = plan(
                self._old_worker(), backs_up=bool(upgrade.backup), installs=bool(upgrade.source)
            )
            try:
                for step in steps:
                    await trio.to_thread.run_sync(self._journal.write, upgrade, step)
                    await actions[step]()
                paused = trio.current_time() - self._paused_at if self._paused_at else 0.0
                await trio.to_thread.run_sync(self._journal.write, upgrade, Step.FINISH)
            except Exception as error:
                outcome = await self._recover()
                where = f"the {upgrade.kind} failed at its step `{step}`"
                raise SupervisorError(f"{where}: {explain(error)}\n{outcome}") from error
        return paused

    def _old_worker(self) -> OldWorker:
        if self._old is None:
            return OldWorker.NONE
        if self._upgrade.kind == "restart" or self._old.maintenance.adopted:
            return OldWorker.SERVES_ON
        return OldWorker.STOPS

    async def _stand_by(self) -> None:
        self._say(f"Starting a worker for release {self._upgrade.new_release}")
        release = self._app.releases.load(self._upgrade.new_release)
        migrate = "always" if self._upgrade.backup else "never"
        self._new = await self._app.spawn(release, migrate=migrate, standby=True)

    async def _hold(self) -> None:
        self._say("Holding writes; reads go on")
        self._paused_at = trio.current_time()
        await _call(self._old, "hold", DRAIN_SECONDS, waitMs=self._wait_ms)

    async def _stop_old(self) -> None:
        self._say("Stopping the old worker; connections queue")
        self._paused_at = self._paused_at or trio.current_time()
        # Retired workers too: the old one does not leave while they may forward requests to it.
        await self._app.stop_workers(STOP_LINGER_MS, but=self._new)
        self._old = None

    async def _back_up(self) -> None:
        folder = Path(self._upgrade.backup or "")
        self._say(f"Backing up to {folder.name}")
        await self._app.data_access.claim()
        alone = self._old is None
        answer = await _call(
            self._new, "snapshot", self._work_timeout, backup=str(folder), exclusive=alone
        )
        self._copy = protocol.read(protocol.CopyResult, answer).copy

    async def _yield(self) -> None:
        if self._upgrade.backup and self._copy is None:
            await self._stop_old()
        else:
            await _call(self._old, "yield", DRAIN_SECONDS, copy=self._copy)

    async def _install(self) -> None:
        self._say(f"Installing {Path(self._upgrade.source or '').name}")
        current = self._app.intact_release
        if current and self._new.version == protocol.WITHOUT_REVOCATIONS != current.worker_version:
            source = self._upgrade.source or ""
            await self._app.run_command(current, protocol.END_BACKUP, "revoke", source, "--json")
        await _call(self._new, "install", self._work_timeout, backup=self._upgrade.source)

    async def _boot(self) -> None:
        self._say("Migrating and booting" if self._upgrade.backup else "Booting")
        answer = await _call(self._new, "boot", self._work_timeout)
        self._new.maintenance = booted = protocol.read(protocol.BootResult, answer)
        self._relay = booted.relay

    async def _probe(self) -> None:
        self._say("Probing the new worker")
        # Now, and not at the next regular check, which may come after the commit.
        if excess := limits.excess(self._new.memory(), self._app.config.memory_limit):
            raise WorkerError(f"the worker {excess}")
        answer = await _call(self._new, "probe", PROMPT_SECONDS, http=True)
        protocol.read(protocol.Probe, answer)
        self._new.last_probe = answer

    async def _commit(self) -> None:
        await trio.to_thread.run_sync(recovery.commit, self._app, self._upgrade)

    async def _hand_over(self) -> None:
        if self._old is None:
            return
        self._say("Handing over")
        try:
            answer = await _call(self._old, "hand_over", PROMPT_SECONDS, relay=self._relay)
        except WorkerError as error:
            self._say(f"The old worker could not hand over: {error}")
            await self._old.stop(PROMPT_SECONDS if error.code != "timeout" else 0)
        else:
            self._cron_minute = protocol.read(protocol.HandOverResult, answer).cron_minute
            self._app.retire(self._old)
        self._old = None

    async def _activate(self) -> None:
        if self._app.saved.stopped:
            await self._new.stop(self._app.config.stop_timeout)
            return
        await _call(self._new, "activate", PROMPT_SECONDS, cronMinute=self._cron_minute)
        self._app.adopt(self._new)

    async def _recover(self) -> str:
        """Cleans up after a failed step, and tells the operator which release the app has now."""
        name, old = self._app.name, self._old
        if hasattr(self, "_new") and self._new is not self._app.worker:
            await self._new.kill()
        resumed = False
        try:
            # What is on disk decides, since writing the journal may be the very thing that failed.
            upgrade = self._journal.read() or self._upgrade
            if upgrade.remedy is Remedy.FINISH:
                return (
                    f"Release {upgrade.new_release} was already committed, so {name} starts on it."
                )
            if upgrade.remedy is Remedy.UNDO:
                self._say("Putting the data back")
                await recovery.undo(self._app, upgrade)
            if old and old.alive:
                await _call(old, "resume", DRAIN_SECONDS)
                resumed = True
            await recovery.drop(self._app, upgrade)
        except Exception as error:
            return f"Cleaning up failed too, and will be tried again: {explain(error)}"
        finally:
            # It would go on serving reads from a copy, and never write again.
            if old and not resumed:
                await old.stop(PROMPT_SECONDS)
        return f"Nothing was changed: {name} keeps its release and its data."


async def _call(
    worker: Worker | None, op: str, seconds: float, **arguments: object
) -> dict[str, Any]:
    assert worker is not None
    with trio.move_on_after(seconds):
        return await worker.call(op, **arguments)
    raise WorkerError(f"the worker did not answer `{op}` in {format_duration(seconds)}", "timeout")
