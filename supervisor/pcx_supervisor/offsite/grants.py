"""Sends an app's grants database whenever it changes, as one object that replaces the last.

There is only ever the latest, so that no recovery revives a grant that was revoked. The database is
small: it is copied as bytes, with its write-ahead log, and is never opened here.
"""

import contextlib
import time
import zlib
from pathlib import Path
from typing import Literal

import msgspec
import trio

from pcx_supervisor.errors import SupervisorError
from pcx_supervisor.lifecycle.app import App
from pcx_supervisor.offsite.bucket import Bucket, Damaged
from pcx_supervisor.offsite.local_files import database_stamp, open_owned
from pcx_supervisor.processes.unix_user import find_user

_KEY = "grants"
_FILE = "grants.db"
_READS = 10


class _Packed(msgspec.Struct, frozen=True):
    version: Literal[1]
    database: bytes
    log: bytes


class GrantsSender:
    def __init__(self, app: App, bucket: Bucket) -> None:
        self.current_at = time.time()
        """The last time at which the bucket is known to have had every change."""
        self._app = app
        self._bucket = bucket
        self._database = app.config.data_dir / ".pcx" / _FILE
        self._sent: list[int] | None = None
        self._sending = trio.Lock()

    @property
    def exist(self) -> bool:
        return self._database.exists()

    @property
    def has_unsent(self) -> bool:
        return self.exist and self._sent != database_stamp(self._database)

    def forget(self) -> None:
        self._sent = None

    async def send(self) -> None:
        async with self._sending:
            began, stamp = time.time(), database_stamp(self._database)
            await self._bucket.write(_KEY, await trio.to_thread.run_sync(self._pack))
            self._sent, self.current_at = stamp, began

    def _pack(self) -> bytes:
        """Two equal readings in a row show that no commit or checkpoint came in between."""
        earlier = None
        for _ in range(_READS):
            found = _Packed(1, self._read(self._database), self._read(_log_of(self._database)))
            if found == earlier:
                return zlib.compress(msgspec.msgpack.encode(found), 1)
            earlier = found
        raise SupervisorError(f"{self._database} changes too often to be copied")

    def _read(self, path: Path) -> bytes:
        user = find_user(self._app.config.user)
        with contextlib.suppress(FileNotFoundError), open_owned(path, user) as file:
            return file.read()
        return b""


async def fetch_grants(bucket: Bucket, folder: Path) -> bool:
    """Puts the latest grants in a download, over a backup's own. Says whether there were any."""
    try:
        packed = msgspec.msgpack.decode(zlib.decompress(await bucket.read(_KEY)), type=_Packed)
    except (Damaged, zlib.error, msgspec.DecodeError):
        # A backup's own may have been revoked since, so there had better be none.
        (folder / _FILE).unlink(missing_ok=True)
        return False
    (folder / _FILE).write_bytes(packed.database)
    _log_of(folder / _FILE).write_bytes(packed.log)
    return True


def _log_of(database: Path) -> Path:
    return Path(f"{database}-wal")
