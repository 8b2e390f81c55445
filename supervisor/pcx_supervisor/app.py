"""One supervised app: its state, port, releases and processes.

`keeper` drives an App through its lifecycle. Operations (`upgrade`, `backups`, the operator's
commands) work on it under `operation`, and inside `taken_over` while they replace its worker.
"""

import contextlib
import dataclasses
import socket
from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import trio

from pcx_supervisor import durable, overruns, source
from pcx_supervisor.allowance import patience_seconds
from pcx_supervisor.config.model import AppConfig, Config
from pcx_supervisor.config.values import format_duration
from pcx_supervisor.errors import SupervisorError, WorkerError
from pcx_supervisor.history import History
from pcx_supervisor.layout import StateLayout, find_account, make_private_folder
from pcx_supervisor.lifecycle import Event, State
from pcx_supervisor.oneshot import run_once
from pcx_supervisor.output import AppLog
from pcx_supervisor.ports import Ports
from pcx_supervisor.process import Launch, wait_for_orphans
from pcx_supervisor.program import Program, Programs, enforce_pin, find_worker, worker_launch
from pcx_supervisor.progress import Progress
from pcx_supervisor.record import AppRecord, load_record
from pcx_supervisor.releases import Release, Releases
from pcx_supervisor.worker import Worker

# A worker that has handed over leaves once its connections are quiet; a client may never be.
_RETIREMENT_SECONDS = 90


@dataclass(frozen=True)
class Host:
    """What all apps share."""

    layout: StateLayout
    ports: Ports
    programs: Programs


class App:
    nursery: trio.Nursery  # Outlives every worker. The keeper opens it.

    def __init__(self, name: str, file_config: Config, host: Host) -> None:
        self.name = name
        self.file_config = file_config
        self.layout = host.layout.app(name)
        self.releases = Releases(self.layout.releases)
        self.history = History(name, self.layout.history)
        self.log = AppLog(name, self.layout.worker_log, lambda: self.config.logs)
        self.progress = Progress()
        self.record = AppRecord()
        self.listener: socket.socket | None = None
        self.last_worker: Worker | None = None  # The one adopted last, alive or not.
        self.busy_with: str | None = None
        # Whether an operation may have been cut short, so that `upgrade.recover` is due.
        self.unsettled = True
        self._host = host
        self._opened = False
        self._workers: set[Worker] = set()
        self._retired: set[Worker] = set()
        self._operation = trio.Lock()
        self._others_may_wait = False
        self._coming_up = trio.Lock()
        self._memory_watcher = overruns.memory(lambda: self.config.memory_limit)

    @property
    def config(self) -> AppConfig:
        return self.file_config.apps[self.name]

    @property
    def state(self) -> State:
        return self.progress.state

    @property
    def worker(self) -> Worker | None:
        return self.last_worker if self.last_worker and self.last_worker.alive else None

    @property
    def coming_up(self) -> bool:
        return self._coming_up.locked()

    @property
    def release(self) -> Release | None:
        return self.releases.load(self.record.release) if self.record.release else None

    async def open(self) -> None:
        """Takes up what the previous supervisor left. Only the first success does anything."""
        if not self._opened:
            self.layout.create()
            self.record = load_record(self.layout.record)
            await wait_for_orphans(self.layout.processes_lock)
            self._opened = True

    def remember(self, **changes: object) -> None:
        record = msgspec.structs.replace(self.record, **changes)
        if record != self.record:
            durable.write_json(self.layout.record, record)
            self.record = record

    # Operations

    @contextlib.asynccontextmanager
    async def operation(self, name: str, *, background: bool = False) -> AsyncIterator[None]:
        """One at a time. Two operators' commands do not queue: the second is refused."""
        if self.busy_with and not (background or self._others_may_wait):
            raise SupervisorError(
                f"{self.name} is busy with `{self.busy_with}`; try again when that has finished"
            )
        async with self._operation:
            self.busy_with, self._others_may_wait = name, background
            try:
                yield
            finally:
                self.busy_with = None

    async def take_over(self) -> None:
        """Keeps the keeper from probing, restarting, waking or parking the app.

        A worker that is coming up may have accepted a connection, so it is waited for. The rest of
        a start is cancelled: it may be waiting for the very operation that the caller holds.
        """
        async with self._coming_up:
            await self.progress.interrupt(Event.TAKEN_OVER)

    @contextlib.asynccontextmanager
    async def taken_over(self) -> AsyncIterator[None]:
        """Gives the app back to the keeper afterwards, with whichever worker was adopted."""
        await self.take_over()
        try:
            yield
        except BaseException:
            self.unsettled = True
            raise
        finally:
            for stray in self._workers - self._retired - {self.last_worker}:
                await stray.kill()
            with trio.CancelScope(shield=True):
                if self.record.stopped:
                    await self.progress.interrupt(Event.STOP)
                else:
                    await self.progress.interrupt(Event.BOOTED if self.worker else Event.START)

    # Releases

    def source_files(self) -> list[source.SourceFile]:
        return source.app_files(self.config, self._host.layout.root)

    async def stage(self) -> Release:
        """Copies the source folder as a release for the configured worker."""
        program = await self._host.programs.describe(find_worker(self.config), self.config)
        release = await trio.to_thread.run_sync(
            lambda: self.releases.stage(self.source_files(), program)
        )
        await self._check_worker(release)
        return release

    async def installed_program(self, release: Release) -> Program:
        """The release's worker as it is now, which differs if it was reinstalled in place."""
        return await self._host.programs.describe(release.worker, self.config)

    def set_release(self, release: Release, previous: str | None) -> None:
        self.remember(release=release.id, previous_release=previous, proven=True)

    async def prune_releases(self, protect: Collection[str] = ()) -> None:
        in_use = {worker.release.id for worker in self._workers if worker.alive}
        keep = {self.record.release, self.record.previous_release, *in_use, *protect}
        await trio.to_thread.run_sync(self.releases.prune, self.config.keep_releases, keep)

    # Processes

    async def spawn(self, release: Release, *, migrate: str, standby: bool = False) -> Worker:
        """A worker that is ready, or standing by. It is not current until it is adopted."""
        await self._check_worker(release)
        arguments = ["serve", "--migrate", migrate, *(["--standby"] if standby else [])]
        if self.config.origins:
            arguments += ["--origins", ",".join(self.config.origins)]
        launch = await self._launch(release, *arguments)
        worker = Worker(release, launch, self.log.write, self._memory_watcher)
        await self.nursery.start(worker.run, self.open_port())
        self._workers = {other for other in self._workers if other.alive} | {worker}
        self._retired &= self._workers
        try:
            with trio.move_on_after(self.config.start_timeout):
                await worker.greet()
                return worker
            limit = format_duration(self.config.start_timeout)
            raise WorkerError(f"the worker was not ready in {limit} (start_timeout)", "timeout")
        except BaseException:
            await worker.kill()
            raise

    async def bring_up(self, release: Release, *, migrate: str) -> None:
        async with self._coming_up:
            self.adopt(await self.spawn(release, migrate=migrate))

    def adopt(self, worker: Worker) -> None:
        worker.serving = True
        self.last_worker = worker

    def retire(self, worker: Worker) -> None:
        async def see_off() -> None:
            with trio.move_on_after(_RETIREMENT_SECONDS):
                await worker.wait()
            await worker.kill()

        if worker is self.last_worker:
            self.last_worker = None
        self._retired.add(worker)
        self.nursery.start_soon(see_off)

    async def stop_workers(self, linger_ms: int = 0, *, but: Worker | None = None) -> None:
        async with trio.open_nursery() as nursery:
            for worker in self._workers - {but}:
                nursery.start_soon(worker.stop, self.config.stop_timeout, linger_ms)

    async def halt(self) -> None:
        """Leaves no process and no port, so that clients are refused and do not wait."""
        self.close_port()
        await self.stop_workers()

    async def run_command(
        self,
        release: Release,
        *arguments: str | Path,
        stdin: str | None = None,
        seconds: float | None = None,
    ) -> Any:
        """The JSON result of a one-shot worker command on the app's data.

        It may run for as long as it makes progress. One that runs the app's code, which could loop
        for ever, needs `seconds`.
        """
        launch = await self._launch(release, *arguments)
        if seconds is None:
            timer = overruns.stall(patience_seconds(self.config))
        else:
            timer = overruns.deadline(seconds)
        watchers = (timer, self._memory_watcher)
        outcome = await run_once(launch, stdin=stdin, sink=self.log.write, watchers=watchers)
        if outcome.overrun:
            raise WorkerError(f"`{arguments[0]}` was killed: it {outcome.overrun}", "died")
        return outcome.result()

    async def backups_dir(self) -> Path:
        await trio.to_thread.run_sync(self._prepare_folder, self.layout.backups)
        return self.layout.backups

    # The port

    def open_port(self) -> socket.socket:
        self.listener = self.listener or self._host.ports.open(self.config.listen)
        return self.listener

    def close_port(self) -> None:
        if self.listener:
            self._host.ports.close(self.listener)
            self.listener = None

    async def _check_worker(self, release: Release) -> None:
        if not release.worker.exists():
            raise SupervisorError(
                f"{release.worker}, the worker of release {release.id}, is gone; put it back, or"
                f" run `pcx-supervisor upgrade {self.name}` to move to the configured worker"
            )
        if self.config.version_pin == "enforce":
            enforce_pin(release.pin, await self.installed_program(release))

    async def _launch(self, release: Release, *arguments: str | Path) -> Launch:
        def prepare() -> Launch:
            self._prepare_folder(self.config.data_dir)
            launch = worker_launch(self.config, release.worker, release.folder, *arguments)
            return dataclasses.replace(launch, lock_file=self.layout.processes_lock)

        return await trio.to_thread.run_sync(prepare)

    def _prepare_folder(self, folder: Path) -> None:
        account = find_account(self.config.user)
        self.layout.admit(account)
        make_private_folder(folder, account)
