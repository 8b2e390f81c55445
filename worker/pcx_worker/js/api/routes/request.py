"""A request, its response and its `requestInfo()`, in the shapes of Go's net/http."""

import base64
from typing import Any

from pcx_worker.errors import OperationError
from pcx_worker.js.api.record import shown, storable, with_uploads
from pcx_worker.js.engine.containers import Map
from pcx_worker.js.engine.host import Host, View, names, stringified, view_of
from pcx_worker.js.stdlib.data import Reader
from pcx_worker.js.stdlib.web import Cookie, Headers, Url, parse_cookies
from pcx_worker.records.fields import AutodateField, DateField, FileField, GeoPointField, JSONField
from pcx_worker.records.record import Record
from pcx_worker.records.request_info import RequestInfo
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.hooks import RecordRequestEvent
from pcx_worker.values.convert import to_text


class RecordBody(Map):
    """The body of a record write, whose known keys have their field's Go type."""

    def __init__(self, body: dict[str, Any], write: RecordRequestEvent) -> None:
        super().__init__(body)
        self.fields = write.collection.shape.fields
        self.write = write

    def js_get(self, key: str) -> object:
        field = self.fields.get(key)
        if isinstance(field, FileField) and key in self.target:
            sent = {
                file.name: file for files in self.write.payload.files.values() for file in files
            }
            return with_uploads(self.target[key], sent)
        typed = AutodateField | DateField | GeoPointField | JSONField
        if key not in self.target or not isinstance(field, typed):
            return super().js_get(key)
        return shown(field, field.coerce(self.target[key]))

    def js_set(self, key: str, value: Any) -> bool:
        field = self.fields.get(key)
        return super().js_set(key, storable(field, value) if field else value)

    def js_json(self) -> object:
        return {key: stringified(self.js_get(key)) for key in self.target}

    def export(self) -> object:
        return self.target


def _plain_field(name: str, hint: Any) -> property:
    def write(self: "InfoView", value: Any) -> None:
        setattr(self.target, name, value)

    write.__annotations__["value"] = hint
    return property(lambda self: getattr(self.target, name), write)


@view_of(RequestInfo)
class InfoView(View[RequestInfo]):
    def __init__(self, target: RequestInfo, write: RecordRequestEvent | None = None) -> None:
        super().__init__(target)
        self.write = write

    @property
    def js_identity(self) -> int:
        return id(self) if self.write else id(self.target)

    query = _plain_field("query", dict[str, str])
    headers = _plain_field("headers", dict[str, str])
    auth = _plain_field("auth", Record | None)
    method = _plain_field("method", str)
    context = _plain_field("context", str)

    @property
    def body(self) -> object:
        body = self.target.body
        return RecordBody(body, self.write) if self.write else body

    @body.setter
    def body(self, body: dict[str, Any]) -> None:
        self.target.body = body

    def has_superuser_auth(self) -> bool:
        return self.target.has_superuser_auth

    def clone(self) -> Host:
        info = self.target
        parts = dict(info.body), dict(info.query), dict(info.headers), info.method, info.context
        return InfoView(RequestInfo(info.auth and info.auth.fresh(), *parts), self.write)


class RequestView(View[RequestEvent]):
    js_label = "request"
    js_missing = names(
        "addCookie cancel clone close context cookiesNamed form getBody multipartForm "
        "multipartReader postForm protoAtLeast protoMajor protoMinor response setBasicAuth "
        "trailer transferEncoding withContext write writeProxy"
    )

    @property
    def method(self) -> str:
        return self.target.request.method

    @property
    def url(self) -> Url:
        return Url(self.target.request)

    @property
    def header(self) -> Headers:
        return Headers(self.target.request.headers)

    @property
    def body(self) -> Reader:
        return Reader(self.target.request.body.open(), owned=False)

    @property
    def content_length(self) -> int:
        return self.target.request.body.size

    @property
    def host(self) -> str:
        return self.header.get("host")

    @property
    def remote_addr(self) -> str:
        address = self.target.request.remote_ip
        return f"[{address}]:0" if ":" in address else f"{address}:0"

    @property
    def request_uri(self) -> str:
        return self.url.string()

    @property
    def pattern(self) -> str:
        return f"{self.method} {self.target.exchange.pattern}"

    @property
    def proto(self) -> str:
        return "HTTP/1.1"

    @property
    def tls(self) -> None:
        """Is always null, since the worker speaks plain HTTP behind a proxy."""

    def path_value(self, name: str) -> str:
        return self.target.request.params.get(name, "")

    def set_path_value(self, name: str, value: str) -> None:
        self.target.request.params[name] = value

    def user_agent(self) -> str:
        return self.header.get("user-agent")

    def referer(self) -> str:
        return self.header.get("referer")

    def cookies(self) -> list[Cookie]:
        return parse_cookies(self.header.get("cookie"))

    def cookie(self, name: str) -> Cookie:
        for cookie in self.cookies():
            if cookie.name == name:
                return cookie
        raise OperationError("http: named cookie not present")

    def basic_auth(self) -> list[object]:
        scheme, _, encoded = self.header.get("authorization").partition(" ")
        try:
            user, password = base64.b64decode(encoded, validate=True).decode().split(":", 1)
        except ValueError:
            return ["", "", False]
        return [user, password, True] if scheme.lower() == "basic" else ["", "", False]

    def parse_form(self) -> None:
        """Does nothing, since forms are parsed on first use."""

    parse_multipart_form = parse_form

    def post_form_value(self, name: str) -> str:
        is_form = "form" in self.header.get("content-type").partition(";")[0]
        value = self.target.payload.values.get(name) if is_form else None
        return to_text(value[0] if isinstance(value, list) and value else value)

    def form_value(self, name: str) -> str:
        return self.post_form_value(name) or self.target.request.query.get(name, "")

    def form_file(self, name: str) -> list[object]:
        if not (files := self.target.payload.files.get(name)):
            raise OperationError("http: no such file")
        return [Reader(files[0].open(), owned=False), files[0]]


class ResponseView(View[RequestEvent]):
    """The response writer. It buffers the body until the request ends or a flush completes it."""

    js_label = "response"
    js_missing = names("flushError hijack push readFrom responseWriter unwrap")

    def header(self) -> Headers:
        """Returns the headers. As in Go, a change after the answer does not reach the client."""
        response = self.target.response
        if response.written:
            return Headers(dict(response.headers), list(response.cookies))
        return Headers(response.headers, response.cookies)

    def write_header(self, status: int) -> None:
        if not self.written():
            self.target.no_content(valid_status(status))

    def write(self, content: bytes) -> int:
        self.write_header(200)
        response = self.target.response
        if isinstance(response.body, bytes):
            response.headers.setdefault("content-type", "text/plain; charset=utf-8")
            response.body += content
        return len(content)

    def written(self) -> bool:
        return self.target.response.written

    def status(self) -> int:
        return self.target.response.status if self.written() else 0

    def flush(self) -> None:
        """Sends the response early, but only if its body has reached the declared length."""
        self.write_header(200)
        response = self.target.response
        size = len(response.body) if isinstance(response.body, bytes) else None
        if response.status == 204 or response.headers.get("content-length") == str(size):
            self.target.deliver()


def valid_status(status: int) -> int:
    if not 200 <= status <= 599:
        raise OperationError(f"invalid response status {status}")
    return status
