"""The event object, `e`, that hooks, middleware and routes receive."""

from collections.abc import Iterable
from typing import Any

from pcx_worker import errors
from pcx_worker.access.oauth2.identity import OAuth2User
from pcx_worker.errors import ApiError, OperationError
from pcx_worker.events import Event
from pcx_worker.files.upload import File
from pcx_worker.js.api.app import AppView
from pcx_worker.js.api.collection import CollectionView
from pcx_worker.js.api.files import serve_file
from pcx_worker.js.api.mail import MailClient
from pcx_worker.js.api.realtime import ClientView
from pcx_worker.js.api.record import AuthRow
from pcx_worker.js.api.routes.request import InfoView, RequestView, ResponseView, valid_status
from pcx_worker.js.engine.coercion import converter
from pcx_worker.js.engine.errors import UnsupportedError
from pcx_worker.js.engine.host import UNDEFINED, Host, View, js_name, live, names, view_of
from pcx_worker.js.stdlib.data import plain, read_all, unmarshal
from pcx_worker.js.stdlib.errors import api_error
from pcx_worker.js.stdlib.models import DynamicModel
from pcx_worker.js.stdlib.system import Folder
from pcx_worker.js.stdlib.web import Cookie
from pcx_worker.mail.hooks import MailerEvent
from pcx_worker.records.hooks import CollectionEvent, RecordEnrichEvent
from pcx_worker.records.query.paging import Page
from pcx_worker.records.record import Record
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.hooks import (
    BatchItem,
    CollectionsListRequestEvent,
    FileDownloadRequestEvent,
    RecordRequestEvent,
    RecordsListRequestEvent,
    SchemaRequestEvent,
)
from pcx_worker.values.wire import decode_json

READ_ONLY = None
# Attributes of the worker's events and of their parts, with the type that a script may assign.
_ATTRIBUTES: dict[str, Any] = {
    **dict.fromkeys(("record", "auth"), Record | None),
    **dict.fromkeys(("token", "auth_method", "new_email", "served_name", "provider_name"), str),
    **dict.fromkeys(("identity", "identity_field", "password"), str),
    **dict.fromkeys(("collection", "file_field", "error", "client", "otp"), READ_ONLY),
    **dict.fromkeys(("settings", "old_settings", "new_settings", "oauth2_user"), READ_ONLY),
    **dict.fromkeys(("action", "page", "records", "batch", "served_path"), READ_ONLY),
    "delete_missing": READ_ONLY,
    "definitions": list[dict[str, Any]],
    "message": Any,
    "meta": Any,
    "is_new_record": bool,
    "create_data": dict[str, Any],
    "subscriptions": list[str],
}
_RENAMED = {
    "oauth2_user": "oAuth2User",
    "action": "type",
    "page": "result",
    "definitions": "collectionsData",
}
_BY_NAME = {_RENAMED.get(name) or js_name(name): name for name in _ATTRIBUTES} | {"model": "record"}


class Attributes(View[Any]):
    """A view that exposes those of `js_attributes` that its target has."""

    js_attributes: dict[str, str]
    js_types: dict[str, Any]

    def js_keys(self) -> Iterable[str]:
        present = (key for key, name in self.js_attributes.items() if hasattr(self.target, name))
        return [*present, *super().js_keys()]

    def js_get(self, key: str) -> object:
        name = self.js_attributes.get(key)
        if name is None or not hasattr(self.target, name):
            return super().js_get(key)
        return live(getattr(self.target, name))

    def js_set(self, key: str, value: Any) -> bool:
        name = self.js_attributes.get(key)
        if name is None or not hasattr(self.target, name):
            return super().js_set(key, value)
        if self.js_types[name] is READ_ONLY:
            raise UnsupportedError(f"assigning to {self.js_label}.{key}")
        setattr(self.target, name, converter(self.js_types[name])(value))
        return True


def _show(kind: type, **types: Any) -> None:
    attributes = {js_name(name): name for name in types}
    members = {"js_attributes": attributes, "js_types": types, "js_label": kind.__name__}
    view_of(kind)(type(f"{kind.__name__}View", (Attributes,), members))


_show(BatchItem, method=str, url=str, body=dict[str, Any], headers=dict[str, str])
_show(Page, items=list[Record], page=int, per_page=int, total_items=int, total_pages=READ_ONLY)
_show(
    OAuth2User,
    **dict.fromkeys(("id", "name", "username", "email", "avatar_url", "expiry"), str),
    **dict.fromkeys(("access_token", "refresh_token"), str),
    raw_user=dict[str, Any],
)


class EventView(Attributes):
    js_label = "e"
    js_missing = names(
        "certManager context idleTimeout installerFunc listener maxTimeout providerClient router "
        "server thumbError"
    )
    js_continuation = "next"
    js_attributes = _BY_NAME
    js_types = _ATTRIBUTES

    def __init__(self, target: Event, app: AppView) -> None:
        super().__init__(target)
        self.view = app

    def js_get(self, key: str) -> object:
        event = self.target
        if key in ("record", "auth") and (value := getattr(event, key, UNDEFINED)) is not UNDEFINED:
            return value
        if key == "type" and isinstance(event, RecordEnrichEvent):
            return UNDEFINED
        if key == "collection" and isinstance(event, CollectionEvent | SchemaRequestEvent):
            return CollectionView(event.collection)
        if key == "collections" and isinstance(event, CollectionsListRequestEvent):
            return [CollectionView(each) for each in event.collections]
        if key == "servedPath" and isinstance(event, FileDownloadRequestEvent):
            return event.source[1]
        if key == "otp" and hasattr(event, "otp"):
            return AuthRow(event.otp)
        if key == "client" and hasattr(event, "client"):
            return ClientView(event.client, event.app)
        if key == "mailer" and isinstance(event, MailerEvent):
            return MailClient(event.app)
        if key == "requestInfo" and hasattr(event, "info"):
            return event.info
        return super().js_get(key)

    def js_set(self, key: str, value: Any) -> bool:
        if key == "collections" and isinstance(self.target, CollectionsListRequestEvent):
            views = converter(list[CollectionView])(value)
            self.target.page.items = [view.js_own() for view in views]
            return True
        if key == "records" and isinstance(self.target, RecordsListRequestEvent):
            self.target.page.items = converter(list[Record])(value)
            return True
        return super().js_set(key, plain(value) if key in ("meta", "createData") else value)

    @property
    def app(self) -> Host:
        return self.view

    @app.setter
    def app(self, app: AppView) -> None:
        """Accepts `e.app = txApp`, which needs no work: a transaction belongs to its thread."""
        if not app.with_hooks:
            raise UnsupportedError("assigning unsafeWithoutHooks() to e.app")

    def next(self) -> None:
        self.target.next()


def _error_maker(kind: type[ApiError]) -> Any:
    def make(self: Host, message: str, data: Any) -> ApiError:
        return api_error(kind, message, data)

    return make


class RequestEventView(EventView):
    js_missing = EventView.js_missing - {"context"} | {"event", "xml"}
    js_expected = (FileNotFoundError,)
    target: RequestEvent

    @property
    def request(self) -> Host:
        return RequestView(self.target)

    @property
    def response(self) -> ResponseView:
        return ResponseView(self.target)

    @property
    def request_event(self) -> Host:
        return self

    def js_json(self) -> object:
        return {"auth": plain(self.target.auth)}

    def request_info(self) -> Host:
        event = self.target
        if isinstance(event, RecordRequestEvent) and event.request.method != "GET":
            return InfoView(event.info, event)
        return InfoView(event.info)

    def has_superuser_auth(self) -> bool:
        return self.target.has_superuser_auth

    def real_ip(self) -> str:
        return self.target.real_ip

    def remote_ip(self) -> str:
        return self.target.request.remote_ip

    def is_tls(self) -> bool:
        return self.target.request.scheme == "https"

    def get(self, key: str) -> object:
        return live(self.target.store.get(key))

    def set(self, key: str, value: Any) -> None:
        self.target.store[key] = value

    def get_all(self) -> dict[str, Any]:
        return self.target.store

    def set_all(self, values: dict[str, Any]) -> None:
        self.target.store.update(values)

    def bind_body(self, target: Any) -> None:
        """Reads the body as it was sent, whatever the route has made of it since."""
        request = self.target.request
        if not request.body.size:
            return
        if request.headers.get("content-type", "").startswith("application/json"):
            try:
                data = decode_json(request.body.read())
            except ValueError as error:
                raise OperationError(f"json: {error}") from None
            unmarshal(data, target)
        elif isinstance(target, DynamicModel):
            target.js_bind_form(self.target.payload.values)
        else:
            unmarshal(self.target.payload.values, target)

    def find_uploaded_files(self, name: str) -> list[File]:
        if not (files := self.target.payload.files.get(name)):
            raise OperationError("http: no such file")
        return files

    def json(self, status: int, data: Any) -> None:
        self.target.json(valid_status(status), plain(data))

    def string(self, status: int, text: str) -> None:
        self.target.text(valid_status(status), text)

    def html(self, status: int, markup: str) -> None:
        self.target.html(valid_status(status), markup)

    def blob(self, status: int, content_type: str, content: bytes) -> None:
        if not self.response.header().get("content-type"):
            self.response.header().set("content-type", content_type)
        self.target.blob(valid_status(status), "", content)

    def stream(self, status: int, content_type: str, reader: Any) -> None:
        self.response.header().del_("content-type")
        self.blob(status, content_type, read_all(reader))

    def file_fs(self, folder: Folder, name: str) -> None:
        serve_file(self.target, folder, name)

    def no_content(self, status: int) -> None:
        self.target.no_content(valid_status(status))

    def redirect(self, status: int, url: str) -> None:
        if not 300 <= status <= 399:
            raise OperationError("invalid redirect status code")
        self.response.header().set("location", url)
        self.no_content(status)

    def set_cookie(self, cookie: Cookie) -> None:
        if not self.written() and (text := cookie.string()):
            self.target.response.cookies.append(text)

    def written(self) -> bool:
        return self.response.written()

    def status(self) -> int:
        return self.response.status()

    def flush(self) -> None:
        self.response.flush()

    def error(self, status: int, message: str, data: Any) -> ApiError:
        return api_error(ApiError, status, message, data)

    bad_request_error = _error_maker(errors.BadRequestError)
    unauthorized_error = _error_maker(errors.UnauthorizedError)
    forbidden_error = _error_maker(errors.ForbiddenError)
    not_found_error = _error_maker(errors.NotFoundError)
    too_many_requests_error = _error_maker(errors.TooManyRequestsError)
    internal_server_error = _error_maker(errors.InternalServerError)


def event_view(event: Event, app: AppView) -> Host:
    return (RequestEventView if isinstance(event, RequestEvent) else EventView)(event, app)
