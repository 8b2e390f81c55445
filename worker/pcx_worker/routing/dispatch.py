"""Running one request, from its middleware to its final response, on the calling thread."""

from functools import partial

import apsw

from pcx_worker.access.caller import Caller
from pcx_worker.access.scopes import ScopeError
from pcx_worker.app import App
from pcx_worker.errors import (
    ApiError,
    BadRequestError,
    InternalServerError,
    MissingError,
    NotFoundError,
    OperationError,
    StorageError,
)
from pcx_worker.events import run_chain
from pcx_worker.history.change import HEADER, Change
from pcx_worker.log import log
from pcx_worker.routing.event import Exchange, RequestEvent
from pcx_worker.routing.messages import FileBody, Request, Response
from pcx_worker.routing.router import Match
from pcx_worker.store.errors import DAMAGE, DurabilityError, is_disk_full
from pcx_worker.values.wire import encode_json


def dispatch(app: "App", match: Match, request: Request, caller: Caller | None = None) -> Response:
    """Run a request and return its response. `caller` is for one that another request makes.

    Every `Exception` becomes an answer. Any other `BaseException` is the caller's to handle.
    """
    request.params = match.params
    exchange = Exchange(
        app, request, match.route.pattern, caller=caller, action=match.action(request)
    )
    try:
        app.db.poll()
        with Change(
            lambda: exchange.caller, partial(exchange.response.headers.__setitem__, HEADER)
        ):
            run_chain(RequestEvent(exchange), app.router.chain(match.route))
    except Exception as error:
        _fail(exchange, error)
    finally:
        for callback in exchange.on_complete:
            callback()
        if exchange.payload:
            exchange.payload.close()
    return exchange.response


def as_api_error(error: Exception) -> ApiError:
    if isinstance(error, ApiError):
        return error
    if isinstance(error, MissingError):
        return NotFoundError()
    if isinstance(error, OperationError):
        return BadRequestError(data=error)
    if is_disk_full(error):
        return ApiError(507, "The server's disk is full; the write was not applied")
    if isinstance(error, StorageError):
        return ApiError(503, "The file storage failed; try again", headers={"retry-after": "5"})
    if isinstance(error, DAMAGE):
        return InternalServerError("The database is damaged; its operator must restore a backup")
    if isinstance(error, apsw.BusyError):
        return ApiError(503, "The database is busy; try again", headers={"retry-after": "1"})
    return InternalServerError()


def _fail(exchange: Exchange, error: Exception) -> None:
    answer = as_api_error(error)
    response = exchange.response
    where = {"method": exchange.request.method, "route": exchange.pattern}
    if exchange.caller and exchange.caller.grant:
        where["grant"] = exchange.caller.grant
    cause = error.__cause__ if error is answer else error
    if answer.status >= 500 and error is not answer:
        log.exception("request failed", **where)
    elif response.written:
        log.warning("error after the answer", error=str(error), **where)
    elif isinstance(error, ScopeError):
        log.warning("request out of scope", error=str(error), **where)
    elif isinstance(cause, OperationError) and not answer.data and answer.status != 404:
        log.warning("request refused", status=answer.status, error=str(cause), **where)
    # The work behind an answer is committed, so a later error must not invite a retry.
    if response.written and not isinstance(error, DurabilityError):
        return
    if isinstance(response.body, FileBody):
        response.body.file.close()
    response.status = answer.status
    response.body = encode_json(answer.export())
    response.headers["content-type"] = "application/json"
    response.headers.update({name.lower(): value for name, value in answer.headers.items()})
    response.written = True
