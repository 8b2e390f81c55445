"""The checks of a drill. Each raises Damaged if the bucket's copy is at fault."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import trio

from pcx_supervisor import protocol
from pcx_supervisor.backups.folders import MANIFEST
from pcx_supervisor.errors import SupervisorError
from pcx_supervisor.lifecycle.app import App
from pcx_supervisor.logs.reporter import Reporter
from pcx_supervisor.offsite import litestream, retrieval
from pcx_supervisor.offsite.archive import Archive
from pcx_supervisor.offsite.bucket import Damaged
from pcx_supervisor.offsite.replication import Replicator
from pcx_supervisor.processes.timeouts import database_bytes

_RETRY_SECONDS = 1


@dataclass(frozen=True)
class Drill:
    app: App
    archive: Archive
    reporter: Reporter
    wait_until: Callable[[Callable[[], object]], Awaitable[None]]
    """Waits for a condition that the background work brings about, or raises if that fails."""
    has_grants: bool

    async def check_replica(self, replicator: Replicator) -> str:
        """Restores the current replica, compares it with the database, and returns its name."""
        if not (self.app.saved.proven and database_bytes(self.app.config.data_dir)):
            raise SupervisorError(f"{self.app.name} has no data here to compare with")
        with replicator.requested():
            # An upgrade or a full buffer may end the replica midway.
            while not (found := await self._checksum_live_data(replicator)):
                await trio.sleep(_RETRY_SECONDS)
        name, live = found
        copy = await retrieval.replica_copy(self.archive, name, at=math.inf, txid=live.txid)
        if not copy or copy.segments[-1].last != live.txid:
            raise Damaged((copy and copy.warning) or f"the replica {name} has lost a part")
        restored = await self._restore(copy)
        tables = live.tables.keys() | restored.tables.keys()
        if wrong := sorted(t for t in tables if live.tables.get(t) != restored.tables.get(t)):
            raise Damaged(f"{copy} differs from the database in {', '.join(wrong)}")
        self.reporter.say(f"All {restored.rows} rows equal the database's")
        return name

    async def check_backup(self, newest_sent: str | None) -> bool:
        """Restores the bucket's newest backup. Returns False if it has none."""
        found = await self.archive.backups()
        if newest_sent and newest_sent not in found:
            raise Damaged(f"the backup {newest_sent} is missing from the bucket")
        if not found:
            return False
        name, made = found.popitem()
        try:
            await self._restore(retrieval.Copy(name, made))
        except Damaged:
            if name == newest_sent:  # Without its manifest, it is sent again.
                await self.archive.bucket.delete([f"backups/{name}/{MANIFEST}"])
            raise
        return True

    async def _checksum_live_data(
        self, replicator: Replicator
    ) -> tuple[str, protocol.Checksums] | None:
        """Returns the replica's name, and the database's checksums at a transaction it has sent."""
        await self.wait_until(lambda: replicator.live)
        replica = replicator.live
        assert replica
        try:
            socket = replica.folder / litestream.SOCKET
            printed = await retrieval.run_worker(self.app, "checksums", socket)
        except SupervisorError:
            if replica is replicator.live:
                raise
            return None
        live = protocol.read(protocol.Checksums, printed)
        await self.wait_until(
            lambda: replica.sent >= live.txid or replica is not replicator.replica
        )
        return (str(replica.name), live) if replica.sent >= live.txid else None

    async def _restore(self, copy: retrieval.Copy) -> protocol.Received:
        self.reporter.say(f"Restoring {copy} into a scratch folder")
        async with retrieval.downloaded(self.app, self.archive, copy, sample=True) as download:
            restored = await retrieval.receive(self.app, download, "compare")
        if lost := sorted({*download.lost_files, *restored.missing_files}):
            raise Damaged(f"{copy} lacks {len(lost)} stored files, such as {lost[0]}")
        if self.has_grants and not download.has_grants:
            raise Damaged("the bucket has lost the grants")
        self.reporter.say(f"It passes the integrity check, and has its {restored.files} files")
        return restored
