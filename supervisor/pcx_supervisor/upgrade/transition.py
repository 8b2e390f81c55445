"""Taking the steps of a transition with real workers. docs/protocol.md describes each call."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import trio

from pcx_supervisor import overruns
from pcx_supervisor.app import App
from pcx_supervisor.config.values import format_duration
from pcx_supervisor.dialogue import Dialogue
from pcx_supervisor.errors import SupervisorError, WorkerError, explain
from pcx_supervisor.upgrade import recovery
from pcx_supervisor.upgrade.journal import Entry, Journal
from pcx_supervisor.upgrade.steps import Predecessor, Remedy, Step, plan
from pcx_supervisor.worker import Worker

# For calls that do no work worth the name. A worker that misses it is hung.
PROMPT_SECONDS = 20
# The worker itself gives up draining after 30 seconds.
DRAIN_SECONDS = 30 + PROMPT_SECONDS
# Busy kept-alive connections get their `Connection: close` in this time, while the port queues.
STOP_LINGER_MS = 1000


class Transition:
    _new: Worker

    def __init__(
        self, app: App, dialogue: Dialogue, entry: Entry, *, work_seconds: float, wait_ms: int = 0
    ) -> None:
        """`work_seconds` bounds each step whose length depends on the data.

        Held writes wait for `wait_ms`, if that is longer than the app's own limit.
        """
        self._app = app
        self._say = dialogue.say
        self._entry = entry
        self._journal = Journal(app.layout.root)
        self._work_seconds = work_seconds
        self._wait_ms = wait_ms
        self._old: Worker | None = None
        self._copy: str | None = None
        self._relay: object = None
        self._cron_minute: object = None
        self._paused_at: float | None = None

    async def run(self) -> float:
        """Returns for how long requests had to wait. The journal is left at FINISH."""
        actions: dict[Step, Callable[[], Awaitable[None]]] = {
            Step.STAND_BY: self._stand_by,
            Step.HOLD: self._hold,
            Step.STOP: self._stop_old,
            Step.SNAPSHOT: self._snapshot,
            Step.YIELD: self._yield,
            Step.INSTALL: self._install,
            Step.BOOT: self._boot,
            Step.PROBE: self._probe,
            Step.COMMIT: self._commit,
            Step.HAND_OVER: self._hand_over,
            Step.ACTIVATE: self._activate,
        }
        entry = self._entry
        if self._app.coming_up:
            self._say("Waiting for the worker that is starting")
        async with self._app.taken_over():
            self._old = self._app.worker
            steps = plan(
                self._predecessor(), snapshots=bool(entry.backup), installs=bool(entry.source)
            )
            try:
                for step in steps:
                    await trio.to_thread.run_sync(self._journal.write, entry, step)
                    await actions[step]()
                paused = trio.current_time() - self._paused_at if self._paused_at else 0.0
                await trio.to_thread.run_sync(self._journal.write, entry, Step.FINISH)
            except Exception as error:
                outcome = await self._recover()
                where = f"the {entry.kind} failed at its step `{step}`"
                raise SupervisorError(f"{where}: {explain(error)}\n{outcome}") from error
        return paused

    def _predecessor(self) -> Predecessor:
        if self._old is None:
            return Predecessor.NONE
        if self._entry.kind == "restart" or self._old.hello.get("adopted"):
            return Predecessor.SERVES_ON
        return Predecessor.STOPS

    async def _stand_by(self) -> None:
        self._say(f"Starting a worker for release {self._entry.new_release}")
        release = self._app.releases.load(self._entry.new_release)
        migrate = "always" if self._entry.backup else "never"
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

    async def _snapshot(self) -> None:
        folder = Path(self._entry.backup or "")
        self._say(f"Backing up to {folder.name}")
        alone = self._old is None
        answer = await _call(
            self._new, "snapshot", self._work_seconds, backup=str(folder), exclusive=alone
        )
        self._copy = answer["copy"]

    async def _yield(self) -> None:
        if self._entry.backup and self._copy is None:
            await self._stop_old()
        else:
            await _call(self._old, "yield", DRAIN_SECONDS, copy=self._copy)

    async def _install(self) -> None:
        self._say(f"Installing {Path(self._entry.source or '').name}")
        await _call(self._new, "install", self._work_seconds, backup=self._entry.source)

    async def _boot(self) -> None:
        self._say("Migrating and booting" if self._entry.backup else "Booting")
        answer = await _call(self._new, "boot", self._work_seconds)
        self._relay = answer.pop("relay")
        self._new.hello |= answer

    async def _probe(self) -> None:
        self._say("Probing the new worker")
        # Now, and not at the next regular check, which may come after the commit.
        if excess := overruns.excess(self._new.memory(), self._app.config.memory_limit):
            raise WorkerError(f"the worker {excess}")
        self._new.last_probe = await _call(self._new, "probe", PROMPT_SECONDS, http=True)

    async def _commit(self) -> None:
        await trio.to_thread.run_sync(recovery.commit, self._app, self._entry)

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
            self._cron_minute = answer.get("cronMinute")
            self._app.retire(self._old)
        self._old = None

    async def _activate(self) -> None:
        if self._app.record.stopped:
            await self._new.stop(self._app.config.stop_timeout)
            return
        await _call(self._new, "activate", PROMPT_SECONDS, cronMinute=self._cron_minute)
        self._app.adopt(self._new)

    async def _recover(self) -> str:
        """Leaves one release whole, and says which."""
        name, old = self._app.name, self._old
        if hasattr(self, "_new") and self._new is not self._app.worker:
            await self._new.kill()
        resumed = False
        try:
            # What is on disk decides, since writing the journal may be the very thing that failed.
            entry = self._journal.read() or self._entry
            if entry.remedy is Remedy.FINISH:
                return f"Release {entry.new_release} was already committed, so {name} starts on it."
            if entry.remedy is Remedy.UNDO:
                self._say("Putting the data back")
                await recovery.undo(self._app, entry)
            if old and old.alive:
                await _call(old, "resume", DRAIN_SECONDS)
                resumed = True
            await recovery.drop(self._app, entry)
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
