"""The failure of an operation, in the form that the supervisor expects."""

from pcx_worker.errors import StartupError
from pcx_worker.log import log
from pcx_worker.store.durability import DurabilityError
from pcx_worker.store.faults import DAMAGE, is_disk_full
from pcx_worker.store.gate import DrainTimeoutError


class OpsError(StartupError):
    """`code` is one of the protocol's; the text is for the operator."""

    def __init__(self, message: str, code: str = "failed") -> None:
        super().__init__(message)
        self.code = code


def describe_failure(error: Exception, code: str = "failed") -> dict[str, str]:
    """`code` is for errors that have none of their own. Call it while handling the error."""
    if isinstance(error, DrainTimeoutError):
        return {"code": "drain_timeout", "message": str(error)}
    if isinstance(error, StartupError):
        code = getattr(error, "code", code)
    # A name that is not valid UTF-8 must not make the report itself fail.
    return {"code": code, "message": _cause(error).encode(errors="replace").decode()}


def _cause(error: Exception) -> str:
    if isinstance(error, StartupError | DurabilityError):
        return str(error)
    if is_disk_full(error):
        return "the disk is full"
    if isinstance(error, DAMAGE):
        return f"the database is damaged ({error}); restore a backup"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    log.exception("unexpected error")
    return f"{type(error).__name__}: {error}"
