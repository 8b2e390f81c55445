"""The lease, which lets one host at a time write an app's offsite data, and this host's record.

Leases are numbered objects that are only ever created, by a conditional put, and the highest one
counts. None expires, so no clock is trusted: another host gets the lease only through `recover`.
A supervisor takes the next number at each run, which also shuts out a clone of its disk.
"""

import contextlib
import secrets
import socket
from pathlib import Path
from typing import Literal

import msgspec
import trio

from pcx_supervisor import durable
from pcx_supervisor.config.paths import make_traversable
from pcx_supervisor.errors import SupervisorError
from pcx_supervisor.logs.history import timestamp
from pcx_supervisor.offsite.bucket import Bucket

_LEASES = "leases"
# A put that was given up on may still arrive, after the next one has begun.
_RECENT_TOKENS = 3


class Holder(msgspec.Struct, frozen=True, kw_only=True):
    """The contents of a lease."""

    version: Literal[1] = 1
    host: str
    since: str
    token: str
    released: bool = False


class LeaseLost(SupervisorError):
    """Another host has taken the lease, or a handoff or a reload has ended this one's hold."""


class Saved(msgspec.Struct, frozen=True, kw_only=True):
    """The contents of offsite/state.json."""

    version: Literal[1] = 1
    url: str
    tokens: list[str] = []
    """The token of this host's lease, and those of the ones that it may have just created."""
    barred: str | None = None
    """Why this host's data must be neither served nor sent."""
    sent_stamp: list[int] = []
    """What the database's files looked like when Litestream had stopped and all was sent."""
    drilled_at: float | None = None
    drilled_replica: str | None = None


class LocalState:
    def __init__(self, folder: Path, url: str) -> None:
        self._file = folder / "state.json"
        self.saved = Saved(url=url)
        self.is_closed = False
        """Whether the file has passed to another service, whose entries this must not undo."""
        # Without its record a host holds no lease, which is the safe side.
        with contextlib.suppress(SupervisorError, OSError):
            if (found := durable.read_json(self._file, Saved)) and found.url == url:
                self.saved = found

    def require_open(self) -> None:
        if self.is_closed:
            raise LeaseLost("a reload changed the app meanwhile; try again")

    def save(self, **changes: object) -> None:
        self.require_open()
        saved = msgspec.structs.replace(self.saved, **changes)
        if saved != self.saved:
            make_traversable(self._file.parent)
            durable.write_json(self._file, saved)
            self.saved = saved


class Lease:
    def __init__(self, bucket: Bucket, state: LocalState) -> None:
        self.number = 0
        """The lease that this run of the supervisor holds, or 0."""
        self._bucket = bucket
        self._state = state
        self._lock = trio.Lock()

    async def confirm(self) -> bool:
        """Takes or checks the lease, or raises LeaseLost. Returns False if the bucket lost it."""
        async with self._lock:
            if number := self.number:
                found = await self._bucket.sizes(_LEASES, after=_name(number - 1))
                if list(found) == [_name(number)]:
                    return True
            had_one = bool(self._state.saved.tokens)
            return await self._take(force=False) or not had_one

    async def other_holder(self) -> Holder | None:
        """Returns the latest lease, unless it is this host's or there is none."""
        _, holder = await self._latest()
        return None if holder is None or self._is_ours(holder) else holder

    async def seize(self) -> None:
        async with self._lock:
            await self._take(force=True)

    async def release(self) -> None:
        """Frees the lease. If this raises, the next check takes it back if it is still free."""
        async with self._lock:
            await self._take(force=False, released=True)
            self.number = 0
            self._state.save(tokens=[])

    async def _take(self, *, force: bool, released: bool = False) -> bool:
        """Creates the next lease. Returns whether there was one before it."""
        while True:
            number, holder = await self._latest()
            if holder and not force and not self._is_ours(holder):
                self.number = 0
                did = "handed the app off" if holder.released else "took the lease"
                raise LeaseLost(f"{holder.host} {did} at {holder.since}")
            token = secrets.token_hex(16)
            earlier = [holder.token] if holder and self._is_ours(holder) else []
            recent = self._state.saved.tokens[-_RECENT_TOKENS:]
            self._state.save(tokens=list(dict.fromkeys([*earlier, *recent, token])))
            ours = Holder(
                host=socket.gethostname(), since=timestamp(), token=token, released=released
            )
            # Numbers never fall, even if the bucket has lost some: they order the replicas.
            number = max(number, self.number) + 1
            if await self._bucket.create(f"{_LEASES}/{_name(number)}", msgspec.json.encode(ours)):
                self.number = number
                return holder is not None

    async def _latest(self) -> tuple[int, Holder | None]:
        names = (name.removesuffix(".json") for name in await self._bucket.sizes(_LEASES))
        if not (number := max((int(name) for name in names if name.isdecimal()), default=0)):
            return 0, None
        content = await self._bucket.read(f"{_LEASES}/{_name(number)}")
        try:
            return number, msgspec.json.decode(content, type=Holder)
        except (msgspec.DecodeError, ValueError):
            return number, Holder(host="an unknown host", since="an unknown time", token="")

    def _is_ours(self, holder: Holder) -> bool:
        return holder.token in self._state.saved.tokens


def _name(number: int) -> str:
    return f"{number:08}.json"
