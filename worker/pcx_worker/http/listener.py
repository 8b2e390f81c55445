"""Accepts connections, bounds their number, and drains them at shutdown."""

import errno
import resource
import socket
from contextlib import suppress

import trio

from pcx_worker.http.connection import Connection
from pcx_worker.http.heartbeat import beat
from pcx_worker.http.protocol import Site
from pcx_worker.http.unread import UnreadAnswers
from pcx_worker.log import log
from pcx_worker.pages.blueprints import AsgiApp

MAX_CONNECTIONS = 4096
# Descriptors set aside for databases and logs. A connection may need two: its socket and a file.
RESERVED_DESCRIPTORS = 256
OUT_OF_RESOURCES = {errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM}
RETRY_ACCEPT_SECONDS = 0.05
# One at a time, a busy event loop would let in only a few new clients a second.
ACCEPT_BATCH = 64
# A connection younger than this is about to send its request, and is not evicted as idle.
EVICTABLE_AFTER_SECONDS = 1.0


def connection_limit() -> int:
    """Raise the descriptor limit as far as is useful, and say how many connections fit."""
    wanted = 2 * MAX_CONNECTIONS + RESERVED_DESCRIPTORS
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        raised = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
            soft = raised
        return max(16, (soft - RESERVED_DESCRIPTORS) // 2)
    return MAX_CONNECTIONS


class Listener:
    """Serves one listening socket. It may be shared, so it is closed but never shut down."""

    def __init__(self, sock: socket.socket, app: AsgiApp) -> None:
        sock.setblocking(False)
        self.connections: set[Connection] = set()
        self._socket = sock
        self._site = Site(app)
        self._unread = UnreadAnswers()
        self._limit = connection_limit()
        self._accepting = trio.CancelScope()
        self._linger: float | None = None

    async def serve(self) -> None:
        """Serve connections until `drain` is called and the last one has closed."""
        async with trio.open_nursery() as nursery:
            with self._socket, self._accepting:
                while True:
                    await trio.lowlevel.wait_readable(self._socket)
                    await self._make_room()
                    await trio.lowlevel.checkpoint_if_cancelled()
                    room = max(self._limit - len(self.connections), 1)
                    for _ in range(min(room, ACCEPT_BATCH)):
                        if (connection := await self._accept()) is None:
                            break
                        self.connections.add(connection)
                        nursery.start_soon(self._run, connection)

    def drain(self, linger: float) -> None:
        """Stop accepting. Each connection gets one more answer, or `linger` seconds of quiet."""
        self._accepting.cancel()
        self._site.keeps_alive = False
        self._linger = linger if self._linger is None else min(linger, self._linger)
        for connection in self.connections:
            connection.close_when_quiet(self._linger)

    async def _run(self, connection: Connection) -> None:
        try:
            await connection.run()
        finally:
            self.connections.discard(connection)

    async def _accept(self) -> Connection | None:
        beat()
        try:
            sock, peer = self._socket.accept()
        except OSError as error:
            # Other errors concern one connection that has already gone, or that another worker won.
            if error.errno in OUT_OF_RESOURCES:
                log.warning("cannot accept a connection", error=str(error))
                await trio.sleep(RETRY_ACCEPT_SECONDS)
            return None
        sock.setblocking(False)
        with suppress(OSError):
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        return Connection(sock, peer[:2], self._site, self._unread, self.connections)

    async def _make_room(self) -> None:
        while len(self.connections) >= self._limit:
            cutoff = trio.current_time() - EVICTABLE_AFTER_SECONDS
            longest = min(self.connections, key=lambda connection: connection.idle_since)
            if longest.idle_since < cutoff:
                longest.evict()
                break
            self._unread.is_connection_awaited = True
            await trio.sleep(RETRY_ACCEPT_SECONDS)
        self._unread.is_connection_awaited = False
