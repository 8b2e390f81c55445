"""The messages that a worker sends, as typed structs. docs/protocol.md describes each.

A worker may be older or newer than the supervisor. So unknown keys are ignored, and a key that is
added to the protocol needs a default here.
"""

from typing import Any, TypeVar

import msgspec

from pcx_supervisor.errors import WorkerError

T = TypeVar("T")

VERSIONS = (1,)
# The one-shot command that finishes, undoes or drops the backup that an upgrade began.
END_BACKUP = "settle"
# The one version whose restores do not keep revocations by themselves.
WITHOUT_REVOCATIONS = "0.1.0"


def read(kind: type[T], message: object) -> T:
    """Converts a decoded message to its struct, or raises WorkerError with the key at fault."""
    try:
        return msgspec.convert(message, kind)
    except msgspec.ValidationError as error:
        raise WorkerError(f"the worker's answer makes no sense: {error}") from None


class _Message(msgspec.Struct, rename="camel"):
    pass


class Failure(_Message):
    message: str
    code: str = "failed"


class Reply(_Message):
    """The answer to a request. A one-shot command reports an error in the same shape."""

    result: dict[str, Any] | None = None
    error: Failure | None = None


class Maintenance(_Message):
    """The app's `maintenance` settings, and whether the operator has locked it."""

    adopted: bool = False
    wait_ms: int = 0
    locked: bool = False


class StartEvent(Maintenance, kw_only=True):
    """A worker's first message: `ready`, `standby` or `failed`."""

    event: str
    version: str | None = None
    release: str | None = None


class Activity(_Message):
    """A request, job or transaction that is running code."""

    name: str
    seconds: float


class Probe(_Message):
    """The result of `probe`. A figure that the worker did not report is None."""

    writer: Activity | None = None
    oldest: Activity | None = None
    locked: bool | None = None
    idle_ms: float = 0
    requests: dict[str, int] = {}
    shed: int | None = None
    in_flight: int | None = None
    waiting_writes: int | None = None
    connections: int | None = None
    streams: int | None = None
    database_bytes: int | None = None
    wal_bytes: int | None = None


class StopResult(_Message):
    stopping: bool


class CopyResult(_Message):
    """The result of `snapshot`: the database copy that the old worker can serve reads from."""

    copy: str | None


class BootResult(Maintenance, kw_only=True):
    relay: Any  # Only passed on, to the old worker.


class HandOverResult(_Message):
    cron_minute: Any = None  # Only passed on, to the new worker.


class Description(_Message):
    """What `describe` prints: the schema and what SQL exposes, each as details by name."""

    schema: dict[str, str] = {}
    exposure: dict[str, str] = {}


class Rehearsal(Description, kw_only=True):
    """What `rehearse` prints. The keys after `losses` come only with `--from`."""

    migrations: list[str]
    pause_seconds: float
    missing_files: str | None = None
    losses: list[str] = []
    revocations: list[str] = []
    unknown_migrations: list[str] = []
    changes: dict[str, dict[str, int]] = {}
    problem: str | None = None


class AccessChange(_Message):
    email: str
    table: str
    gained: int
    lost: int


class AccessComparison(_Message):
    """What `access --since` prints. It may have had time for only some of the accounts."""

    accounts: int
    compared: int
    changes: list[AccessChange]


class Backup(_Message):
    id: str
    path: str
    database_bytes: int
    files: int
    file_bytes: int


class BackupResult(_Message):
    """What `backup` prints."""

    backup: Backup
    pruned: list[str] = []


class EndBackupResult(_Message):
    """What END_BACKUP prints: the finished backup, or the folder that keeps damaged data."""

    backup: Backup | None = None
    damaged: str | None = None


class Checksums(_Message):
    """What `checksums` prints: those of each table, at one of Litestream's transactions."""

    txid: int
    tables: dict[str, str]


class Received(_Message):
    """What `receive` prints. The last two keys come only with `compare`."""

    files: int
    missing_files: list[str]
    migrations: list[str]
    tables: dict[str, str] = {}
    rows: int = 0


class CheckResult(_Message):
    """What `check` prints."""

    errors: list[str]
    warnings: list[str] = []


class Erased(msgspec.Struct, rename="camel"):
    """What `erase` found of a record."""

    row: bool
    history_entries: int
    audit_entries: int
    files: int
    backups: list[str]
