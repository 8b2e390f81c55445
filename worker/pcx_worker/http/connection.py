"""One client's socket: reading, writing, and the timeouts that drop a slow or silent client."""

import math
import socket
from collections.abc import Sized
from contextlib import suppress

import trio

from pcx_worker import memory
from pcx_worker.http.heartbeat import beat
from pcx_worker.http.protocol import HttpProtocol, Site
from pcx_worker.http.unread import UnreadAnswers
from pcx_worker.log import log

# How long a connection may take to deliver a whole request head, counted from the last response.
IDLE_SECONDS = 30.0
# Closing on unread data resets the connection, and the client would lose our refusal with it.
DISCARD_SECONDS = 2.0
# At shutdown, a client that has just connected gets this long to send the request it came for.
FIRST_REQUEST_SECONDS = 1.0
RECEIVE_BYTES = 64 * 1024


class Connection:
    def __init__(
        self,
        sock: socket.socket,
        peer: tuple[str, int],
        site: Site,
        unread: UnreadAnswers,
        connections: Sized,
    ) -> None:
        self.closed = False
        self.idle_since = trio.current_time()
        """When the last response ended, or infinity while a request is being served."""
        self.nursery: trio.Nursery
        self._socket = sock
        self._unread = unread
        self._connections = connections
        self._used = False
        self._idle_limit = IDLE_SECONDS
        self._reading = trio.CancelScope(deadline=trio.current_time() + IDLE_SECONDS)
        self._send_lock = trio.StrictFIFOLock()
        self._protocol = HttpProtocol(site, peer, self)

    async def run(self) -> None:
        try:
            async with trio.open_nursery() as self.nursery:
                await self._read()
            if self._protocol.client_is_sending:
                await self._discard_input()
        except Exception:
            log.exception("connection failed")
        finally:
            self._protocol.release()
            trio.lowlevel.notify_closing(self._socket)
            self._socket.close()

    def close_when_quiet(self, seconds: float) -> None:
        self._idle_limit = seconds if self._used else max(seconds, FIRST_REQUEST_SECONDS)
        self._reading.deadline = self.idle_since + self._idle_limit

    def evict(self) -> None:
        self.idle_since = math.inf
        self._reading.cancel()

    async def _read(self) -> None:
        with self._reading:
            while data := await self._receive():
                await self._protocol.feed(data)
        self._protocol.hang_up()

    async def _receive(self) -> bytes:
        while True:
            await trio.lowlevel.wait_readable(self._socket)
            beat()
            try:
                return self._socket.recv(memory.buffer_size(len(self._connections), RECEIVE_BYTES))
            except BlockingIOError:
                continue
            except OSError:
                return b""

    def set_idle(self, idle: bool) -> None:
        self._used = True
        self.idle_since = trio.current_time() if idle else math.inf
        self._reading.deadline = self.idle_since + self._idle_limit

    async def write(self, data: bytes) -> None:
        if not data or self.closed:
            return
        is_sent = False
        try:
            rest = memoryview(data)
            if not self._send_lock.locked():
                rest = self._send_some(rest)
            is_sent = not rest or await self._send_slowly(rest, len(data))
        except OSError:
            pass
        finally:
            if not is_sent:
                # Half a message has gone out, so nothing can follow it.
                self.close()

    def _send_some(self, data: memoryview) -> memoryview:
        beat()
        try:
            return data[self._socket.send(data) :]
        except BlockingIOError:
            return data

    async def _send_slowly(self, data: memoryview, held: int) -> bool:
        """Returns False if the client is given up."""
        async with self._send_lock:
            # The request's own reservation has ended, and the response keeps a second copy.
            with memory.BUDGET.holding(2 * held):
                while data and await self._unread.wait_writable(self._socket, held):
                    data = self._send_some(data)
        return not data

    def close(self) -> None:
        self.closed = True
        self._reading.cancel()

    async def _discard_input(self) -> None:
        with suppress(OSError), trio.move_on_after(DISCARD_SECONDS):
            self._socket.shutdown(socket.SHUT_WR)
            while await self._receive():
                pass
