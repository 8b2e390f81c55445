"""Reading a request body as JSON, a URL-encoded form or a multipart form."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl

from pcx_worker.errors import ApiError, BadRequestError
from pcx_worker.records.files.upload import File
from pcx_worker.records.wire import decode_json
from pcx_worker.routing.messages import Request

MAX_FORM_PARTS = 2000
MAX_FORM_TEXT = 32 * 1024 * 1024
JSON_PART = "@jsonPayload"

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]{0,14}[1-9])?")


@dataclass(slots=True)
class Payload:
    values: dict[str, Any] = field(default_factory=dict)
    files: dict[str, list[File]] = field(default_factory=dict)

    def close(self) -> None:
        for files in self.files.values():
            for file in files:
                file.close()


def read_payload(request: Request) -> Payload:
    if not request.body.size:
        return Payload()
    content_type = request.headers.get("content-type", "")
    try:
        if content_type.startswith("application/json"):
            return Payload(_object(request.body.read()))
        if content_type.startswith("multipart/form-data"):
            return _read_multipart(request, content_type)
        if content_type.startswith("application/x-www-form-urlencoded"):
            text = request.body.read().decode()
            pairs = parse_qsl(text, keep_blank_values=True, max_num_fields=MAX_FORM_PARTS)
            return Payload(_form_values(pairs))
    except ValueError as error:
        raise BadRequestError(f"The request body cannot be read: {error}") from error
    raise BadRequestError(
        "The request body cannot be read: send it as application/json or multipart/form-data"
    )


def _object(text: bytes | str) -> dict[str, Any]:
    value = decode_json(text)
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise ValueError("expected a JSON object")
    return value


def _read_multipart(request: Request, content_type: str) -> Payload:
    from werkzeug.exceptions import RequestEntityTooLarge
    from werkzeug.formparser import MultiPartParser
    from werkzeug.http import parse_options_header

    boundary = parse_options_header(content_type)[1].get("boundary")
    if not boundary:
        raise ValueError("the multipart boundary is missing")
    parser = MultiPartParser(max_form_memory_size=MAX_FORM_TEXT, max_form_parts=MAX_FORM_PARTS)
    try:
        form, parts = parser.parse(request.body.open(), boundary.encode(), request.body.size)
    except RequestEntityTooLarge as error:
        raise ApiError(413, "Request entity too large") from error
    payload = Payload(_form_values(form.items(multi=True)))
    for name, part in parts.items(multi=True):
        if part.filename:
            payload.files.setdefault(name, []).append(File(part.stream, part.filename))
    return payload


def _form_values(pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """Forms have no types, so text that spells a number or a boolean exactly is read as one."""
    grouped: dict[str, list[Any]] = {}
    typed: dict[str, Any] = {}
    for name, text in pairs:
        if name == JSON_PART:
            typed |= _object(text) if text else {}
        elif text in ("true", "false") or (text != "-0" and _NUMBER.fullmatch(text)):
            value = decode_json(text)
            grouped.setdefault(name, []).append(value if str(value).lower() == text else text)
        else:
            grouped.setdefault(name, []).append(text)
    return {name: items[0] if len(items) == 1 else items for name, items in grouped.items()} | typed
