"""`$http.send` and FormData."""

import time
from typing import TYPE_CHECKING, Any

from pcx_worker import memory, outbound
from pcx_worker.errors import OperationError
from pcx_worker.files.upload import File
from pcx_worker.js.engine.coercion import converter, to_integer, to_text
from pcx_worker.js.engine.containers import Map
from pcx_worker.js.engine.host import Host
from pcx_worker.js.stdlib.data import read_all, to_string
from pcx_worker.js.stdlib.web import canonical_header, parse_set_cookie
from pcx_worker.values.wire import decode_json

if TYPE_CHECKING:
    import httpx

    from pcx_worker.app import App

DEFAULT_SECONDS = 120
MAX_REDIRECTS = 10
MAX_ANSWER_BYTES = 128 * 1024 * 1024
# A script gets an answer as bytes, as text and as JSON, and each passes the bridge as JSON again.
_COPIES = 8


class FormData(Map):
    def js_unwrap(self) -> object:
        return self

    def append(self, key: str, value: Any) -> None:
        self.target.setdefault(key, []).append(value)

    def set(self, key: str, value: Any) -> None:
        self.target[key] = [value]

    def delete(self, key: str) -> None:
        self.target.pop(key, None)

    def get(self, key: str) -> object:
        return next(iter(self.get_all(key)), None)

    def get_all(self, key: str) -> list[Any]:
        return list(self.target.get(key, ()))

    def has(self, key: str) -> bool:
        return key in self.target

    def keys(self) -> list[str]:
        return list(self.target)

    def values(self) -> list[Any]:
        return [value for _, value in self.entries()]

    def entries(self) -> list[tuple[str, Any]]:
        return [(key, value) for key, values in self.target.items() for value in values]


def _part(value: object) -> tuple[str | None, bytes]:
    if isinstance(value, File):
        return value.original_name, value.open().read()
    return None, to_string(value).encode()


class Http(Host):
    js_label = "$http"

    def __init__(self, app: "App") -> None:
        self.app = app

    def send(self, request: dict[str, Any]) -> dict[str, Any]:
        if self.app.rehearsal:
            raise OperationError("$http.send is off while an upgrade is rehearsed")
        import httpx

        method, url = to_text(request.get("method")).upper() or "GET", to_text(request.get("url"))
        headers = httpx.Headers(converter(dict[str, str])(request.get("headers")), "utf-8")
        seconds = max(to_integer(request.get("timeout")), 0) or DEFAULT_SECONDS
        body = request.get("data") or request.get("body")
        content: dict[str, Any]
        if isinstance(body, FormData):
            headers.pop("content-type", None)
            content = {"files": [(key, _part(value)) for key, value in body.entries()]}
        else:
            content = {"content": read_all(body) or None}
        deadline = time.monotonic() + seconds
        try:
            with (
                memory.temporarily(),
                outbound.client(
                    timeout=seconds,
                    follow_redirects=True,
                    max_redirects=MAX_REDIRECTS,
                ) as client,
                client.stream(method, url, headers=headers, **content) as response,
            ):
                return _result(response, _read(response, deadline))
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            late = isinstance(error, httpx.TimeoutException)
            cause = "context deadline exceeded" if late else outbound.explain(error)
            # The query may hold a key, and this text goes to the log.
            raise OperationError(f'{method.title()} "{url.partition("?")[0]}": {cause}') from None


def _read(response: "httpx.Response", deadline: float) -> bytes:
    body = bytearray()
    for chunk in response.iter_bytes():
        memory.reserve(_COPIES * len(chunk))
        body += chunk
        if len(body) > MAX_ANSWER_BYTES:
            raise ValueError(f"the answer is over {MAX_ANSWER_BYTES} bytes")
        if time.monotonic() > deadline:
            raise ValueError("context deadline exceeded")
    return bytes(body)


def _result(response: "httpx.Response", body: bytes) -> dict[str, Any]:
    try:
        data = decode_json(body)
    except ValueError:
        data = None
    headers = response.headers
    cookies = filter(None, map(parse_set_cookie, headers.get_list("set-cookie")))
    return {
        "statusCode": response.status_code,
        "headers": {canonical_header(name): headers.get_list(name) for name in headers},
        "cookies": {cookie.name: cookie for cookie in cookies},
        "json": data,
        "raw": body.decode(errors="replace"),
        "body": body,
    }
