"""The errors of the database and the disk, and how to report one to the operator."""

import errno

import apsw

from pcx_worker.errors import ShapedError, StartupError, StorageError
from pcx_worker.log import log

DAMAGE = (apsw.CorruptError, apsw.NotADBError)
# The disk, the user's quota, or the process's limit on the size of a file.
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
RETRY_AFTER_SECONDS = 5


class ReadOnlyError(ShapedError):
    """A write met the closed gate and was not applied."""

    def __init__(self) -> None:
        body = {
            "status": 503,
            "code": "maintenance_read_only",
            "message": "The application is read-only for maintenance.",
        }
        super().__init__(503, body, headers={"retry-after": str(RETRY_AFTER_SECONDS)})


class DrainTimeoutError(Exception):
    """The gate is closed, but writes that began earlier are still running."""


class DurabilityError(Exception):
    """A commit may not have reached the disk, so it must not be acknowledged."""


def is_disk_full(error: BaseException) -> bool:
    if isinstance(error, apsw.IOError):
        # The `-shm` file could not grow.
        return getattr(error, "extendedresult", 0) == apsw.SQLITE_IOERR_SHMSIZE
    return isinstance(error, apsw.FullError) or (
        isinstance(error, OSError) and error.errno in NO_ROOM
    )


def as_full_disk(error: apsw.IOError, connection: apsw.Connection) -> apsw.Error:
    """The error, or FullError if it came of a lack of room. SQLite says "full" only for ENOSPC."""
    if connection.system_errno in NO_ROOM:
        return apsw.FullError("database or disk is full")
    return error


def describe_failure(error: Exception, code: str = "failed") -> dict[str, str]:
    """Describe the error being handled, for the supervisor. `code` is the default code."""
    if isinstance(error, DrainTimeoutError):
        return {"code": "drain_timeout", "message": str(error)}
    if isinstance(error, StartupError):
        code = getattr(error, "code", code)
    # A name that is not valid UTF-8 must not make the report itself fail.
    return {"code": code, "message": _cause(error).encode(errors="replace").decode()}


def _cause(error: Exception) -> str:
    if isinstance(error, StartupError | DurabilityError | StorageError):
        return str(error)
    if is_disk_full(error):
        return "the disk is full"
    if isinstance(error, DAMAGE):
        return f"the database is damaged ({error}); restore a backup"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    log.exception("unexpected error")
    return f"{type(error).__name__}: {error}"
