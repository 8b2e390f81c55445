"""Carries out the supervisor's requests to a running service. See docs/protocol.md."""

import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
import trio

from pcx_worker.errors import CommandError
from pcx_worker.http.pools import ThreadPool
from pcx_worker.http.relay import Relay
from pcx_worker.lifecycle import probes
from pcx_worker.lifecycle.control import ControlChannel, Message
from pcx_worker.lifecycle.service import Service
from pcx_worker.store.process_locks import ServerLock

# How long `hand_over` waits for the reads that still use a snapshot.
LAST_READS_SECONDS = 1.0
# How long `yield` waits for reads that began on the real file, before the migration may start.
OLD_READS_SECONDS = 0.25
# Forwarded writes arrive just before `activate`. They wait for it even if `waitMs` is 0.
ACTIVATION_SECONDS = 30.0


class _Request(msgspec.Struct, rename="camel"):
    op: str
    http: bool = False
    linger_ms: float = 0
    if_idle_ms: float | None = None
    wait_ms: float = 0
    copy: str | None = None
    relay: Relay | None = None
    cron_minute: int | None = None
    collection: str = ""
    record: str = ""
    backups: str = ""


class Supervised:
    def __init__(self, service: Service, channel: ControlChannel, lock: ServerLock) -> None:
        self._service = service
        self._channel = channel
        self._lock = lock
        self._db = service.runtime.app.db
        self._gate = self._db.gate
        self._wait_seconds = self._gate.wait_seconds
        self._changes = ThreadPool("control", 1)
        self._own_relay: Relay | None = None
        self._stepped_aside = False
        self._operations: dict[str, Callable[[_Request], Awaitable[Message | None]]] = {
            "probe": self._probe,
            "lock": lambda _: self._change(self._gate.lock),
            "unlock": lambda _: self._change(self._gate.unlock),
            "erase": self._erase,
            "stop": self._stop,
            "hold": self._hold,
            "yield": self._yield,
            "resume": self._resume,
            "hand_over": self._hand_over,
            "activate": self._activate,
        }

    async def run(self, boot_request: Message | None) -> None:
        """Serve requests. With `boot_request`, writes stay held until `activate` comes."""
        service, channel = self._service, self._channel
        token = trio.lowlevel.current_trio_token()

        def stop_soon() -> None:
            with suppress(trio.RunFinishedError):
                token.run_sync_soon(service.stop)

        channel.on_orphaned = stop_soon
        service.runtime.supervisor_backup = channel.request_backup
        channel.divert = probes.HealthProbes(service, channel).take
        settings = probes.settings(service.runtime)
        if boot_request is None:
            service.activate()
            channel.announce("ready", settings)
        else:
            self._own_relay = service.open_relay()
            self._gate.wait_seconds = max(self._wait_seconds, ACTIVATION_SECONDS)
            channel.answer(boot_request, {"relay": self._own_relay, **settings})
        async with trio.open_nursery() as nursery:
            while True:
                message = await trio.to_thread.run_sync(channel.receive, abandon_on_cancel=True)
                nursery.start_soon(self._serve, message)

    async def _serve(self, message: Message) -> None:
        try:
            try:
                request = msgspec.convert(message, _Request)
            except msgspec.ValidationError as error:
                raise CommandError(str(error), "bad_request") from error
            if request.op not in self._operations:
                raise CommandError(f"a serving worker has no operation {request.op}", "unknown_op")
            self._channel.answer(message, await self._operations[request.op](request) or {})
        except Exception as error:
            self._channel.refuse(message, error)

    async def _probe(self, request: _Request) -> Message:
        """Answer a probe that asks for an HTTP check. `HealthProbes` answers the others."""
        await trio.to_thread.run_sync(self._db.check)
        if request.http and self._own_relay:
            await probes.check_http(self._service, self._own_relay)
        return probes.vital_signs(self._service)

    async def _change(self, change: Callable[[], None]) -> Message:
        def exclusively() -> None:
            with self._gate.changing:
                change()

        await self._changes.run("control", exclusively, must_run=True)
        return self._gate.status()

    async def _erase(self, request: _Request) -> Message:
        from pcx_worker.lifecycle.erasing import erase_record

        place = request.collection, request.record, Path(request.backups)
        erase = partial(erase_record, self._service.runtime, *place)
        return await self._changes.run("erase", erase, must_run=True)

    async def _stop(self, request: _Request) -> Message:
        idle = request.if_idle_ms is None or probes.idle_ms(self._service) >= request.if_idle_ms
        if idle:
            self._service.stop(request.linger_ms / 1000)
        return {"stopping": idle}

    async def _hold(self, request: _Request) -> None:
        self._gate.wait_seconds = max(self._wait_seconds, request.wait_ms / 1000)
        try:
            await self._change(self._gate.hold)
        finally:
            if not self._gate.held:
                self._gate.wait_seconds = self._wait_seconds

    async def _yield(self, request: _Request) -> None:
        _require(self._gate.held and not self._stepped_aside, "`yield` comes once, after `hold`")

        def step_aside() -> None:
            self._db.step_aside(Path(request.copy) if request.copy else None)
            self._stepped_aside = True
            if request.copy:
                self._release_sql_connections()

        await self._change(step_aside)
        swapped, pools = time.monotonic(), self._service.pipeline.pools.values()
        with trio.move_on_after(OLD_READS_SECONDS):
            while any((oldest := pool.oldest()) and oldest[0] < swapped for pool in pools):
                await trio.sleep(0.005)
        self._lock.release()

    async def _resume(self, request: _Request) -> None:
        _require(self._service.pipeline.relay is None, "this worker has handed over")

        def step_back() -> None:
            if self._stepped_aside:
                self._lock.claim()
                self._db.step_back()
                self._stepped_aside = False
                self._release_sql_connections()
            self._gate.wait_seconds = self._wait_seconds
            self._gate.release()

        await self._change(step_back)

    def _release_sql_connections(self) -> None:
        if reads := self._service.runtime.reads:
            reads.release_database()

    async def _hand_over(self, request: _Request) -> Message:
        _require(self._stepped_aside, "`hand_over` comes after `yield`")
        _require(request.relay is not None, "`hand_over` needs `relay`")
        assert request.relay is not None
        reads = self._service.runtime.reads
        if reads:
            await trio.to_thread.run_sync(reads.announce_leaving)
        # An idle worker would otherwise exit before it answers.
        with self._service.staying():
            await self._service.hand_over(request.relay)
            if reads:
                # Writes are paused until the answer, so slow reads finish after it.
                with trio.move_on_after(LAST_READS_SECONDS):
                    await trio.to_thread.run_sync(reads.leave_snapshots, abandon_on_cancel=True)
        return {"cronMinute": self._service.scheduler.minute}

    async def _activate(self, request: _Request) -> None:
        standing_by = self._own_relay is not None and not self._service.stopping.is_set()
        _require(standing_by, "`activate` comes once, after `boot`")
        self._own_relay = None
        self._gate.wait_seconds = self._wait_seconds
        self._service.activate(request.cron_minute)


def _require(condition: bool, rule: str) -> None:
    if not condition:
        raise CommandError(rule, "bad_request")
