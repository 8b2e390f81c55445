"""Runs a tool as a request through the router, so that it meets every guard that HTTP does."""

from collections.abc import Mapping
from contextlib import nullcontext
from functools import cache
from typing import Any

import msgspec

from pcx_worker.api.mcp.tools import ApiRequest, Tool
from pcx_worker.api.traces import REQUEST_ID_HEADER
from pcx_worker.records.query.paging import CAUSE_HEADER
from pcx_worker.routing.dispatch import dispatch
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.messages import Body, FileBody, Request, Response
from pcx_worker.routing.router import Match, Route
from pcx_worker.store.errors import ReadOnlyError
from pcx_worker.values.wire import encode_json

_TRANSPORT_HEADERS = ("content-", "transfer-encoding", "accept-encoding", "origin", "mcp-")
_MORE_HITS = "There are more hits than these."


def call_tool(
    event: RequestEvent, tool: type[Tool], arguments: object, *, locked_out: bool = False
) -> dict[str, Any]:
    """Run one tool call.

    With `locked_out`, the request is only refused, so that the refusal is traced.
    """
    if isinstance(arguments, dict):  # Some models give null for each argument that they leave out.
        arguments = {name: value for name, value in arguments.items() if value is not None}
    try:
        wanted = msgspec.convert({} if arguments is None else arguments, tool).request()
    except msgspec.ValidationError as error:
        return failure({"message": f"Invalid arguments: {error}."}, tool.usage())
    # As for the write routes: no hook of a write starts while the gate is closed.
    reads = tool.action.kind == "read"
    with nullcontext() if reads or locked_out else event.app.db.gate.passing():
        response = _send(event, wanted, locked_out=locked_out)
    if request_id := response.headers.get(REQUEST_ID_HEADER):
        event.response.headers[REQUEST_ID_HEADER] = request_id
    answer = _as_object(response)
    if response.status >= 400:
        if cause := response.headers.get(CAUSE_HEADER):
            answer["cause"] = cause
        hint = retry_hint(response.headers) or tool.hints.get(_failed_status(response, answer))
        return failure({**answer, "status": response.status}, hint)
    result = _result(answer, failed=False)
    if reads and response.headers.get("x-context-truncated") == "true":
        # A flag inside a large object is easily overlooked.
        notice = f"TRUNCATED: {answer.get('notice', _MORE_HITS)}"
        result["content"].append({"type": "text", "text": notice})
    return result


def failure(error: dict[str, Any], hint: str | None) -> dict[str, Any]:
    """A failed call as a tool result.

    A protocol error would not reach the model, which can retry.
    """
    return _result({**error, "hint": hint} if hint else error, failed=True)


def retry_hint(headers: Mapping[str, str]) -> str | None:
    seconds = headers.get("retry-after")
    return seconds and f"Nothing was changed. Try again in {seconds} s."


def _failed_status(response: Response, answer: dict[str, Any]) -> int:
    """The status of the request that failed, since a batch itself always answers 400."""
    try:
        (failed,) = answer["data"]["requests"].values()
        return int(failed["response"]["status"])
    except (KeyError, TypeError, ValueError, AttributeError):
        return response.status


def _result(answer: dict[str, Any], *, failed: bool) -> dict[str, Any]:
    text = encode_json(answer).decode()
    return {
        "content": [{"type": "text", "text": text}],
        "structuredContent": answer,
        "isError": failed,
    }


def _send(event: RequestEvent, wanted: ApiRequest, *, locked_out: bool) -> Response:
    outer = event.request
    headers = {k: v for k, v in outer.headers.items() if not k.startswith(_TRANSPORT_HEADERS)}
    headers["content-type"] = "application/json"
    body = Body(b"" if wanted.body is None else encode_json(wanted.body))
    match = event.app.router.match(wanted.method, wanted.path)
    if body.size > match.body_limit:
        message = f"The arguments are larger than this tool's limit of {match.body_limit} bytes."
        return Response(413, body=encode_json({"message": message}))
    request = Request(
        wanted.method, wanted.path, wanted.query, headers, body, outer.remote_ip, outer.scheme
    )
    if locked_out:
        match = Match(_locked_out(match.route), match.params)
    return dispatch(event.app, match, request)


@cache
def _locked_out(route: Route) -> Route:
    def refuse(_: RequestEvent) -> None:
        raise ReadOnlyError

    return Route(route.method, route.pattern, refuse, action=route.action)


def _as_object(response: Response) -> dict[str, Any]:
    """Make an object, which structured content must be: a hook may answer with anything."""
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
