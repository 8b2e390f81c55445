"""The supervisor process: its lock, signals, control socket, metrics and shutdown."""

import contextlib
import fcntl
import functools
import os
import resource
import signal
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

import trio

from pcx_supervisor import __version__, backups, offsite, upgrade
from pcx_supervisor.config.model import Config
from pcx_supervisor.config.paths import StatePaths
from pcx_supervisor.control import commands, renaming, server, status
from pcx_supervisor.control.alerts import Alerts
from pcx_supervisor.control.offsite import drill, handoff, recover
from pcx_supervisor.control.reload import reload
from pcx_supervisor.errors import SupervisorError, explain
from pcx_supervisor.lifecycle.app import App, Host
from pcx_supervisor.lifecycle.fleet import Fleet
from pcx_supervisor.logs.logger import log, logging_to_stderr
from pcx_supervisor.logs.reporter import Reporter, Unattended
from pcx_supervisor.processes.ports import Ports
from pcx_supervisor.processes.systemd import Systemd
from pcx_supervisor.releases.program import Programs
from pcx_supervisor.releases.store import Release

OnStarted = Callable[[Fleet], Awaitable[None]]

_APP_COMMANDS: dict[str, Callable[..., Awaitable[Any]]] = {
    "start": commands.start,
    "stop": commands.stop,
    "restart": commands.restart,
    "lock": commands.lock,
    "unlock": commands.unlock,
    "account": commands.account,
    "access": commands.access,
    "upgrade": commands.upgrade_app,
    "rollback": commands.rollback,
    "restore": commands.restore,
    "erase": commands.erase,
    "backup": commands.back_up,
    "backups": commands.list_backups,
    "recover": recover,
    "drill": drill,
    "handoff": handoff,
}
# Each of these is followed by a reload.
_FLEET_COMMANDS: dict[str, Callable[..., Awaitable[None]]] = {
    "rename": renaming.rename,
    "remove": renaming.remove,
}
# A command that outlasts this at shutdown is cut short, and the next start recovers from that.
_COMMAND_GRACE = 20
_STATUS_INTERVAL = 5
_LOCK_TIMEOUT = 1
# The most that macOS accepts. Workers inherit the limit, and need it for their connections.
_OPEN_FILES = 10240


def run(config: Config, on_started: OnStarted | None = None, *, log_level: str = "info") -> None:
    """Supervises until SIGTERM or SIGINT."""
    paths = StatePaths(config.supervisor.state_dir)
    paths.create()
    _raise_open_file_limit()
    with _supervisor_lock(paths), logging_to_stderr(log_level):
        trio.run(_Daemon(paths).run, config, on_started)


class _Daemon:
    _fleet: Fleet
    _alerts: Alerts
    _services: trio.Nursery

    def __init__(self, paths: StatePaths) -> None:
        self._paths = paths
        self._systemd = Systemd()
        self._ports = Ports(self._systemd)
        self._reloading = trio.Lock()
        self._metrics = trio.CancelScope()

    async def run(self, config: Config, on_started: OnStarted | None) -> None:
        host = Host(
            self._paths,
            self._ports,
            Programs(),
            recover_upgrade=upgrade.recover,
            migrate_data=_migrate_data,
            schedule_backups=backups.schedule,
            keep_offsite=offsite.keep,
            close_offsite=offsite.close,
            check_offsite=offsite.check_start,
            serve_backup_request=backups.serve_request,
        )
        self._ports.close_inherited(but={app.listen for app in config.apps.values()})
        with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
            async with trio.open_nursery() as everything:
                everything.start_soon(self._systemd.feed_watchdog)
                self._fleet = Fleet(config, host, everything)
                self._alerts = Alerts(self._fleet, self._paths.alerts)
                for name in config.apps:
                    await self._fleet.add(name)
                async with trio.open_nursery() as handlers:
                    await self._serve(signals, handlers, on_started)
                    log.info("stopping")
                    self._systemd.stopping()
                    everything.start_soon(_cancel_on_interrupt, signals, everything)
                    handlers.cancel_scope.relative_deadline = _COMMAND_GRACE
                await self._fleet.shut_down()
                everything.cancel_scope.cancel()
        log.info("stopped")

    async def _serve(
        self, signals: AsyncIterator[int], handlers: trio.Nursery, on_started: OnStarted | None
    ) -> None:
        listener = await server.listen(self._paths.control_socket)
        serve_connection = functools.partial(server.serve_connection, self._handle)
        async with trio.open_nursery() as self._services:
            self._services.start_soon(
                functools.partial(
                    trio.serve_listeners, serve_connection, [listener], handler_nursery=handlers
                )
            )
            self._services.start_soon(self._serve_metrics)
            self._services.start_soon(self._alerts.run)
            self._services.start_soon(self._report_to_systemd)
            if on_started:
                self._services.start_soon(on_started, self._fleet)
            log.info("supervising", version=__version__, config=str(self._fleet.config.file))
            async for received in signals:
                if received != signal.SIGHUP:
                    break
                handlers.start_soon(self._reload_on_signal)
            self._services.cancel_scope.cancel()
        self._paths.control_socket.unlink(missing_ok=True)

    async def _handle(self, command: str, arguments: dict[str, Any], reporter: Reporter) -> Any:
        if command == "reload":
            return await self._reload(reporter, **arguments)
        if command in _FLEET_COMMANDS:
            async with self._reloading:
                await _FLEET_COMMANDS[command](self._fleet, reporter, **arguments)
            return await self._reload(reporter, quiet=True)
        name = arguments.pop("app", None)
        if command == "status":
            apps = self._fleet if name is None else [self._fleet.find(name)]
            described = [await status.describe(app) for app in apps]
            own = {"pid": os.getpid(), "version": __version__}
            undelivered = {"alert_errors": list(self._alerts.errors.values())}
            return {"supervisor": own | undelivered, "apps": described}
        if command not in _APP_COMMANDS:
            raise SupervisorError(f"the running supervisor, {__version__}, has no `{command}`")
        return await _APP_COMMANDS[command](self._fleet.find(name), reporter, **arguments)

    async def _reload(
        self, reporter: Reporter, *, dry_run: bool = False, quiet: bool = False
    ) -> None:
        async with self._reloading:
            metrics = self._fleet.config.supervisor.metrics
            if not dry_run:
                self._systemd.reloading()
            try:
                await reload(self._fleet, reporter, dry_run=dry_run, quiet=quiet)
            finally:
                if not dry_run:
                    self._systemd.ready(self._summary())
                if metrics != self._fleet.config.supervisor.metrics:
                    self._metrics.cancel()

    async def _reload_on_signal(self) -> None:
        try:
            await self._reload(Unattended(signal="SIGHUP"))
        except Exception as error:
            log.error("reload failed", error=explain(error))

    async def _serve_metrics(self) -> None:
        while True:
            with trio.CancelScope() as self._metrics:
                if address := self._fleet.config.supervisor.metrics:
                    from pcx_supervisor.control import metrics

                    await metrics.serve(address, lambda: list(map(status.summarize, self._fleet)))
                await trio.sleep_forever()

    async def _report_to_systemd(self) -> None:
        """Reports the apps' states to systemd. A slow or broken app does not fail the unit."""
        with trio.move_on_after(_STATUS_INTERVAL):
            for app in self._fleet:
                await app.lifecycle.wait_for_start()
        self._systemd.ready(reported := self._summary())
        while True:
            await trio.sleep(_STATUS_INTERVAL)
            if self._summary() != reported:
                self._systemd.status(reported := self._summary())

    def _summary(self) -> str:
        states = Counter(app.state for app in self._fleet)
        return ", ".join(f"{count} {state}" for state, count in sorted(states.items())) or "no apps"


async def _migrate_data(app: App, release: Release) -> None:
    await upgrade.upgrade(app, Unattended(app=app.name), release=release)


async def _cancel_on_interrupt(signals: AsyncIterator[int], nursery: trio.Nursery) -> None:
    async for received in signals:
        if received == signal.SIGINT:
            log.warning("interrupted again; killing the workers")
            nursery.cancel_scope.cancel()


@contextlib.contextmanager
def _supervisor_lock(paths: StatePaths) -> Iterator[None]:
    with paths.lock_file.open("a+") as file:
        # A supervisor that was killed a moment ago may not have let go yet.
        deadline = time.monotonic() + _LOCK_TIMEOUT
        while True:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise SupervisorError(
                        f"a supervisor (pid {paths.lock_file.read_text().strip()}) already runs"
                        f" on {paths.root}; stop it first, or use `pcx-supervisor reload`"
                    ) from None
                time.sleep(0.05)
        # The number is only for that message, so a full disk must not stop the start.
        with contextlib.suppress(OSError):
            file.truncate(0)
            os.write(file.fileno(), b"%d\n" % os.getpid())
        yield


def _raise_open_file_limit() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
    if 0 < soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
