"""Keeps Litestream off an app's database while an operation migrates, rewrites or replaces it."""

import contextlib
from collections.abc import AsyncIterator

import trio


class DataAccess:
    def __init__(self) -> None:
        self.claimed = trio.Event()
        """Set from `claim` until `give_back`. Whoever is inside `shared` must then leave."""
        self._lock = trio.Lock()

    @contextlib.asynccontextmanager
    async def shared(self) -> AsyncIterator[None]:
        """Covers the life of a process that has the database open beside the worker."""
        async with self._lock:
            yield

    async def claim(self) -> None:
        """Returns once no such process is left."""
        self.claimed.set()
        async with self._lock:
            pass

    def give_back(self) -> None:
        if self.claimed.is_set():
            self.claimed = trio.Event()
