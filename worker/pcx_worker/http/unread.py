"""Answers that wait in memory for clients that have stopped reading."""

import socket

import trio

# How long a client may leave an answer unread.
STALL_SECONDS = 30.0
# While the answers of others hold more than MAX_UNREAD_BYTES, it gets only this long.
PRESSED_STALL_SECONDS = 2.0
MAX_UNREAD_BYTES = 128 * 1024 * 1024


class UnreadAnswers:
    def __init__(self) -> None:
        self._bytes = 0

    async def wait_writable(self, sock: socket.socket, size: int) -> None:
        """`size` is what the answer holds in memory. Raises `TooSlowError` to give it up."""
        self._bytes += size
        try:
            with trio.fail_after(STALL_SECONDS):
                while True:
                    with trio.move_on_after(PRESSED_STALL_SECONDS):
                        await trio.lowlevel.wait_writable(sock)
                        return
                    if self._bytes - size > MAX_UNREAD_BYTES:
                        raise trio.TooSlowError
        finally:
            self._bytes -= size
