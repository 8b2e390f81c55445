"""Runs the listeners and the scheduler of a booted app, until it has stopped and drained."""

import os
import signal
import socket
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager

import trio

from pcx_worker.http.connection import IDLE_SECONDS
from pcx_worker.http.listener import Listener
from pcx_worker.http.pipeline import Pipeline
from pcx_worker.http.relay import HEAD_LEEWAY, RELAY_HOST, Relay, RelayEndpoint
from pcx_worker.lifecycle.bucket import copy_to_bucket_soon
from pcx_worker.lifecycle.scheduler import Scheduler
from pcx_worker.log import log
from pcx_worker.runtime import Runtime

BACKLOG = 4096
# After a signal, requests get this long. A supervisor that sends `stop` keeps its own time.
SIGNAL_DRAIN_SECONDS = 30.0


class Service:
    """A running server. Make it inside the event loop."""

    def __init__(self, runtime: Runtime, sock: socket.socket | None) -> None:
        self.runtime = runtime
        self.pipeline = Pipeline(runtime)
        self.scheduler = Scheduler(runtime.app, self.pipeline.waiting)
        self.listener = Listener(sock, self.pipeline) if sock else None
        self.stopping = trio.Event()
        self._relay_endpoint: RelayEndpoint | None = None
        self._lease: trio.SocketStream | None = None
        self._serving: trio.Nursery

    async def run(self, control: Callable[["Service"], Awaitable[None]]) -> None:
        """Run until stopped and drained. `control` is the task that activates the service."""
        with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
            async with trio.open_nursery() as controlling:
                async with trio.open_nursery() as self._serving:
                    controlling.start_soon(self._stop_on, signals)
                    controlling.start_soon(control, self)
                    await self.stopping.wait()
                controlling.cancel_scope.cancel()

    def open_relay(self) -> Relay:
        """Serve the previous worker's requests, before any connection is accepted here."""
        sock = socket.create_server((RELAY_HOST, 0), backlog=BACKLOG)
        app = self._relay_endpoint = RelayEndpoint(self.pipeline)
        listener = Listener(sock, app, HEAD_LEEWAY)

        async def close_when_released() -> None:
            await app.released.wait()
            listener.drain(0)

        self._serving.start_soon(listener.serve)
        self._serving.start_soon(close_when_released)
        return Relay(sock.getsockname()[1], app.secret)

    def activate(self, cron_minute: int | None = None) -> None:
        assert self.listener is not None
        self._close_unused_relay()
        self.runtime.app.db.gate.release()
        self._serving.start_soon(self.listener.serve)
        self._serving.start_soon(self.scheduler.run, cron_minute)
        copy_to_bucket_soon(self.runtime.app)

    @contextmanager
    def staying(self) -> Iterator[None]:
        """Keep `run` from ending within the block, even if it has stopped and drained."""
        self._serving.start_soon((ended := trio.Event()).wait)
        try:
            yield
        finally:
            ended.set()

    async def hand_over(self, relay: Relay) -> None:
        self._lease = await relay.lease()
        self.pipeline.relay = relay
        # No kept-alive connection is closed sooner than it would have been without a hand-over.
        self.stop(IDLE_SECONDS)

    def stop(self, linger: float = 0.0) -> None:
        self.pipeline.responder.end_streams()
        self.pipeline.waiting.close()
        self.scheduler.stop()
        self._close_unused_relay()
        if self.listener:
            self.listener.drain(linger)
        self.stopping.set()

    def _close_unused_relay(self) -> None:
        if self._relay_endpoint and not self._relay_endpoint.leased:
            self._relay_endpoint.released.set()

    async def _stop_on(self, signals: AsyncIterator[int]) -> None:
        await anext(signals)
        self.stop()
        # A thread, because a hook that never returns would hold up the event loop's own exit.
        deadline = threading.Timer(SIGNAL_DRAIN_SECONDS, _give_up)
        deadline.daemon = True
        deadline.start()
        await anext(signals)
        _give_up()


def _give_up() -> None:
    log.warning("exiting with requests still running")
    os._exit(1)
