"""A request as it arrived and a response as it will leave."""

import io
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import IO
from urllib.parse import parse_qsl

from msgspec import Struct


class Body:
    """The whole request body, in memory or in a spool file. It can be read again and again."""

    def __init__(self, content: bytes | IO[bytes] = b"") -> None:
        self._content = content
        self.size = len(content) if isinstance(content, bytes) else content.seek(0, io.SEEK_END)

    def open(self) -> IO[bytes]:
        """The body as a file, rewound to the start. Do not close it."""
        if isinstance(self._content, bytes):
            return io.BytesIO(self._content)
        self._content.seek(0)
        return self._content

    def read(self) -> bytes:
        return self._content if isinstance(self._content, bytes) else self.open().read()

    def close(self) -> None:
        if not isinstance(self._content, bytes):
            self._content.close()


@dataclass
class Request:
    """An HTTP request as it arrived."""

    method: str
    path: str
    """As sent, still percent-encoded."""
    query_string: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    """Names in lower case."""
    body: Body = field(default_factory=Body)
    remote_ip: str = ""
    scheme: str = "http"
    params: dict[str, str] = field(default_factory=dict)
    """The decoded values of the route pattern's wildcards."""
    deliver: "Callable[[Response], None] | None" = None
    """Sends the answer while its handler goes on. Called on the handler's thread."""
    account_id: str = ""
    """Whose token it has, once that is checked. It picks a queue, and grants nothing."""

    @cached_property
    def query(self) -> dict[str, str]:
        """The first value of each query parameter."""
        if not self.query_string:
            return {}
        return dict(reversed(parse_qsl(self.query_string, keep_blank_values=True)))


class FileBody(Struct, frozen=True):
    """Part of an open file. Whoever sends it closes it."""

    file: IO[bytes]
    offset: int
    length: int


SendChunk = Callable[[bytes], Awaitable[None]]


class StreamBody(Struct, frozen=True):
    """Chunks made on the event loop, for as long as the client listens."""

    run: Callable[[SendChunk], Awaitable[None]]
    """Sends the chunks, and waits between them. It is cancelled when the client has gone."""


@dataclass(slots=True)
class Response:
    """An HTTP response that is yet to be sent."""

    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    """Names in lower case."""
    body: bytes | FileBody | StreamBody = b""
    cookies: list[str] = field(default_factory=list)
    """Values of Set-Cookie, the one header that may repeat."""
    written: bool = False
    """Whether a handler has answered."""
    delivered: bool = False
    """Whether the client has it already."""
