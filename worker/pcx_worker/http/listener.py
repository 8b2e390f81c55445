"""Accepts connections, bounds their number, and drains them at shutdown.

At the limit, each new connection takes the place of an idle one, or else of one whose client sends
or reads slowly. If there is none, keep-alive is off until the new connection has found room.
"""

import errno
import math
import resource
import socket
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, repeat
from operator import attrgetter

import trio

from pcx_worker.http.connection import Connection
from pcx_worker.http.heartbeat import beat
from pcx_worker.http.protocol import Site
from pcx_worker.http.transfers import slowest
from pcx_worker.http.unread import UnreadAnswers
from pcx_worker.log import log
from pcx_worker.pages.blueprints import AsgiApp

MAX_CONNECTIONS = 4096
# Descriptors set aside for databases and logs. A connection may need two: its socket and a file.
RESERVED_DESCRIPTORS = 256
# An evicted connection takes a few turns of the event loop to close. So many may be past the limit.
CLOSING_SHARE = 1 / 16
OUT_OF_RESOURCES = {errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM}
RETRY_ACCEPT_SECONDS = 0.05
# One at a time, a busy event loop would let in only a few new clients a second.
ACCEPT_BATCH = 512
# The evicted may come back without end, and would lengthen every turn of the event loop.
EVICT_BATCH = 64
# A connection younger than this is about to send its request, and is not evicted as idle.
EVICTABLE_AFTER_SECONDS = 1.0


def connection_limit() -> int:
    """Raise the descriptor limit as far as is useful, and say how many connections fit."""
    per_connection = 2 * (1 + CLOSING_SHARE)
    wanted = int(per_connection * MAX_CONNECTIONS) + RESERVED_DESCRIPTORS
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        raised = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
            soft = raised
        return max(16, int((soft - RESERVED_DESCRIPTORS) / per_connection))
    return MAX_CONNECTIONS


class Listener:
    """Serves one listening socket. It may be shared, so it is closed but never shut down."""

    def __init__(self, sock: socket.socket, app: AsgiApp, leeway: int = 1) -> None:
        sock.setblocking(False)
        self.connections: set[Connection] = set()
        self._socket = sock
        self._site = Site(app, leeway)
        self._unread = UnreadAnswers()
        self._trickle_turn = trio.Lock()
        self._limit = connection_limit()
        self._accepting = trio.CancelScope()
        self._linger: float | None = None

    async def serve(self) -> None:
        """Serve connections until `drain` is called and the last one has closed."""
        async with trio.open_nursery() as nursery:
            with self._socket, self._accepting:
                while True:
                    await trio.lowlevel.wait_readable(self._socket)
                    await trio.lowlevel.checkpoint_if_cancelled()
                    await self._admit(nursery)

    def drain(self, linger: float) -> None:
        """Stop accepting. Each connection gets one more answer, or `linger` seconds of quiet."""
        self._accepting.cancel()
        self._site.keeps_alive = False
        self._linger = linger if self._linger is None else min(linger, self._linger)
        for connection in self.connections:
            connection.close_when_quiet(self._linger)

    async def _admit(self, nursery: trio.Nursery) -> None:
        """Accept the connections that wait, for as long as there are places."""
        has_room, is_full = False, len(self.connections) >= self._limit
        # No other task runs between choosing a connection and evicting it.
        for evicted in self._places():
            has_room = True
            if (connection := await self._accept()) is None:
                break
            if evicted:
                evicted.evict()
            self.connections.add(connection)
            nursery.start_soon(self._run, connection)
        self._site.keeps_alive = has_room and self._linger is None
        if is_full:
            # Choosing looks at every connection, so newcomers are left to gather.
            await trio.sleep(RETRY_ACCEPT_SECONDS)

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
        return Connection(
            sock, peer[:2], self._site, self._unread, self._trickle_turn, self.connections
        )

    def _places(self) -> Iterator[Connection | None]:
        """The places for new connections: None for a free one, or else the connection to evict."""
        if (free := self._limit - len(self.connections)) > 0:
            return repeat(None, min(free, ACCEPT_BATCH))
        past_limit = math.ceil(self._limit * CLOSING_SHARE)
        return islice(self._evictable(), min(free + past_limit, EVICT_BATCH))

    def _evictable(self) -> Iterator[Connection]:
        cutoff = trio.current_time() - EVICTABLE_AFTER_SECONDS
        idle = [each for each in self.connections if each.idle_since < cutoff]
        idle.sort(key=attrgetter("idle_since"))
        yield from (each for each in idle if not each.has_new_request())
        yield from slowest(
            {each: transfer for each in self.connections if (transfer := each.awaited_transfer)}
        )
