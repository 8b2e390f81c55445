"""One supervised app: its state, port, releases and processes.

`keeper` drives an App through its lifecycle. Operations (`upgrade`, `backups`, the operator's
commands) work on it under `operation`, and inside `taken_over` while they replace its worker.
"""

import contextlib
import dataclasses
import re
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec
import trio

from pcx_supervisor import durable
from pcx_supervisor.config.model import AppConfig, Config
from pcx_supervisor.config.paths import StatePaths
from pcx_supervisor.config.values import format_duration
from pcx_supervisor.errors import SupervisorError, WorkerError
from pcx_supervisor.lifecycle.data_access import DataAccess
from pcx_supervisor.lifecycle.machine import Lifecycle
from pcx_supervisor.lifecycle.states import Event, State
from pcx_supervisor.lifecycle.writers import Writers
from pcx_supervisor.logs.history import History
from pcx_supervisor.logs.output import AppLog
from pcx_supervisor.processes import limits
from pcx_supervisor.processes.oneshot import run_once
from pcx_supervisor.processes.ports import Ports
from pcx_supervisor.processes.spawn import Launch, wait_for_orphans
from pcx_supervisor.processes.timeouts import stall_timeout
from pcx_supervisor.processes.unix_user import allow_traversal, find_user, make_private_folder
from pcx_supervisor.processes.worker import Worker
from pcx_supervisor.releases import source
from pcx_supervisor.releases.program import (
    Program,
    Programs,
    enforce_pin,
    find_worker,
    worker_launch,
)
from pcx_supervisor.releases.store import Release, Releases

# A worker that has handed over exits once its connections are quiet, or is killed after this.
_RETIREMENT_SECONDS = 90


class SavedState(msgspec.Struct, frozen=True, kw_only=True):
    """The contents of state.json, which last from one run of the supervisor to the next."""

    version: Literal[1] = 1
    release: str | None = None
    previous_release: str | None = None
    # Whether the app has ever served. Until then, each try copies the source again. From then on,
    # the app never starts without its data.
    proven: bool = False
    stopped: bool = False
    # Its source folder and port, by which it is recognised under another name.
    source: str | None = None
    port: int | None = None
    # When its first start found no database. One made since then was made here, from nothing.
    began_empty_at: float | None = None


async def _nothing(_: "App") -> None:
    pass


@dataclass(frozen=True)
class Host:
    """The things that all apps share."""

    paths: StatePaths
    ports: Ports
    programs: Programs
    # The work of the layers above that an app's lifecycle starts. The daemon supplies it.
    recover_upgrade: Callable[["App"], Awaitable[None]]
    migrate_data: Callable[["App", Release], Awaitable[None]]
    schedule_backups: Callable[["App"], Awaitable[None]]
    keep_offsite: Callable[["App"], Awaitable[None]] = _nothing
    """Runs beside the app. Once its workers have ended, `close_offsite` makes it return."""
    close_offsite: Callable[["App"], Awaitable[None]] = _nothing
    check_offsite: Callable[["App"], Awaitable[None]] = _nothing
    """Raises if the app must not start, because its newest data is offsite."""
    serve_backup_request: Callable[["App", Worker], Awaitable[None]] | None = None
    """Makes the backup that a worker asks for, and tells it the outcome."""


_UNKNOWN_COMMAND = re.compile(r"invalid choice: '([\w-]+)'")


class App:
    nursery: trio.Nursery  # Outlives every worker. The keeper opens it.

    def __init__(self, name: str, file_config: Config, host: Host) -> None:
        self.name = name
        self.file_config = file_config
        self.paths = host.paths.app(name)
        self.releases = Releases(self.paths.releases)
        self.history = History(name, self.paths.history)
        self.log = AppLog(name, self.paths.worker_log, lambda: self.config.logs)
        self.lifecycle = Lifecycle()
        self.saved = SavedState()
        self.data_access = DataAccess()
        self.writers = Writers()
        self.proven_since = time.time()  # Or since this supervisor began, if that is later.
        self.listener: socket.socket | None = None
        self.last_worker: Worker | None = None  # The one adopted last, alive or not.
        self.busy_with: str | None = None
        # Whether an operation may have been cut short, so that recovery is due.
        self.needs_recovery = True
        self.host = host
        self._opened = False
        self._workers: set[Worker] = set()
        self._retired: set[Worker] = set()
        self._operation = trio.Lock()
        self._others_may_wait = False
        self._coming_up = trio.Lock()
        self._memory_watcher = limits.memory(lambda: self.config.memory_limit)

    @property
    def config(self) -> AppConfig:
        return self.file_config.apps[self.name]

    @property
    def state(self) -> State:
        return self.lifecycle.state

    @property
    def worker(self) -> Worker | None:
        return self.last_worker if self.last_worker and self.last_worker.alive else None

    @property
    def coming_up(self) -> bool:
        return self._coming_up.locked()

    @property
    def release(self) -> Release | None:
        if not self.saved.release:
            return None
        try:
            return self.releases.load(self.saved.release)
        except SupervisorError as error:
            raise SupervisorError(f"{error}; {self._upgrade_remedy}") from None

    @property
    def intact_release(self) -> Release | None:
        """The release, unless its folder or its worker has gone."""
        with contextlib.suppress(SupervisorError):
            if (release := self.release) and release.worker.exists():
                return release
        return None

    @property
    def _upgrade_remedy(self) -> str:
        return f"run `pcx-supervisor upgrade {self.name}` to use the source and configured worker"

    async def open(self) -> None:
        """Loads the saved state and waits for the previous supervisor's processes to end, once."""
        if not self._opened:
            self.paths.create()
            self.saved = durable.read_json(self.paths.state_file, SavedState) or SavedState()
            await wait_for_orphans(self.paths.processes_lock)
            self._opened = True

    def save(self, **changes: object) -> None:
        saved = msgspec.structs.replace(self.saved, **changes)
        if saved != self.saved:
            durable.write_json(self.paths.state_file, saved)
            if not self.saved.proven:
                self.proven_since = time.time()
            self.saved = saved

    # Operations

    @contextlib.asynccontextmanager
    async def operation(self, name: str, *, background: bool = False) -> AsyncIterator[None]:
        """Holds the app's operation lock. An operator's command is refused while another's runs."""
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

    async def recover_interrupted(self) -> None:
        """Finishes or undoes an operation that was cut short. The caller holds `operation`."""
        await self.open()
        if self.needs_recovery:
            await self.host.recover_upgrade(self)
            self.needs_recovery = False

    async def take_over(self) -> None:
        """Keeps the keeper from probing, restarting, waking or stopping_idle the app.

        A worker that is coming up may have accepted a connection, so it is waited for. The rest of
        a start is cancelled: it may be waiting for the very operation that the caller holds.
        """
        async with self._coming_up:
            await self.lifecycle.interrupt(Event.TAKEN_OVER)

    @contextlib.asynccontextmanager
    async def taken_over(self) -> AsyncIterator[None]:
        """Takes the app from the keeper, and gives it back with whichever worker was adopted."""
        await self.take_over()
        try:
            yield
        except BaseException:
            self.needs_recovery = True
            raise
        finally:
            for stray in self._workers - self._retired - {self.last_worker}:
                await stray.kill()
            self.data_access.give_back()
            with trio.CancelScope(shield=True):
                if self.saved.stopped:
                    await self.lifecycle.interrupt(Event.STOP)
                else:
                    await self.lifecycle.interrupt(Event.BOOTED if self.worker else Event.START)

    # Releases

    def source_files(self) -> list[source.SourceFile]:
        return source.app_files(self.config, self.host.paths.root)

    async def stage(self) -> Release:
        """Copies the source folder as a release for the configured worker."""
        program = await self.host.programs.describe(find_worker(self.config), self.config)
        release = await trio.to_thread.run_sync(
            lambda: self.releases.stage(self.source_files(), program)
        )
        await self._check_worker(release)
        return release

    async def installed_program(self, release: Release) -> Program:
        """Describes the release's worker as it is now; it may have been reinstalled in place."""
        return await self.host.programs.describe(release.worker, self.config)

    def set_release(self, release_id: str, previous: str | None) -> None:
        self.save(release=release_id, previous_release=previous, proven=True)

    def save_place(self) -> None:
        if self._opened:
            with contextlib.suppress(OSError):  # A full disk must not stop a start.
                self.save(source=str(self.config.path), port=self.config.listen.port)

    async def prune_releases(self, protect: Collection[str] = ()) -> None:
        in_use = {worker.release_id for worker in self._workers if worker.alive}
        keep = {self.saved.release, self.saved.previous_release, *in_use, *protect}
        await trio.to_thread.run_sync(self.releases.prune, self.config.keep_releases, keep)

    # Processes

    def serving_environment(self, configured: Mapping[str, str]) -> dict[str, str]:
        return {**configured, "PCX_BACKUPS_DIR": str(self.paths.backups)}

    async def spawn(self, release: Release, *, migrate: str, standby: bool = False) -> Worker:
        """Starts a worker and waits until it is ready or on standby. `adopt` makes it current."""
        await self._check_worker(release)
        arguments = ["serve", "--migrate", migrate, *(["--standby"] if standby else [])]
        if self.config.origins:
            arguments += ["--origins", ",".join(self.config.origins)]
        launch = await self._launch(release, *arguments)
        launch = dataclasses.replace(
            launch,
            env=self.serving_environment(launch.env),
            on_start=lambda process: self.writers.add(process, worker.is_crash),
        )
        worker: Worker = Worker(release.id, launch, self.log.write, self._memory_watcher)
        if serve := self.host.serve_backup_request:
            worker.on_backup_wanted = lambda: self.nursery.start_soon(serve, self, worker)
        await self.nursery.start(worker.run, await self.open_port())
        self._workers = {other for other in self._workers if other.alive} | {worker}
        self._retired &= self._workers
        try:
            with trio.move_on_after(self.config.start_timeout):
                await worker.wait_until_started()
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
        async def kill_when_due() -> None:
            with trio.move_on_after(_RETIREMENT_SECONDS):
                await worker.wait()
            await worker.kill()

        if worker is self.last_worker:
            self.last_worker = None
        self._retired.add(worker)
        self.nursery.start_soon(kill_when_due)

    async def stop_workers(self, linger_ms: int = 0, *, but: Worker | None = None) -> None:
        async with trio.open_nursery() as nursery:
            for worker in self._workers - {but}:
                nursery.start_soon(worker.stop, self.config.stop_timeout, linger_ms)

    async def halt(self) -> None:
        """Stops the workers and closes the port, so that clients are refused and do not wait."""
        self.close_port()
        await self.stop_workers()

    async def run_command(
        self,
        release: Release,
        *arguments: str | Path,
        stdin: str | None = None,
        seconds: float | None = None,
    ) -> Any:
        """Runs a one-shot worker command on the app's data, and returns its JSON result.

        It may run for as long as it makes progress. One that runs the app's code, which could loop
        for ever, needs `seconds`.
        """
        self._require_worker(release)
        launch = await self._launch(release, *arguments)
        if seconds is None:
            timer = limits.stall(stall_timeout(self.config))
        else:
            timer = limits.deadline(seconds)
        watchers = (timer, self._memory_watcher)
        outcome = await run_once(launch, stdin=stdin, sink=self.log.write, watchers=watchers)
        if outcome.limit_exceeded:
            raise WorkerError(f"`{arguments[0]}` was killed: it {outcome.limit_exceeded}", "died")
        if outcome.status and (unknown := _UNKNOWN_COMMAND.search(outcome.last_error)):
            raise self.too_old_for(unknown[1])
        return outcome.result()

    def too_old_for(self, command: str) -> SupervisorError:
        return SupervisorError(f"its worker is too old for `{command}`; run `upgrade {self.name}`")

    async def backups_dir(self) -> Path:
        await trio.to_thread.run_sync(self._prepare_folder, self.paths.backups)
        return self.paths.backups

    # The port

    async def open_port(self) -> socket.socket:
        self.listener = self.listener or await self.host.ports.open(self.config.listen)
        return self.listener

    def close_port(self) -> None:
        if self.listener:
            self.host.ports.close(self.listener)
            self.listener = None

    def _require_worker(self, release: Release) -> None:
        if not release.worker.exists():
            raise SupervisorError(
                f"{release.worker}, the worker of release {release.id}, is gone; put it back, or"
                f" {self._upgrade_remedy}"
            )

    async def _check_worker(self, release: Release) -> None:
        self._require_worker(release)
        if self.config.version_pin == "enforce":
            enforce_pin(release.pin, await self.installed_program(release))

    async def _launch(self, release: Release, *arguments: str | Path) -> Launch:
        def prepare() -> Launch:
            self._prepare_folder(self.config.data_dir)
            launch = worker_launch(self.config, release.worker, release.folder, *arguments)
            return dataclasses.replace(
                launch, lock_file=self.paths.processes_lock, on_start=self.writers.add
            )

        return await trio.to_thread.run_sync(prepare)

    def _prepare_folder(self, folder: Path) -> None:
        user = find_user(self.config.user)
        allow_traversal(self.paths.root, user)
        make_private_folder(folder, user)
