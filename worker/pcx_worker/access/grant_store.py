"""Keeps grants, the hashes of their tokens, and OAuth clients, in `.pcx/grants.db`.

This is a database of its own, outside the write gate. So an assistant can connect and refresh under
the maintenance lock, the two workers of an upgrade see the same grants, and a restore or a rollback
of `data.db` revives nothing that was revoked. The file is made by the first write.
"""

import hashlib
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import apsw
from msgspec import Struct, structs

from pcx_worker.errors import StartupError
from pcx_worker.store import paths
from pcx_worker.store.database import BUSY_SECONDS
from pcx_worker.store.errors import as_full_disk

FORMAT = 1
_SCHEMA = f"""
CREATE TABLE grants (
    id TEXT PRIMARY KEY, collection TEXT NOT NULL, account TEXT NOT NULL, key_hash TEXT NOT NULL,
    label TEXT NOT NULL, scope TEXT NOT NULL, created REAL NOT NULL, expires REAL NOT NULL,
    last_used REAL NOT NULL, revoked INTEGER NOT NULL, client TEXT NOT NULL,
    redirect_uri TEXT NOT NULL, challenge TEXT NOT NULL, code_hash TEXT UNIQUE,
    family_hash TEXT UNIQUE, received INTEGER NOT NULL
);
CREATE INDEX grants_of_account ON grants (collection, account);
CREATE TABLE tokens (
    hash TEXT PRIMARY KEY, grant_id TEXT NOT NULL REFERENCES grants ON DELETE CASCADE,
    kind TEXT NOT NULL, generation INTEGER NOT NULL, expires REAL NOT NULL
);
CREATE INDEX tokens_of_grant ON tokens (grant_id);
CREATE TABLE clients (id TEXT PRIMARY KEY, metadata TEXT NOT NULL);
PRAGMA user_version = {FORMAT};
"""
# Made on opening. A worker that does not know these tables can still share the file.
_CODES_SCHEMA = """
CREATE TABLE IF NOT EXISTS codes (
    id TEXT PRIMARY KEY, key_hash TEXT NOT NULL, row TEXT NOT NULL,
    reached_account INTEGER NOT NULL, expires REAL NOT NULL
);
CREATE TABLE IF NOT EXISTS spent_codes (id TEXT PRIMARY KEY, expires REAL NOT NULL);
CREATE INDEX IF NOT EXISTS spent_codes_by_expiry ON spent_codes (expires);
"""


class Grant(Struct, frozen=True):
    """One account's permission for one assistant. Times are seconds since 1970."""

    id: str
    collection: str
    account: str
    key_hash: str
    """Of the account's signing key. What voids the account's tokens changes it."""
    label: str
    scope: str
    """The scopes, with spaces between them."""
    created: float
    expires: float
    last_used: float = 0.0
    revoked: int = 0
    # The rest is for a grant that an OAuth consent made.
    client: str = ""
    redirect_uri: str = ""
    challenge: str = ""
    code_hash: str | None = None
    family_hash: str | None = None
    """Of the part that all its refresh tokens share. None until the code is redeemed."""
    received: int = 0
    """The newest generation of tokens that the client has used, and so is known to have."""

    @property
    def is_live(self) -> bool:
        return not self.revoked and self.expires > time.time()

    @property
    def awaits_code(self) -> bool:
        return bool(self.code_hash) and not self.family_hash


def digest(secret: str) -> str:
    """Hash a token. Tokens are long and random, so the hash needs no salt and no stretching."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


class GrantStore:
    """The database. Any thread may use it, and other processes may have it open too."""

    def __init__(self, data_dir: Path) -> None:
        self._path = data_dir / paths.PRIVATE / paths.GRANTS
        self._reader: apsw.Connection | None = None
        self._writer: apsw.Connection | None = None
        self._reading = threading.Lock()
        self._writing = threading.RLock()
        self._writing_thread = 0

    def rows(self, statement: str, *params: Any) -> list[tuple[Any, ...]]:
        """Run a query. Inside `transaction` it sees what that has written."""
        if self._writer and self._writing_thread == threading.get_ident():
            return self._writer.execute(statement, params).fetchall()
        with self._reading:
            if self._reader is None and not self._path.exists():
                return []
            self._reader = self._reader or self._open()
            return self._reader.execute(statement, params).fetchall()

    def grants(self, condition: str, *params: Any) -> list[Grant]:
        found = self.rows(f"SELECT * FROM grants WHERE {condition} ORDER BY created", *params)
        return [Grant(*row) for row in found]

    def write(self, statement: str, *params: Any) -> None:
        with self.transaction() as connection:
            connection.execute(statement, params)

    def insert(self, table: str, values: Sequence[Any]) -> None:
        self.write(f"INSERT INTO {table} VALUES ({', '.join('?' * len(values))})", *values)

    def add(self, grant: Grant) -> None:
        self.insert("grants", structs.astuple(grant))

    @contextmanager
    def transaction(self) -> Iterator[apsw.Connection]:
        """Make the block's reads and writes one durable step. A nested call joins the outer."""
        with self._writing:
            connection = self._writer = self._writer or self._open()
            outer, self._writing_thread = self._writing_thread, threading.get_ident()
            try:
                with connection:
                    yield connection
            except apsw.IOError as error:
                raise as_full_disk(error, connection) from None
            finally:
                self._writing_thread = outer

    def close(self) -> None:
        with self._writing, self._reading:
            for connection in filter(None, (self._reader, self._writer)):
                connection.close(force=True)
            self._reader = self._writer = None

    def _open(self) -> apsw.Connection:
        self._path.parent.mkdir(mode=0o700, exist_ok=True)
        connection = apsw.Connection(str(self._path))
        connection.set_busy_timeout(int(BUSY_SECONDS * 1000))
        connection.transaction_mode = "IMMEDIATE"
        try:
            self._prepare(connection)
        except apsw.IOError as error:
            raise as_full_disk(error, connection) from None
        return connection

    def _prepare(self, connection: apsw.Connection) -> None:
        connection.execute(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON"
        ).fetchall()
        if not connection.pragma("user_version"):
            with connection:
                if not connection.pragma("user_version"):
                    connection.execute(_SCHEMA)
        if (version := connection.pragma("user_version")) != FORMAT:
            raise StartupError(f"{self._path} has format {version}; this server reads {FORMAT}")
        connection.execute(_CODES_SCHEMA)
