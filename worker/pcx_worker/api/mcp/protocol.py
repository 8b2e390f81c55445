"""JSON-RPC messages, and what each revision of MCP asks of them.

Up to 2025-11-25 a client begins with `initialize`. From 2026-07-28 every request names its
revision in `_meta` and repeats it, with its method and tool name, in headers. Neither needs a
session here, so any worker can answer any request.
"""

import base64
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from msgspec import DecodeError, Raw, Struct, field, json

from pcx_worker.values.wire import decode_json

STATELESS_REVISION = "2026-07-28"
HANDSHAKE_REVISIONS = ("2025-11-25", "2025-06-18", "2025-03-26")
REVISIONS = (STATELESS_REVISION, *HANDSHAKE_REVISIONS)
BATCH_REVISION = "2025-03-26"
"""The only one in which a request may hold an array of messages."""
MAX_BATCH_MESSAGES = 20

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
RESOURCE_NOT_FOUND = -32002
HEADER_MISMATCH = -32020
UNSUPPORTED_REVISION = -32022

SERVER_INFO_KEY = "io.modelcontextprotocol/serverInfo"
_REVISION_KEY = "io.modelcontextprotocol/protocolVersion"
_CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
_REVISION_HEADER = "mcp-protocol-version"
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_ENCODED_HEADER = re.compile(r"=\?base64\?(.*)\?=")


class RpcError(Exception):
    """A JSON-RPC error, with the HTTP status to answer with."""

    def __init__(self, code: int, message: str, *, status: int = 400, data: object = None) -> None:
        super().__init__(message)
        self.status = status
        self.body = {"code": code, "message": message} | ({} if data is None else {"data": data})

    def reply(self, message: object) -> dict[str, Any]:
        """The reply to a message. MCP allows no null id, so one that cannot be read is left out."""
        known = message.get("id") if isinstance(message, dict) else None
        addressed = {"id": known} if type(known) in (str, int) else {}
        return {"jsonrpc": "2.0", **addressed, "error": self.body}


class Message(Struct, frozen=True):
    """A JSON-RPC request or notification."""

    id: str | int | None
    """None for a notification, which gets no reply."""
    method: str
    params: dict[str, Any]


def parse_body(body: bytes, headers: Mapping[str, str]) -> Any:
    """One message, or a list of them, not yet checked."""
    try:
        given = decode_json(body)
    except ValueError as error:
        raise RpcError(PARSE_ERROR, f"The body is not JSON: {error}") from error
    if isinstance(given, list):
        # That revision has no header, so a request without one is taken to be of it.
        if headers.get(_REVISION_HEADER, BATCH_REVISION) != BATCH_REVISION:
            raise RpcError(INVALID_REQUEST, "In this revision, send one message per request")
        if not 0 < len(given) <= MAX_BATCH_MESSAGES:
            raise RpcError(INVALID_REQUEST, f"A batch holds 1 to {MAX_BATCH_MESSAGES} messages")
    return given


def read_message(message: object) -> Message:
    if not isinstance(message, dict) or message.get("jsonrpc") != "2.0":
        raise RpcError(INVALID_REQUEST, "A message must be a JSON-RPC 2.0 object")
    method, params = message.get("method"), message.get("params")
    if not isinstance(method, str):
        raise RpcError(INVALID_REQUEST, "The method must be a string")
    if "id" in message and type(message["id"]) not in (str, int):
        raise RpcError(INVALID_REQUEST, "The id must be a string or an integer")
    if not isinstance(params, dict | None):
        raise RpcError(INVALID_REQUEST, "The params must be an object")
    return Message(message.get("id"), method, params or {})


def check_revision(message: Message, headers: Mapping[str, str]) -> bool:
    """Raise unless the request is valid in a revision we speak. Return whether it is stateless."""
    meta = message.params.get("_meta")
    meta = meta if isinstance(meta, dict) else {}
    announced = headers.get(_REVISION_HEADER)
    if _REVISION_KEY not in meta and announced != STATELESS_REVISION:
        if announced not in (None, *HANDSHAKE_REVISIONS) and message.method != "initialize":
            raise _unsupported(announced)
        return False
    if missing := [key for key in (_REVISION_KEY, _CAPABILITIES_KEY) if meta.get(key) is None]:
        raise RpcError(INVALID_PARAMS, f"params._meta must hold {' and '.join(missing)}")
    mirrored = {_REVISION_HEADER: meta[_REVISION_KEY], "mcp-method": message.method}
    if key := _NAMED_BY.get(message.method):
        mirrored["mcp-name"] = message.params.get(key)
    for name, value in mirrored.items():
        if _header_text(headers.get(name)) != value:
            raise RpcError(
                HEADER_MISMATCH, f"The {name} header is missing or differs from the body"
            )
    if announced != STATELESS_REVISION:
        raise _unsupported(announced)
    return True


def _header_text(value: str | None) -> str | None:
    if value and (encoded := _ENCODED_HEADER.fullmatch(value)):
        with suppress(ValueError):
            return base64.b64decode(encoded[1], validate=True).decode()
    return value


def _unsupported(requested: str | None) -> RpcError:
    data = {"supported": REVISIONS, "requested": requested}
    return RpcError(UNSUPPORTED_REVISION, "Unsupported protocol version", data=data)


class _Params(Struct):
    name: str = ""


class _Call(Struct):
    params: _Params = field(default_factory=_Params)


def tools_called(body: bytes) -> list[str]:
    """The name in each message's params, read without building the rest."""
    try:
        is_batch = body.lstrip().startswith(b"[")
        messages = json.decode(body, type=list[Raw])[:MAX_BATCH_MESSAGES] if is_batch else [body]
    except (ValueError, DecodeError, RecursionError):
        return []
    names = []
    for message in messages:
        with suppress(ValueError, DecodeError, RecursionError):
            names.append(json.decode(message, type=_Call).params.name)
    return names
