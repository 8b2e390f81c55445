"""One app's offsite work: holding the lease, sending, pruning and drilling, in the background."""

import contextlib
import math
import time
from collections.abc import Awaitable, Callable
from typing import Any

import trio

from pcx_supervisor.config.model import Offsite
from pcx_supervisor.errors import SupervisorError, explain
from pcx_supervisor.lifecycle.app import App
from pcx_supervisor.lifecycle.states import Event
from pcx_supervisor.logs.logger import log
from pcx_supervisor.logs.reporter import Reporter, Unattended
from pcx_supervisor.offsite import retrieval
from pcx_supervisor.offsite.archive import Archive
from pcx_supervisor.offsite.backups import BackupSender
from pcx_supervisor.offsite.bucket import Bucket, Damaged, Unreachable
from pcx_supervisor.offsite.drill import Drill
from pcx_supervisor.offsite.grants import GrantsSender
from pcx_supervisor.offsite.lease import Lease, LeaseLost, LocalState
from pcx_supervisor.offsite.replication import Replicator
from pcx_supervisor.processes.timeouts import database_bytes

LEASE_SECONDS = 10
PRUNE_SECONDS = 3600
DRILL_RETRY_SECONDS = 600
_RETRY_SECONDS = 2
# How long a bucket that does not answer holds back an app that has data.
_START_SECONDS = 3
# How long it holds back an app that has none, or a shutdown.
_PATIENCE_SECONDS = 10

_services: dict[App, "Service"] = {}
_running: dict[App, tuple["Service | None", trio.CancelScope]] = {}


def service_of(app: App) -> "Service | None":
    """Returns the service for the app's configuration as it is now, if that has `offsite`."""
    if (service := _services.get(app)) and service.made_for != _identity(app):
        _retire(app)
    if app not in _services and (config := app.config.offsite):
        _services[app] = Service(app, config)
    return _services.get(app)


def _retire(app: App) -> None:
    """Forgets the app's service, and fails any command that still uses it."""
    if service := _services.pop(app, None):
        service.state.is_closed = True


async def keep(app: App) -> None:
    """Runs the app's service for ever."""
    try:
        while True:
            async with trio.open_nursery() as nursery:
                if service := service_of(app):
                    service.start(nursery)
                _running[app] = service, nursery.cancel_scope
                await trio.sleep_forever()
    finally:
        _running.pop(app, None)
        _retire(app)


def reconfigure(app: App) -> None:
    """Replaces the app's running service, if a reload has changed its keys."""
    if (running := _running.get(app)) and running[0] is not service_of(app):
        running[1].cancel()


async def close(app: App) -> None:
    """Sends the last writes of an app whose workers have ended."""
    if (service := service_of(app)) and app.saved.proven and database_bytes(app.config.data_dir):
        with trio.move_on_after(_PATIENCE_SECONDS), contextlib.suppress(SupervisorError, OSError):
            await service.come_to_rest()
            await service.send_grants()


async def check_start(app: App) -> None:
    """Raises if the app would start empty, or on data that another host has moved on from."""
    if not (service := service_of(app)):
        return
    if not service.barred and not database_bytes(app.config.data_dir):
        try:
            with trio.fail_after(_PATIENCE_SECONDS):
                has_data = await service.archive.has_data()
        except (Unreachable, trio.TooSlowError) as error:
            cause = str(error) or f"{service.archive.bucket.url} does not answer"
            raise SupervisorError(
                f"it has no data here, and may have some offsite: {cause}"
            ) from None
        if has_data:
            raise SupervisorError(
                f"it has no data here, but has some in {service.archive.bucket.url}; run"
                f" `pcx-supervisor recover {app.name}`, or give it another offsite.url"
            )
    if not (service.barred or service.lease.number or service.errors):
        with trio.move_on_after(_START_SECONDS), contextlib.suppress(SupervisorError, OSError):
            await service.confirm_lease()
    if service.barred:
        raise SupervisorError(service.barred)


def _identity(app: App) -> tuple[object, ...]:
    return app.config.offsite, app.config.data_dir, app.config.user


class Service:
    def __init__(self, app: App, config: Offsite) -> None:
        self.app = app
        self.config = config
        self.made_for = _identity(app)
        self.archive = Archive(Bucket(config, app.name))
        self.state = LocalState(app.paths.offsite, self.archive.bucket.url)
        self.lease = Lease(self.archive.bucket, self.state)
        self.replicator = (
            Replicator(app, config, self.archive, self.state) if config.continuous else None
        )
        self.backups = BackupSender(app, self.archive, config.keep_for, self.confirm_lease)
        self.grants = GrantsSender(app, self.archive.bucket)
        self.errors: dict[str, tuple[float, str]] = {}
        """For each task that is failing, when that began and its latest cause."""
        self._answered_at = time.time()
        self._drilling = trio.Lock()
        self._next_drill = self._next_prune = 0.0

    @property
    def barred(self) -> str | None:
        return self.state.saved.barred

    def describe(self) -> dict[str, Any]:
        now, drilled = time.time(), self.state.saved.drilled_at
        # An app that takes no writes has no lag of its own, but its bucket must still answer.
        since = [*self.backups.waiting.values(), *(began for began, _ in self.errors.values())]
        since += [self.replicator.sent_at] if self.replicator else []
        since += [self.grants.current_at] if self.grants.has_unsent else []
        since += [self._answered_at + LEASE_SECONDS]
        lag = max(now - max(min([now, *since]), self.app.proven_since), 0)
        lag = lag if self.app.saved.proven else 0
        return {
            "url": self.archive.bucket.url,
            "continuous": self.config.continuous,
            "lag_seconds": None if self.barred else round(lag, 1),
            "caught_up": bool(self.lease.number) and not self.errors and lag < LEASE_SECONDS,
            "error": "; ".join(sorted({cause for _, cause in self.errors.values()})) or None,
            "barred": self.barred,
            "drill_age_seconds": drilled and round(now - drilled, 1),
        }

    def start(self, nursery: trio.Nursery) -> None:
        nursery.start_soon(self._stop_app_while_barred)
        nursery.start_soon(self._repeat, "lease", self.confirm_lease, LEASE_SECONDS)
        nursery.start_soon(self._repeat, "backups", self._keep_backups, 1)
        nursery.start_soon(self._repeat, "grants", self.send_grants, 2)
        nursery.start_soon(self._repeat, "drill", self._drill_if_due, 1)
        if self.replicator:
            nursery.start_soon(self._repeat, "litestream", self.replicator.record, 0.5)
            nursery.start_soon(self._repeat, "writes", self._send_writes, 0)

    async def confirm_lease(self) -> None:
        self._require_ownership()
        try:
            kept = await self.lease.confirm()
        except LeaseLost as error:
            # While this check waited its turn, another or a handoff may have barred the host.
            if not self.barred:
                self.bar(str(error))
                self.app.history.add("lease", str(self.barred), failed=True)
            raise LeaseLost(str(self.barred)) from None
        self._answered_at = time.time()
        if not kept:
            self.app.history.add(
                "offsite", "the bucket has lost the lease; sending everything again"
            )
            self.start_afresh()

    async def hand_off(self) -> None:
        """Frees the lease for another host, and bars this one."""
        await self.lease.release()
        self.bar("the app was handed off")

    def bar(self, why: str) -> None:
        name = self.app.name
        self.state.save(
            barred=f"{why}, so this host's data is out of date; to serve {name} here, run"
            f" `pcx-supervisor recover {name}`"
        )

    def start_afresh(self) -> None:
        self.archive.forget()
        self.backups.forget()
        self.grants.forget()
        if self.replicator:
            self.replicator.start_afresh()

    async def wait_until(self, condition: Callable[[], object]) -> None:
        """Waits for the background work. Raises if it fails again meanwhile."""
        before = dict(self.errors)
        while not condition():
            self._require_ownership()
            for task in ("litestream", "writes"):
                if (error := self.errors.get(task)) and error is not before.get(task):
                    raise SupervisorError(error[1])
            await trio.sleep(0.05)

    async def come_to_rest(self) -> None:
        """Waits until a stopped app's last write is sent, even if that takes a whole copy."""
        if replicator := self.replicator:
            replicator.closing = True
            try:
                await self.wait_until(lambda: replicator.is_at_rest)
            finally:
                replicator.closing = False

    async def finish_sending(self) -> None:
        """Waits until a stopped app's last write is in the bucket, with none missing before it."""
        await self.come_to_rest()
        await self.send_grants()
        if self.replicator and (replica := self.replicator.replica):
            name = str(replica.name)
            copy = await retrieval.replica_copy(self.archive, name, at=math.inf, txid=math.inf)
            if not copy or copy.segments[-1].last != replica.sent:
                self.start_afresh()
                raise Damaged(f"the bucket has lost a part of the replica {name}")

    async def send_grants(self) -> bool:
        """Sends the grants if they have changed. Says whether the app has any."""
        if self.grants.has_unsent:
            await self.confirm_lease()
            await self.grants.send()
        else:
            self.grants.current_at = time.time()
        return self.grants.exist

    async def drill(self, reporter: Reporter) -> None:
        """Restores the replica and the newest backup, and checks them. Records how that went."""
        async with self._drilling:
            self._next_drill = time.time() + min(
                self.config.drill_every or math.inf, DRILL_RETRY_SECONDS
            )
            try:
                await self.confirm_lease()
                has_grants = await self.send_grants()
                drill = Drill(self.app, self.archive, reporter, self.wait_until, has_grants)
                replica = self.replicator and await drill.check_replica(self.replicator)
                await self.backups.send()
                if not await drill.check_backup(self.backups.newest_sent()) and not replica:
                    raise SupervisorError(f"nothing is offsite yet; run `backup {self.app.name}`")
            except LeaseLost:
                raise  # It says nothing of the copies.
            except (SupervisorError, OSError) as error:
                message = f"the drill failed: {explain(error)}"
                if isinstance(error, Damaged):
                    self.start_afresh()
                    message += "; the data is being sent afresh"
                self.app.history.add("drill", message, failed=True)
                raise SupervisorError(message) from None
            self.state.save(drilled_at=time.time(), drilled_replica=replica)
            self.app.history.add("drill", "the drill passed")

    def _require_ownership(self) -> None:
        self.state.require_open()
        if self.barred:
            raise LeaseLost(self.barred)

    async def _repeat(self, task: str, work: Callable[[], Awaitable[object]], pause: float) -> None:
        while True:
            if self.barred or not self.app.saved.proven:
                self.errors.pop(task, None)
                self._answered_at = time.time()
                await trio.sleep(1)
                continue
            try:
                await work()
            except LeaseLost:
                await trio.sleep(pause)  # The history has it.
            except Exception as error:
                if task not in self.errors:
                    unexpected = not isinstance(error, SupervisorError | OSError)
                    report = log.exception if unexpected else log.warning
                    report("offsite work failed", app=self.app.name, error=explain(error))
                self.errors[task] = self.errors.get(task, (time.time(),))[0], explain(error)
                await trio.sleep(_RETRY_SECONDS)
            else:
                self.errors.pop(task, None)
                await trio.sleep(pause)

    async def _send_writes(self) -> None:
        assert self.replicator
        with trio.move_on_after(_RETRY_SECONDS):
            await self.replicator.wait_for_unsent()
        if self.replicator.live:
            self.errors.pop("litestream", None)
        if self.replicator.has_unsent:
            await self.confirm_lease()
            if self.replicator.has_unsent:
                await self.replicator.send(self.lease.number)

    async def _keep_backups(self) -> None:
        await self.backups.send()
        # Old copies stay for as long as the new ones are in doubt.
        if time.time() > self._next_prune and not self.app.history.failure("drill"):
            await self.confirm_lease()
            checked = self.config.drill_every and self.replicator
            trusted = (self.state.saved.drilled_replica or "") if checked else None
            await self.archive.prune(time.time() - self.config.keep_for, trusted)
            self._next_prune = time.time() + min(PRUNE_SECONDS, self.config.keep_for)

    async def _drill_if_due(self) -> None:
        every, last, now = self.config.drill_every, self.state.saved.drilled_at, time.time()
        if every is None or now < self._next_drill or self.errors:
            return
        due = last is None or not 0 <= now - last < every or self.app.history.failure("drill")
        if due and (self.replicator or self.backups.sent):
            with contextlib.suppress(SupervisorError):  # It is in the history.
                await self.drill(Unattended(app=self.app.name))

    async def _stop_app_while_barred(self) -> None:
        """Stops an app that has lost the lease: no later recovery would have its writes."""
        app = self.app
        while True:
            await trio.sleep(1)
            if not (self.barred and app.worker):
                continue
            async with app.operation("offsite", background=True):
                if self.barred:
                    with contextlib.suppress(OSError):
                        app.save(stopped=True)
                    await app.lifecycle.interrupt(Event.STOP)
                    await app.halt()
