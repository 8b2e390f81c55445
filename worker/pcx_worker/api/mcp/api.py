"""Runs a tool's requests through the router, so that they meet every guard that HTTP does."""

from contextlib import nullcontext
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

import msgspec

from pcx_worker import memory
from pcx_worker.access.caller import Caller
from pcx_worker.api.traces import REQUEST_ID_HEADER
from pcx_worker.history.change import HEADER as CHANGE_HEADER
from pcx_worker.records.query.paging import CAUSE_HEADER
from pcx_worker.routing.dispatch import dispatch
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.messages import Body, FileBody, Request, Response
from pcx_worker.routing.router import Match, Route
from pcx_worker.runtime import Runtime
from pcx_worker.store.errors import ReadOnlyError
from pcx_worker.values.wire import encode_json

Answer = dict[str, Any]

_TRANSPORT_HEADERS = (
    *("content-", "transfer-encoding", "accept-encoding", "origin", "mcp-", "range", "if-"),
)


class ToolError(Exception):
    """A call failed. The model gets `answer`, and can try again."""

    def __init__(self, answer: Answer | str, hint: str = "") -> None:
        self.answer = {"message": answer} if isinstance(answer, str) else answer
        self.hint = hint


class Form(NamedTuple):
    """A request body that is not JSON."""

    content_type: str
    content: bytes


class Api:
    """The app's HTTP API, as the caller of one tool.

    With `locked_out`, a request is only refused, so that the refusal is traced.
    """

    def __init__(self, runtime: Runtime, event: RequestEvent, *, locked_out: bool = False) -> None:
        self._runtime = runtime
        self._event = event
        self._locked_out = locked_out
        self.change = ""
        """The id of the change that the last request made, if it wrote anything."""

    @property
    def caller(self) -> Caller:
        assert self._event.exchange.caller  # The route demands an account.
        return self._event.exchange.caller

    def file_fields(self, table: str) -> dict[str, bool]:
        return file_fields(self._runtime).get(table, {})

    def json(self, method: str, path: str, body: object = None, **query: object) -> Answer:
        return _as_object(self.send(method, path, body, **query))

    def send(self, method: str, path: str, body: object = None, **query: object) -> Response:
        """Makes a request, without the empty values of `query`. Raises ToolError if it fails."""
        app, outer = self._event.app, self._event.request
        if not isinstance(body, Form):
            body = Form("application/json", b"" if body is None else encode_json(body))
        headers = {k: v for k, v in outer.headers.items() if not k.startswith(_TRANSPORT_HEADERS)}
        headers |= {"content-type": body.content_type, "x-context-strict": "1"}
        match = app.router.match(method, path)
        if len(body.content) > match.body_limit:
            problem = (
                f"The arguments are larger than this tool's limit of {match.body_limit} bytes."
            )
            raise ToolError({"message": problem, "status": 413})
        if self._locked_out:
            match = Match(_locked_out(match.route), match.params)
        asked = urlencode({name: value for name, value in query.items() if value})
        request = Request(
            method, path, asked, headers, Body(body.content), outer.remote_ip, outer.scheme
        )
        with memory.counting_rows() if method == "GET" else nullcontext():
            response = dispatch(app, match, request, self.caller)
        for name in (REQUEST_ID_HEADER, CHANGE_HEADER):
            if value := response.headers.get(name):
                self._event.response.headers[name] = value
        if response.status >= 400:
            raise _failure(response)
        self.change = response.headers.get(CHANGE_HEADER, "")
        return response


def file_fields(runtime: Runtime) -> dict[str, dict[str, bool]]:
    """For each exposed table that has file fields: their names, and whether each holds several."""
    assert runtime.reads
    found = {
        table["name"]: {
            column["name"]: column.get("multiple", False)
            for column in table["columns"]
            if column["field"] == "file"
        }
        for table in runtime.reads.exposure.description
    }
    return {name: fields for name, fields in found.items() if fields}


def api_path(*segments: str) -> str:
    return "".join(f"/{quote(segment, safe='')}" for segment in ("api", *segments))


def records_path(collection: str, *record_id: str) -> str:
    return api_path("collections", collection, "records", *record_id)


def _failure(response: Response) -> ToolError:
    answer = _as_object(response) | {"status": response.status}
    if cause := response.headers.get(CAUSE_HEADER):
        answer["cause"] = cause
    if seconds := response.headers.get("retry-after"):
        return ToolError(answer, f"Nothing was changed. Try again in {seconds} s.")
    return ToolError(answer)


@cache
def _locked_out(route: Route) -> Route:
    def refuse(_: RequestEvent) -> None:
        raise ReadOnlyError

    return Route(route.method, route.pattern, refuse, action=route.action)


def _as_object(response: Response) -> Answer:
    """Makes an object, which structured content must be: a hook may answer with anything."""
    body = response.body
    if isinstance(body, FileBody):
        body.file.close()
    if not isinstance(body, bytes) or not body:
        return {"status": response.status}
    try:
        answer = msgspec.json.decode(body)
    except msgspec.DecodeError:
        return {"message": body.decode(errors="replace")}
    return answer if isinstance(answer, dict) else {"results": answer}
