"""Middleware that allows only some callers to use a route."""

from pcx_worker.errors import ForbiddenError, UnauthorizedError
from pcx_worker.records.collection import SUPERUSERS
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.router import Middleware


def require_auth(*collections: str) -> Middleware:
    """Allow accounts of the named auth collections, or of any if none is named."""

    def check(event: RequestEvent) -> None:
        if event.auth is None:
            raise UnauthorizedError("The request requires valid record authorization token.")
        if collections and event.auth.collection.name not in collections:
            raise ForbiddenError("The authorized record is not allowed to perform this action.")
        event.next()

    return Middleware(check)


def require_superuser() -> Middleware:
    return require_auth(SUPERUSERS)
