"""One client's socket: reading, writing, and the timeouts that drop a slow or silent client."""

import math
import socket
from collections.abc import Sized
from contextlib import suppress

import trio

from pcx_worker import memory
from pcx_worker.http.heartbeat import beat
from pcx_worker.http.protocol import HttpProtocol, Site
from pcx_worker.http.transfers import Transfer
from pcx_worker.http.unread import UnreadAnswers
from pcx_worker.log import log

# How long a connection may take to deliver a whole request head, counted from the last response.
IDLE_SECONDS = 30.0
# Closing on unread data resets the connection, and the client would lose our refusal with it.
DISCARD_SECONDS = 2.0
# At shutdown, a client that has just connected gets this long to send the request it came for.
FIRST_REQUEST_SECONDS = 1.0
RECEIVE_BYTES = 64 * 1024
# Reading one byte costs about as much as reading many, so thousands of clients that trickle would
# fill the event loop. Those that send less than this in a read, and in a second, are read in turn.
TRICKLE_BYTES = 4096
TRICKLE_TURN_SECONDS = 0.002
# The wait for a turn counts against a request's deadline, so it ends well before that.
TRICKLE_WAIT_SECONDS = 10.0


class Connection:
    def __init__(
        self,
        sock: socket.socket,
        peer: tuple[str, int],
        site: Site,
        unread: UnreadAnswers,
        trickle_turn: trio.Lock,
        connections: Sized,
    ) -> None:
        self.closed = False
        self.idle_since = trio.current_time()
        """When the last response ended, or infinity while a request is being served."""
        self.nursery: trio.Nursery
        self._socket = sock
        self._unread = unread
        self._trickle_turn = trickle_turn
        self._connections = connections
        self._used = False
        self._idle_limit = IDLE_SECONDS
        self._reading = trio.CancelScope(deadline=trio.current_time() + IDLE_SECONDS)
        self._send_lock = trio.StrictFIFOLock()
        self._request: Transfer | None = None
        """Set only for a head or a body that one read left unfinished."""
        self._answer: Transfer | None = None
        self._protocol = HttpProtocol(site, peer, self)

    @property
    def awaited_transfer(self) -> Transfer | None:
        """The body or the answer for which the connection is waiting on its client, if any."""
        if self.closed:
            return None
        if self._send_lock.locked():
            return self._answer
        return self._request if self._protocol.awaits_body() else None

    def has_new_request(self) -> bool:
        """Whether an idle connection only waits for a busy event loop to read from it."""
        try:
            return not self._request and bool(self._socket.recv(1, socket.MSG_PEEK))
        except OSError:
            return False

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
        """Close at once. A request whose body is unfinished does not run."""
        self.idle_since = math.inf
        self.close()
        # This also ends a wait to send, and the discarding of input.
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    async def _read(self) -> None:
        with self._reading:
            while (data := await self._receive()) and not self.closed:
                await self._protocol.feed(data)
                if self.idle_since < math.inf or self._protocol.awaits_body():
                    await self._pace(len(data))
        self._protocol.hang_up()

    async def _pace(self, size: int) -> None:
        """Note a part of a request, and let more of a trickle gather before the next read."""
        if self._request is None:
            self._request = Transfer(size)
            return
        self._request.note(size)
        if size < TRICKLE_BYTES and self._request.is_under(TRICKLE_BYTES, trio.current_time()):
            with trio.move_on_after(TRICKLE_WAIT_SECONDS):
                async with self._trickle_turn:
                    await trio.sleep(TRICKLE_TURN_SECONDS)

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
        self._request = self._answer = None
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
            sent = self._socket.send(data)
        except BlockingIOError:
            return data
        if self._answer:
            self._answer.note(sent)
        return data[sent:]

    async def _send_slowly(self, data: memoryview, held: int) -> bool:
        """Returns False if the client is given up."""
        answer = self._answer = self._answer or Transfer()
        async with self._send_lock:
            # The request's own reservation has ended.
            with memory.BUDGET.holding(held):
                while data and (sent := await self._unread.send(self._socket, data, held)):
                    answer.note(sent)
                    data = data[sent:]
        return not data

    def close(self) -> None:
        self.closed = True
        self._reading.cancel()

    async def _discard_input(self) -> None:
        with suppress(OSError), trio.move_on_after(DISCARD_SECONDS):
            self._socket.shutdown(socket.SHUT_WR)
            while await self._receive():
                pass
