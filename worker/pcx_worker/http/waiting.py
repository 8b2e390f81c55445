"""Holds the writes that wait for the write gate. They wait on the event loop, on no thread."""

from contextlib import suppress

import trio

from pcx_worker.http.errors import ClientGone, Refusal, Refused
from pcx_worker.http.requests import Client
from pcx_worker.store.gate import WriteGate

MAX_WAITING = 1024
MAX_WAITING_BYTES = 256 * 1024 * 1024


class WaitingRoom:
    def __init__(self, gate: WriteGate) -> None:
        self.count = 0
        self._bytes = 0
        self._changed = trio.Event()
        self._closed = False
        self._token = trio.lowlevel.current_trio_token()
        gate.subscribe(self._gate_changed)

    async def wait(self, client: Client, size: int, deadline: float) -> None:
        """Return when the write should be tried again."""
        too_many_bytes = self._bytes and self._bytes + size > MAX_WAITING_BYTES
        if self._closed or self.count >= MAX_WAITING or too_many_bytes:
            raise Refused(Refusal.READ_ONLY)
        self.count += 1
        self._bytes += size
        try:
            async with client.while_connected() as scope:
                scope.deadline = deadline
                await self.changed()
        finally:
            self.count -= 1
            self._bytes -= size
        if client.gone:
            raise ClientGone
        if scope.cancelled_caught:
            raise Refused(Refusal.READ_ONLY)

    async def changed(self) -> None:
        await self._changed.wait()

    def wake(self) -> None:
        self._changed.set()
        self._changed = trio.Event()

    def close(self) -> None:
        """Refuse writes from now on: the worker is stopping, so its gate will not open again."""
        self._closed = True
        self.wake()

    def _gate_changed(self) -> None:
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(self.wake)
