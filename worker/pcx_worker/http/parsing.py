"""Splits the bytes of one connection into requests.

llhttp checks the headers and decodes chunks. It never sees a request's method and target, since it
refuses some that clients send: an app's own method, or `?q=café` as curl sends it.
"""

import re
from contextlib import suppress
from urllib.parse import quote_from_bytes

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from msgspec import Struct

from pcx_worker.errors import ApiError

MAX_HEAD_BYTES = 64 * 1024
# Parsed, a header of five bytes takes a hundred times that.
MAX_HEADERS = 100
# A head is kept several times over for as long as its request lasts, so few may be long at once.
LONG_HEAD_BYTES = 8 * 1024
MAX_LONG_HEADS = 128

TOKEN = re.compile(rb"[-!#$%&'*+.^_`|~0-9A-Za-z]++")
_REQUEST_LINE = re.compile(rb"(%b) ([!-~\x80-\xff]++) HTTP/(1\.[01])\r?\n" % TOKEN.pattern)
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_ASCII = bytes(range(128))
_ANY_REQUEST_LINE = b"POST / HTTP/1.1\r\n"
_MAX_LENGTH_DIGITS = 20

Headers = list[tuple[bytes, bytes]]


class Head(Struct, frozen=True):
    method: str
    target: bytes
    version: str
    headers: Headers
    """With names in lower case."""
    expects_continue: bool


class RequestParser:
    """Call `read_head` until it gives one, and then `read_body` while `is_amid_body`.

    Both raise ApiError for bytes that are no request, or are past a limit.
    """

    def __init__(self, long_heads: set["RequestParser"], leeway: int = 1) -> None:
        """`long_heads` is shared: it holds the parsers whose present request has a long head.

        `leeway` multiplies the limits on heads.
        """
        self.unparsed = bytearray()
        self.is_amid_body = False
        self.is_last = False
        """Whether no request can follow the present one."""
        self._long_heads = long_heads
        self._leeway = leeway
        self._searched = 0
        self._missing = 0
        self._chunks: _Chunks | None = None

    def read_head(self) -> Head | None:
        unparsed = self.unparsed
        if unparsed.startswith((b"\r", b"\n")):
            # Some clients end a body with a line break that its length leaves out.
            unparsed[:] = unparsed.lstrip(b"\r\n")
        if not unparsed:
            return None
        if not TOKEN.match(unparsed, 0, 1):
            raise ApiError(400, "This port speaks plain HTTP, and that was no HTTP request")
        found = _END_OF_HEAD.search(unparsed, max(self._searched - 2, 0))
        size = found.end() if found else len(unparsed)
        if size > LONG_HEAD_BYTES:
            self._admit_long_head(size)
        self._searched = 0 if found else size
        if not found:
            return None
        text = bytes(unparsed[:size])
        del unparsed[:size]
        return self._parse(text)

    def read_body(self) -> bytes:
        """Take what has come of the body."""
        unparsed = self.unparsed
        if chunks := self._chunks:
            part = chunks.decode(unparsed)
            unparsed.clear()
            self.is_amid_body = not chunks.decoded.is_complete
            self.is_last |= chunks.decoded.is_overrun
            return part
        part = bytes(unparsed[: self._missing])
        del unparsed[: self._missing]
        self._missing -= len(part)
        self.is_amid_body = self._missing > 0
        return part

    def release(self) -> None:
        """Call this when the present request has ended."""
        self._long_heads.discard(self)
        self._chunks = None

    def _admit_long_head(self, size: int) -> None:
        if size > MAX_HEAD_BYTES * self._leeway:
            raise ApiError(431, f"The request's URL and headers are over {MAX_HEAD_BYTES} bytes")
        if self not in self._long_heads and len(self._long_heads) >= MAX_LONG_HEADS * self._leeway:
            raise ApiError(503, "Too many requests with long headers are running; try again")
        self._long_heads.add(self)

    def _parse(self, text: bytes) -> Head:
        if not (line := _REQUEST_LINE.match(text)):
            raise ApiError(400, "A request begins with a line such as GET /api/health HTTP/1.1")
        if text.count(b"\n") > MAX_HEADERS * self._leeway + 2:
            raise ApiError(431, f"The request has over {MAX_HEADERS} headers")
        method, target, version = line.groups()
        headers = _parse_headers(text[line.end() :])
        named, is_old = dict(headers), version == b"1.0"
        has_two_hosts = False
        if len(named) < len(headers):
            has_two_hosts = [name for name, _ in headers].count(b"host") > 1
            for listing in named.keys() & {b"connection", b"transfer-encoding"}:
                named[listing] = b", ".join(value for name, value in headers if name == listing)
        if has_two_hosts or not (is_old or b"host" in named):
            raise ApiError(400, "The request needs one Host header")
        self._expect_body(named)
        self.is_last = is_old or b"close" in named.get(b"connection", b"").lower()
        return Head(
            _in_capitals(method.decode()),
            target if target.isascii() else quote_from_bytes(target, _ASCII).encode(),
            version.decode(),
            headers,
            not is_old and named.get(b"expect", b"").lower() == b"100-continue",
        )

    def _expect_body(self, headers: dict[bytes, bytes]) -> None:
        if (encoding := headers.get(b"transfer-encoding")) is not None:
            if encoding.lower() != b"chunked":
                raise ApiError(501, "The only Transfer-Encoding is chunked")
            self._chunks = _Chunks()
        elif len(length := headers.get(b"content-length", b"0")) > _MAX_LENGTH_DIGITS:
            raise ApiError(400, "Content-Length has too many digits")
        else:
            self._missing = int(length)
        self.is_amid_body = True


class _HeaderList(Headers):
    def on_header(self, name: bytes, value: bytes) -> None:
        self.append((name.lower(), value.rstrip()))


def _parse_headers(text: bytes) -> Headers:
    """llhttp also refuses two lengths, of which a proxy in front may have believed the other."""
    parser = HttpRequestParser(headers := _HeaderList())
    parser.set_dangerous_leniencies(lenient_optional_cr_before_lf=True)  # As Go's server is.
    try:
        # A request to upgrade is answered like any other.
        with suppress(HttpParserUpgrade):
            parser.feed_data(_ANY_REQUEST_LINE + text)
    except HttpParserError as error:
        raise ApiError(400, f"Bad request headers: {error}") from None
    return headers


def _in_capitals(method: str) -> str:
    """A browser sends `patch` as it was written. But a proxy expects a body in answer to `head`."""
    capitals = method.upper()
    return method if capitals == "HEAD" else capitals


class _Decoded:
    """What llhttp has made of a chunked body. It drops extensions and trailers as they pass."""

    def __init__(self) -> None:
        self.parts: list[bytes] = []
        self.is_complete = False
        self.is_overrun = False
        """Whether a further request came with its end. llhttp does not say where that begins."""

    def on_message_begin(self) -> None:
        self.is_overrun = self.is_complete
        if self.is_overrun:
            raise EOFError  # Any error stops llhttp.

    def on_body(self, part: bytes) -> None:
        self.parts.append(part)

    def on_message_complete(self) -> None:
        self.is_complete = True


class _Chunks:
    """A chunked body. Were it its parser's callbacks too, a cycle would keep its bytes alive."""

    def __init__(self) -> None:
        self.decoded = _Decoded()
        self._parser = HttpRequestParser(self.decoded)
        self._parser.set_dangerous_leniencies(lenient_spaces_after_chunk_size=True)  # As Go's is.
        self._parser.feed_data(_ANY_REQUEST_LINE + b"transfer-encoding: chunked\r\n\r\n")

    def decode(self, data: bytearray) -> bytes:
        try:
            self._parser.feed_data(data)
        except HttpParserError as error:
            if not self.decoded.is_overrun:
                raise ApiError(400, f"Bad chunks in the request's body: {error}") from None
        parts, self.decoded.parts = self.decoded.parts, []
        return b"".join(parts)
