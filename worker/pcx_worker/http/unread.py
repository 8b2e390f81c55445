"""Bounds the memory of the answers that wait for clients which have stopped reading."""

import socket

import trio

from pcx_worker import memory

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

    async def wait_writable(self, sock: socket.socket, size: int) -> bool:
        """Wait to send more of an answer of `size` bytes. Returns False to give the client up."""
        while 2 * self._bytes > memory.BUDGET.total:
            self._end(next(iter(self._waits)))
        with trio.move_on_after(STALL_SECONDS) as wait:
            self._waits[wait] = size
            self._bytes += size
            try:
                while True:
                    with trio.move_on_after(PRESSED_STALL_SECONDS):
                        await trio.lowlevel.wait_writable(sock)
                        return True
                    if self._is_pressed(size):
                        break
            finally:
                self._end(wait)
        return False

    def _is_pressed(self, size: int) -> bool:
        return memory.BUDGET.is_awaited or self._bytes - size > MAX_UNREAD_BYTES

    def _end(self, wait: trio.CancelScope) -> None:
        self._bytes -= self._waits.pop(wait, 0)
        wait.cancel()
