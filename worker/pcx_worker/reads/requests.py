"""The bodies of query and search requests, and the answer to either."""

from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from pcx_worker.config import suggest
from pcx_worker.reads.sql.messages import CURSOR_PATTERN, Params

MAX_BODY_BYTES = 65_536

_Scalar = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | float | str | bool | None


class BadBody(Exception):
    """The request body is invalid. The text goes to the client."""


class ReadRequest(Struct, rename="camel", forbid_unknown_fields=True, kw_only=True):
    consistency: Literal["", "available", "fresh"] = ""
    at_least: str = ""
    expected_generation: str = ""


class QueryRequest(ReadRequest, kw_only=True):
    sql: str = ""
    params: list[_Scalar] | dict[str, _Scalar] = []
    format: Literal["", "json", "csv"] = ""
    raw: bool = False
    cursor: Annotated[str, Meta(pattern=CURSOR_PATTERN)] | None = None

    def bindings(self) -> Params:
        """The parameters as SQLite takes them: booleans as numbers, names without `:@$`."""
        if isinstance(self.params, list):
            return [_bindable(value) for value in self.params]
        return {name.lstrip(":@$"): _bindable(value) for name, value in self.params.items()}


class SearchRequest(ReadRequest, kw_only=True):
    index: str = ""
    query: str = ""
    match: Literal["", "all", "best"] = ""
    limit: int = 0
    scope: str = ""
    offset: int = 0
    snapshot_generation: str = ""


@dataclass(slots=True)
class Answer:
    body: bytes
    headers: dict[str, str]
    content_type: str = "application/json"
    rows: int = 0
    truncated: bool = False

    def __post_init__(self) -> None:
        self.headers["x-context-truncated"] = "true" if self.truncated else "false"


R = TypeVar("R", bound=ReadRequest)


def read_body(body: bytes, kind: type[R]) -> R:
    """Parses a request body. As in Go, keys match in any case, and null means absent."""
    if len(body) > MAX_BODY_BYTES:
        raise BadBody(f"the body is larger than {MAX_BODY_BYTES} bytes")
    try:
        try:
            return msgspec.json.decode(body, type=kind)
        except msgspec.ValidationError:
            given = msgspec.json.decode(body, type=dict[str, Any])
        known = _keys(kind)
        for key in given:
            if key.lower() not in known:
                guess = suggest(key, known.values())
                hint = f"did you mean {guess}?" if guess else f"use {', '.join(known.values())}"
                raise BadBody(f"unknown key {key[:100]!r}; {hint}")
        present = {known[key.lower()]: value for key, value in given.items() if value is not None}
        return msgspec.json.decode(msgspec.json.encode(present), type=kind)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise BadBody(f"the body is not a valid request object ({error})") from None
    except RecursionError:
        raise BadBody("the body is nested too deeply") from None


@cache
def _keys(kind: type[ReadRequest]) -> dict[str, str]:
    return {field.encode_name.lower(): field.encode_name for field in msgspec.structs.fields(kind)}


def _bindable(value: int | float | str | None) -> int | float | str | None:
    return int(value) if isinstance(value, bool) else value
