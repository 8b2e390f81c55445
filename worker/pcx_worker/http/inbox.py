"""What Hypercorn has read for one request, on its way to the app."""

from collections import deque

import trio
from hypercorn.typing import ASGIReceiveEvent

# Chunks are at most 64 KiB, so a client that outruns the app holds 256 KiB here.
MAX_UNREAD_CHUNKS = 4


class Inbox:
    """A queue that yields to the scheduler only when it must wait, unlike Trio's channels.

    The usual request has arrived whole before the app looks, so that saves three trips round the
    event loop. It also tells whether the client has gone, without a task that watches for it.
    """

    __slots__ = ("_abandoned", "_changed", "_events", "client_gone", "on_disconnect")

    def __init__(self) -> None:
        self._events: deque[ASGIReceiveEvent] = deque()
        self._changed: trio.Event | None = None
        self._abandoned = False
        self.client_gone = False
        self.on_disconnect: trio.CancelScope | None = None

    async def put(self, event: ASGIReceiveEvent) -> None:
        if event["type"] == "http.disconnect":
            self.client_gone = True
            if self.on_disconnect is not None:
                self.on_disconnect.cancel()
        else:
            while len(self._events) >= MAX_UNREAD_CHUNKS and not self._abandoned:
                await self._wait()
        if not self._abandoned:
            self._events.append(event)
            self._wake()

    async def __call__(self) -> ASGIReceiveEvent:
        while not self._events:
            await self._wait()
        self._wake()
        return self._events.popleft()

    @property
    def ready(self) -> bool:
        return bool(self._events)

    def while_connected(self) -> trio.CancelScope:
        """A scope that is cancelled when the client goes."""
        self.on_disconnect = scope = trio.CancelScope()
        if self.client_gone:
            scope.cancel()
        return scope

    def abandon(self) -> None:
        """The app has answered: drop what it did not read, so that the reader never blocks."""
        self._abandoned = True
        self._events.clear()
        self._wake()

    async def _wait(self) -> None:
        if self._changed is None:
            self._changed = trio.Event()
        await self._changed.wait()

    def _wake(self) -> None:
        if self._changed is not None:
            self._changed.set()
            self._changed = None
