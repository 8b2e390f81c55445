"""Holds the writes that wait for the write gate. They wait on the event loop, on no thread."""

from collections import Counter
from collections.abc import Hashable
from contextlib import suppress

import trio

from pcx_worker.http.errors import ClientGone, Refusal, Refused
from pcx_worker.http.requests import Client
from pcx_worker.store.gate import WriteGate

MAX_WAITING = 1024
MAX_WAITING_BYTES = 256 * 1024 * 1024


class WaitingRoom:
    """When it is full, the caller who takes the most of it loses its newest write."""

    def __init__(self, gate: WriteGate, places: int) -> None:
        self._places = places
        self._writes: dict[trio.CancelScope, tuple[Hashable, int]] = {}
        """Each with its caller and its size, the oldest first."""
        self._bytes = 0
        self._changed = trio.Event()
        self._closed = False
        self._token = trio.lowlevel.current_trio_token()
        gate.subscribe(self._gate_changed)

    @property
    def count(self) -> int:
        return len(self._writes)

    async def wait(self, client: Client, caller: Hashable, size: int, deadline: float) -> None:
        """Return when the write should be tried again."""
        if self._closed:
            raise Refused(Refusal.READ_ONLY)
        while self.count >= self._places or (
            self._bytes and self._bytes + size > MAX_WAITING_BYTES
        ):
            self._make_room(caller, size)
        async with client.while_connected() as scope:
            scope.deadline = deadline
            self._writes[scope] = caller, size
            self._bytes += size
            try:
                await self.changed()
            finally:
                self._remove(scope)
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

    def _make_room(self, caller: Hashable, size: int) -> None:
        """Refuse a write of a caller who takes more than this one would, or else this one."""
        # A write weighs its size, and an equal share of the bytes for its place.
        place = MAX_WAITING_BYTES // self._places
        taken = Counter({caller: place + size})
        for owner, held in self._writes.values():
            taken[owner] += place + held
        greediest, most = taken.most_common(1)[0]
        if most <= taken[caller]:
            raise Refused(Refusal.READ_ONLY)
        newest = next(each for each in reversed(self._writes) if self._writes[each][0] == greediest)
        self._remove(newest)
        newest.cancel()

    def _remove(self, write: trio.CancelScope) -> None:
        if write in self._writes:
            self._bytes -= self._writes.pop(write)[1]

    def _gate_changed(self) -> None:
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(self.wake)
