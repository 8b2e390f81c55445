"""The errors of queries and searches, and the HTTP answer for each."""

import apsw
from msgspec import Struct

from pcx_worker.errors import (
    ApiError,
    BadRequestError,
    FieldError,
    InternalServerError,
    ShapedError,
)
from pcx_worker.log import log

_RETRY = {"retry-after": "1"}


class DeadlinePassed(Exception):
    """The request ran out of time."""


class OverLimit(Exception):
    """The account's rows do not fit the configured limits. The text names the one they pass."""


class NoRoom(Exception):
    """The disk of the temporary folder is full, with no idle snapshot left to evict."""


class SchemaChanged(Exception):
    """The schema changed under the request, which starts again."""


class DatabaseBusy(Exception):
    """The database stayed locked, or its schema kept changing."""


def plain(status: int, message: str) -> ApiError:
    return ShapedError(status, {"message": message})


def coded(status: int, code: str, message: str) -> ApiError:
    headers = _RETRY if status == 503 else None
    return ShapedError(status, {"code": code, "message": message}, headers=headers)


def too_many(what: str) -> ApiError:
    message = f"Too many concurrent {what} for this account"
    return ShapedError(429, {"message": message}, headers=_RETRY)


def search_rejected(cause: str) -> ApiError:
    """A 400 for a bad search. Its message is fixed, so the cause goes in `data`."""
    detail = {"request": FieldError("validation_invalid_search", cause)}
    return BadRequestError("Search request rejected", detail)


def result_too_large(max_bytes: int) -> ApiError:
    message = f"Result exceeds the response size limit of {max_bytes} bytes (maxBytes)"
    return coded(413, "result_limit", message)


def snapshot_resource_limit() -> ApiError:
    return coded(503, "snapshot_resource_limit", "Authorized snapshot exceeds its disk budget")


def index_unavailable(alias: str, cause: object) -> ApiError:
    """Logs the cause for the operator, and returns a 503 that does not reveal it."""
    log.warning("search index unavailable", index=alias, cause=str(cause))
    return plain(503, "Search index unavailable")


class ErrorMessages(Struct, frozen=True):
    """The texts that one kind of read gives for each kind of error."""

    deadline: str
    over_limit: str
    busy: str
    internal: str

    def answer_for(self, error: Exception) -> ApiError:
        match error:
            case ApiError():
                return error
            case DeadlinePassed() | apsw.InterruptError():
                return plain(408, self.deadline)
            case OverLimit():
                return plain(413, f"{self.over_limit}: {error}")
            case NoRoom():
                message = "The server's temporary folder (TMPDIR) has no room for the snapshot"
                return coded(503, "snapshot_resource_limit", message)
            case DatabaseBusy() | SchemaChanged() | apsw.BusyError() | apsw.LockedError():
                return ShapedError(503, {"message": self.busy}, headers=_RETRY)
        log.exception(self.internal)
        return InternalServerError(self.internal)


SHARED_QUERY = ErrorMessages(
    "SQL deadline exceeded",
    "Authorized snapshot exceeds configured limits",
    "Database busy; retry the query",
    "Cannot read the database",
)
FILTERED_QUERY = ErrorMessages(
    SHARED_QUERY.deadline,
    SHARED_QUERY.over_limit,
    SHARED_QUERY.busy,
    "Cannot build authorized snapshot",
)
SEARCH = ErrorMessages(
    "Search deadline exceeded",
    "Authorized search content exceeds configured limits",
    "Database busy; retry the search",
    "Cannot search index",
)
