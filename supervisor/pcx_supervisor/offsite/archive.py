"""What the bucket holds for an app, how it gets there, and when it is removed.

leases/00000007.json
files/SHA256                       each stored file, once, whoever names it
grants                             the grants database, as it is now
backups/ID/                        a backup without its storage/; manifest.json comes last
replicas/LEASE-TIME/               one unbroken run of Litestream, from a whole database on
    ltx/LEVEL-FIRST-LAST-MS.ltx    the transactions FIRST to LAST, as they stood at MS
    files/TXID.json                how the stored files had changed by that transaction
"""

import contextlib
import re
import time
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

import msgspec
import trio

from pcx_supervisor.backups.folders import MANIFEST
from pcx_supervisor.errors import SupervisorError
from pcx_supervisor.offsite.bucket import Bucket, Damaged, for_each
from pcx_supervisor.offsite.local_files import StoredFile, open_owned, sha256_of
from pcx_supervisor.processes.unix_user import UnixUser

T = TypeVar("T")

FILE_LIST = "files.json"
STORAGE = "storage"
_SEGMENT = re.compile(r"(\d)-([0-9a-f]{16})-([0-9a-f]{16})-(\d+)\.ltx")
_REPLICA = re.compile(r"\d{8}-\d{8}T\d{6}\.\d{6}Z")
_REPLICA_TIME = "%Y%m%dT%H%M%S.%fZ"
# A backup that is dated further ahead was made under a wrong clock.
_CLOCK_SKEW = 300


class Segment(NamedTuple):
    """One of Litestream's LTX files. Level 1 merges five minutes of level 0."""

    level: int
    first: int
    last: int
    millis: int
    size: int

    @property
    def key(self) -> str:
        return f"ltx/{self.level}-{self.first:016x}-{self.last:016x}-{self.millis}.ltx"

    @property
    def path(self) -> str:
        """Its place in a replica folder of Litestream's."""
        return f"ltx/{self.level}/{self.first:016x}-{self.last:016x}.ltx"


class FileChanges(msgspec.Struct, frozen=True, kw_only=True):
    version: Literal[1] = 1
    added: dict[str, StoredFile]
    removed: list[str]


class BackupManifest(msgspec.Struct, rename="camel", frozen=True):
    created_at: datetime
    database_sha256: str
    file_list_sha256: str


def chain(segments: list[Segment], *, after: int = 0) -> list[Segment]:
    """Picks the fewest files that continue from transaction `after`, up to the first gap."""
    picked: list[Segment] = []
    waiting = sorted(segments, key=lambda segment: segment.first, reverse=True)
    while True:
        fitting = []
        while waiting and waiting[-1].first <= after + 1:
            fitting.append(waiting.pop())
        best = max(fitting, key=lambda segment: segment.last, default=None)
        if best is None or best.last <= after:
            return picked
        picked.append(best)
        after = best.last


def replica_name(lease: int, *, after: str | None) -> str:
    """Returns a name that sorts after the last one, even if the clock has been set back."""
    began = datetime.now(UTC)
    if after:
        began = max(began, _began(after) + timedelta(microseconds=1))
    return f"{lease:08}-{began:{_REPLICA_TIME}}"


def _began(replica: str) -> datetime:
    return datetime.strptime(replica[9:], _REPLICA_TIME).replace(tzinfo=UTC)


class Archive:
    def __init__(self, bucket: Bucket) -> None:
        self.bucket = bucket
        self._contents: set[str] | None = None
        # Held from a file's upload until a list names it, so that `prune` does not remove it.
        self._naming = trio.Lock()
        self._backing_up = trio.Lock()

    def forget(self) -> None:
        """Makes the next upload look again at which files the bucket has."""
        self._contents = None

    async def read(self, key: str, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(await self.bucket.read(key), type=kind)
        except (msgspec.DecodeError, ValueError) as error:
            raise Damaged(f"{self.bucket.url}/{key} cannot be read: {error}") from None

    async def backups(self) -> dict[str, float]:
        """Returns the time of each whole backup by its id, oldest first."""
        found = {}

        async def read(name: str) -> None:
            with contextlib.suppress(Damaged):
                manifest = await self.read(f"backups/{name}/{MANIFEST}", BackupManifest)
                if (made := manifest.created_at.timestamp()) < time.time() + _CLOCK_SKEW:
                    found[name] = made

        await for_each(await self.bucket.folders("backups"), read)
        return dict(sorted(found.items(), key=lambda item: item[1]))

    async def replicas(self) -> list[str]:
        return [name for name in await self.bucket.folders("replicas") if _REPLICA.fullmatch(name)]

    async def earliest(self) -> datetime | None:
        """Returns when the oldest backup was made or the oldest replica began."""
        backups = [datetime.fromtimestamp(made, UTC) for made in (await self.backups()).values()]
        return min([*backups, *map(_began, await self.replicas())], default=None)

    async def segments(self, replica: str) -> list[Segment]:
        found = await self.bucket.sizes(f"replicas/{replica}/ltx")
        return [
            Segment(int(match[1]), int(match[2], 16), int(match[3], 16), int(match[4]), size)
            for name, size in found.items()
            if (match := _SEGMENT.fullmatch(name))
        ]

    async def has_data(self) -> bool:
        if await self.bucket.folders("backups"):
            return True
        return bool(await self.replicas())

    async def send_backup(self, folder: Path, user: UnixUser | None) -> None:
        def read_list() -> dict[str, StoredFile]:
            with open_owned(folder / FILE_LIST, user) as file:
                try:
                    return msgspec.json.decode(file.read(), type=dict[str, StoredFile])
                except (msgspec.DecodeError, ValueError):
                    raise SupervisorError(f"{folder / FILE_LIST} is damaged") from None

        async with self._backing_up:
            files = await trio.to_thread.run_sync(read_list)
            if gone := await self._send_files(folder / STORAGE, files, user):
                raise SupervisorError(f"the backup {folder.name} lacks its file {min(gone)}")
            for name in [
                *sorted({path.name for path in folder.iterdir()} - {STORAGE, MANIFEST}),
                MANIFEST,
            ]:
                with open_owned(folder / name, user) as file:
                    await self.bucket.write(f"backups/{folder.name}/{name}", file)

    async def send_file_changes(
        self, replica: str, txid: int, storage: Path, changes: FileChanges, user: UnixUser | None
    ) -> None:
        async with self._naming:
            for name in await self._send_files(storage, changes.added, user):
                del changes.added[name]
            key = f"replicas/{replica}/files/{txid:016x}.json"
            await self.bucket.write(key, msgspec.json.encode(changes))

    async def prune(self, cutoff: float, trusted_replica: str | None) -> None:
        """Removes what no moment since `cutoff` needs. `trusted_replica` and later ones stay."""
        async with self._backing_up:
            old = [name for name, made in (await self.backups()).items() if made < cutoff]
            prefixes = [f"backups/{name}" for name in old[:-1]]
            prefixes += await self._unfinished_backups()
            prefixes += await self._old_replicas(cutoff, trusted_replica)
            for prefix in prefixes:
                names = await self.bucket.sizes(prefix)
                # The manifest goes first, so that no part of a backup passes for a whole one.
                await self.bucket.delete([f"{prefix}/{MANIFEST}"] if MANIFEST in names else [])
                await self.bucket.delete([f"{prefix}/{name}" for name in names if name != MANIFEST])
            if prefixes:
                await self._prune_files()

    async def _unfinished_backups(self) -> list[str]:
        keys = await self.bucket.sizes("backups")
        names = {key.partition("/")[0] for key in keys}
        return [f"backups/{name}" for name in names if f"{name}/{MANIFEST}" not in keys]

    async def _old_replicas(self, cutoff: float, trusted: str | None) -> list[str]:
        names = await self.replicas()
        for index, name in reversed(list(enumerate(names))[1:]):
            supersedes = _began(name).timestamp() < cutoff and (trusted is None or name <= trusted)
            if supersedes and any(segment.first == 1 for segment in await self.segments(name)):
                return [f"replicas/{older}" for older in names[:index]]
        return []

    async def _prune_files(self) -> None:
        unused, seen = set(await self.bucket.sizes("files")), set[str]()

        async def read(key: str) -> None:
            with contextlib.suppress(Damaged):
                if key.startswith("backups"):
                    files = await self.read(key, dict[str, StoredFile])
                else:
                    files = (await self.read(key, FileChanges)).added
                unused.difference_update(file.sha256 for file in files.values())
            seen.add(key)

        async def read_new_lists() -> None:
            keys = {f"backups/{name}/{FILE_LIST}" for name in await self.bucket.folders("backups")}
            for replica in await self.replicas():
                prefix = f"replicas/{replica}/files"
                keys.update(f"{prefix}/{name}" for name in await self.bucket.sizes(prefix))
            await for_each(keys - seen, read)

        await read_new_lists()
        async with self._naming:
            await read_new_lists()
            self.forget()
            await self.bucket.delete([f"files/{sha256}" for sha256 in unused])

    async def _send_files(
        self, storage: Path, files: Mapping[str, StoredFile], user: UnixUser | None
    ) -> set[str]:
        """Sends the files that the bucket lacks. Returns the names of those that have gone."""
        if (contents := self._contents) is None:
            contents = self._contents = set(await self.bucket.sizes("files"))
        names: dict[str, list[str]] = {}
        for name, file in files.items():
            if file.sha256 not in contents:
                names.setdefault(file.sha256, []).append(name)

        async def send(sha256: str) -> None:
            for name in names[sha256]:
                with (
                    contextlib.suppress(FileNotFoundError),
                    open_owned(storage / name, user) as file,
                ):
                    if await trio.to_thread.run_sync(sha256_of, file) == sha256:
                        await self.bucket.write(f"files/{sha256}", file)
                        contents.add(sha256)
                        return

        await for_each(names, send)
        return {name for sha256 in names.keys() - contents for name in names[sha256]}
