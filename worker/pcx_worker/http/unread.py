"""Bounds the memory of the answers that wait for clients which have stopped reading."""

import socket
from contextlib import suppress

import trio

from pcx_worker import memory
from pcx_worker.http.heartbeat import beat

# How long a client may leave an answer unread.
STALL_SECONDS = 30.0
# It gets only this long while the answers of others hold more than MAX_UNREAD_BYTES, or while
# somebody waits for memory.
PRESSED_STALL_SECONDS = 2.0
MAX_UNREAD_BYTES = memory.share(1 / 8, 128 * 1024 * 1024)


class UnreadAnswers:
    """When room is needed, the client that has read nothing for longest is given up first."""

    def __init__(self) -> None:
        self._bytes = 0
        self._waits: dict[trio.CancelScope, int] = {}
        """Each with the size of its answer, the oldest first."""

    async def send(self, sock: socket.socket, rest: memoryview, size: int) -> int:
        """Send more of an answer of `size` bytes. Returns how much, or 0 to give the client up."""
        while 2 * self._bytes > memory.BUDGET.total:
            self._end(next(iter(self._waits)))
        with trio.move_on_after(STALL_SECONDS) as wait:
            self._waits[wait] = size
            self._bytes += size
            try:
                while True:
                    with trio.move_on_after(PRESSED_STALL_SECONDS) as pause:
                        await trio.lowlevel.wait_writable(sock)
                    if pause.cancelled_caught and self._is_pressed(size):
                        break
                    # Try after a pause too. A socket counts as writable only once a third of its
                    # buffer is free, and a slow client takes a minute to read that megabyte.
                    beat()
                    with suppress(BlockingIOError):
                        return sock.send(rest)
            finally:
                self._end(wait)
        return 0

    def _is_pressed(self, size: int) -> bool:
        return memory.BUDGET.is_awaited or self._bytes - size > MAX_UNREAD_BYTES

    def _end(self, wait: trio.CancelScope) -> None:
        self._bytes -= self._waits.pop(wait, 0)
        wait.cancel()
