"""The errors of the HTTP server, and the answers that it gives in place of a route's."""

from enum import Enum, auto
from functools import cache

from pcx_worker.errors import ApiError
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.messages import Response
from pcx_worker.routing.router import Route
from pcx_worker.store.errors import ReadOnlyError
from pcx_worker.values.wire import encode_json


class Refusal(Enum):
    TOO_LARGE = auto()
    TOO_SLOW = auto()
    DISK_FULL = auto()
    READ_ONLY = auto()
    OVERLOADED = auto()
    SUCCESSOR_UNREACHABLE = auto()
    SUCCESSOR_LOST = auto()

    def error(self) -> ApiError:
        if self is Refusal.READ_ONLY:
            return ReadOnlyError()
        status, message = _ANSWERS[self]
        return ApiError(status, message, headers={"retry-after": "1"} if status == 503 else None)

    def response(self) -> Response:
        """Build the answer without any middleware, for when there is no thread to run it on."""
        error = self.error()
        headers = {"content-type": "application/json", **error.headers}
        return Response(error.status, headers, encode_json(error.export()))


_ANSWERS = {
    Refusal.TOO_LARGE: (413, "Request entity too large"),
    Refusal.TOO_SLOW: (408, "The request body arrived too slowly"),
    Refusal.DISK_FULL: (507, "The server's disk is full; the write was not applied"),
    Refusal.OVERLOADED: (503, "The server is overloaded and did not run the request; try again"),
    Refusal.SUCCESSOR_UNREACHABLE: (503, "The server is restarting and did not run the request"),
    Refusal.SUCCESSOR_LOST: (502, "The server stopped while it was running the request"),
}


class Overloaded(Exception):
    """A thread pool refused work before it began."""


class ClientGone(Exception):
    """The client disconnected, so nobody is left to answer."""


class Refused(Exception):
    """The request gets the refusal's answer, and its route does not run."""

    def __init__(self, refusal: Refusal) -> None:
        self.refusal = refusal


@cache
def refusing(route: Route, refusal: Refusal, body_limit: int) -> Route:
    """Make a route that refuses in place of `route`, so that middleware sees the refusal."""

    def refuse(event: RequestEvent) -> None:
        if refusal is Refusal.TOO_LARGE:
            raise _too_large(route, body_limit)
        raise refusal.error()

    return Route(route.method, route.pattern, refuse, action=route.action)


def _too_large(route: Route, limit: int) -> ApiError:
    if route.custom:
        setting = "the route's body limit"
    elif route.pattern == "/api/batch":
        setting = "batch.maxBodySize"
    else:
        setting = "it grows with the fields' maxSize" if callable(route.body_limit) else "fixed"
    return ApiError(413, f"Request entity too large: more than {limit} bytes ({setting})")
