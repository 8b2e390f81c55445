"""The ways a query or a search fails, and the answer that each becomes."""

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
    pass


class OverLimit(Exception):
    """The account's rows do not fit the configured limits."""


class SchemaMoved(Exception):
    """The schema changed under the request, which starts again."""


class DatabaseBusy(Exception):
    pass


def plain(status: int, message: str) -> ApiError:
    return ShapedError(status, {"message": message})


def coded(status: int, code: str, message: str) -> ApiError:
    headers = _RETRY if status == 503 else None
    return ShapedError(status, {"code": code, "message": message}, headers=headers)


def too_many(what: str) -> ApiError:
    message = f"Too many concurrent {what} for this account"
    return ShapedError(429, {"message": message}, headers=_RETRY)


def search_rejected(cause: str) -> ApiError:
    """The message is fixed, so the cause goes where a field's error would."""
    detail = {"request": FieldError("validation_invalid_search", cause)}
    return BadRequestError("Search request rejected", detail)


def result_too_large() -> ApiError:
    return coded(413, "result_limit", "Result exceeds the response size limit")


def snapshot_resource_limit() -> ApiError:
    return coded(503, "snapshot_resource_limit", "Authorized snapshot exceeds its disk budget")


def index_unavailable(alias: str, cause: object) -> ApiError:
    """The cause is for the operator alone."""
    log.warning("search index unavailable", index=alias, cause=str(cause))
    return plain(503, "Search index unavailable")


class Wording(Struct, frozen=True):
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
                return plain(413, self.over_limit)
            case DatabaseBusy() | SchemaMoved() | apsw.BusyError() | apsw.LockedError():
                return ShapedError(503, {"message": self.busy}, headers=_RETRY)
        log.exception(self.internal)
        return InternalServerError(self.internal)


SHARED_QUERY = Wording(
    "SQL deadline exceeded",
    "Authorized snapshot exceeds configured limits",
    "Database busy; retry the query",
    "Cannot read the database",
)
FILTERED_QUERY = Wording(
    SHARED_QUERY.deadline,
    SHARED_QUERY.over_limit,
    SHARED_QUERY.busy,
    "Cannot build authorized snapshot",
)
SEARCH = Wording(
    "Search deadline exceeded",
    "Authorized search content exceeds configured limits",
    "Database busy; retry the search",
    "Cannot search index",
)
