"""Turns one response into the bytes of HTTP/1.1."""

import re
import time
from functools import lru_cache
from wsgiref.handlers import format_date_time

from pcx_worker.http.parsing import TOKEN, Head, Headers

# A longer part is written apart from its framing. A copy would stay until the client had read it.
JOINED_BYTES = 64 * 1024
WITHOUT_BODY = (204, 304)
CONTINUE = b"HTTP/1.1 100 \r\n\r\n"

_LINE_BREAK = re.compile(rb"[\0\n\v\f\r]")


class Framer:
    """The framing of one response. Raises ValueError for what would corrupt the connection."""

    __slots__ = ("_has_body", "_head", "_is_chunked", "_missing", "is_last")

    def __init__(self, request: Head | None, status: int, headers: Headers, is_last: bool) -> None:
        """`request` is None if it could not be read."""
        named = {name.lower(): value for name, value in headers}
        if not 200 <= status <= 999:
            raise ValueError(f"{status} is not the status of a response")
        if _LINE_BREAK.search(b"".join([value.strip() for _, value in headers])):
            raise ValueError("a response header's value has a line break")
        if b"" in named or (named and not TOKEN.fullmatch(b"".join(named))):
            raise ValueError(f"a response header has an invalid name: {list(named)}")
        self.is_last = is_last or b"close" in named.get(b"connection", b"").lower()
        """Whether the connection ends with this response."""
        if self.is_last:
            headers = [pair for pair in headers if pair[0].lower() != b"connection"]
            headers.append((b"connection", b"close"))
        lines = [b"%b: %b\r\n" % (name, value.strip()) for name, value in headers]
        length = named.get(b"content-length")
        self._has_body = status not in WITHOUT_BODY and not (request and request.method == "HEAD")
        self._missing = int(length) if length and self._has_body else None
        # The body for an HTTP/1.0 client ends with its connection, which is never kept alive.
        takes_chunks = request is not None and request.version == "1.1"
        self._is_chunked = self._has_body and not length and takes_chunks
        if self._is_chunked:
            lines.append(b"transfer-encoding: chunked\r\n")
        date = _date(int(time.time()))
        self._head = b"HTTP/1.1 %d \r\n%bdate: %b\r\n\r\n" % (status, b"".join(lines), date)

    def frame(self, part: bytes, is_end: bool) -> list[bytes]:
        """What to write for a part of the body. The head goes out with the first."""
        before, after, self._head = self._head, b"", b""
        if not self._has_body:
            part = b""
        elif self._missing is not None:
            self._missing -= len(part)
            if self._missing < 0 or (is_end and self._missing):
                raise ValueError("the response's body is not as long as its Content-Length")
        elif self._is_chunked:
            if part:
                before, after = b"%b%x\r\n" % (before, len(part)), b"\r\n"
            after += b"0\r\n\r\n" if is_end else b""
        return [before, part, after] if len(part) > JOINED_BYTES else [before + part + after]


@lru_cache(maxsize=1)
def _date(second: int) -> bytes:
    return format_date_time(second).encode()
