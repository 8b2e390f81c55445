"""The global constructors, such as `new Record(...)`. Each takes the app first."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from pcx_worker import errors
from pcx_worker.app import App
from pcx_worker.errors import ApiError, FieldError
from pcx_worker.js.api import forms
from pcx_worker.js.api.app import AppView
from pcx_worker.js.api.collection import CollectionView, collection_json
from pcx_worker.js.api.fields import FieldsList, new_field, parse_fields
from pcx_worker.js.api.http_client import FormData
from pcx_worker.js.api.record import RecordView
from pcx_worker.js.api.routes.middleware import Link
from pcx_worker.js.engine.coercion import Signature, to_text
from pcx_worker.js.engine.errors import ArgumentError
from pcx_worker.js.engine.host import Host, as_host, names
from pcx_worker.js.engine.vm import Function, as_handler
from pcx_worker.js.stdlib.errors import api_error
from pcx_worker.js.stdlib.models import DynamicModel
from pcx_worker.js.stdlib.times import DateTime, load_zone, parse_date_time
from pcx_worker.js.stdlib.web import Cookie
from pcx_worker.mail import Message as Mail
from pcx_worker.realtime.client import Message
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import FIELD_TYPES, Field
from pcx_worker.records.record import Record
from pcx_worker.records.request_info import RequestInfo

Factory = Callable[..., object]


def _record(app: App, collection: CollectionView | None, data: dict[str, Any]) -> Host:
    """Makes a record. One with no collection is only a placeholder for a query's results."""
    given = collection.target if collection else Collection()
    view = RecordView(Record(app.collections.get(given.id) or given.copy()))
    view.load(data)
    return view


def _collection(_: App, data: Any) -> Host:
    return CollectionView(Collection.from_json(collection_json(data)))


def _fields_list(_: App, data: Any) -> Host:
    return FieldsList.js_detached(parse_fields(data))


def _any_field(_: App, data: dict[str, Any]) -> Field:
    kind = to_text(data.get("type"))
    if kind not in FIELD_TYPES:
        raise ArgumentError(f"the field {data.get('name')!r} has a missing or unknown type")
    return new_field(kind, data)


def _field(kind: str) -> Factory:
    def create(_: App, data: dict[str, Any]) -> Field:
        return new_field(kind, data)

    return create


def _dynamic_model(_: App, shape: dict[str, Any]) -> Host:
    if not shape:
        raise ArgumentError("a DynamicModel needs a shape")
    return DynamicModel(shape)


def _middleware(_: App, handler: Function | str, priority: int, middleware_id: str) -> Host:
    return Link(as_handler(handler), priority, middleware_id)


def _date_time(_: App, text: Any, zone: Any) -> Host:
    """Makes a DateTime. Any argument but text gives the current time, as on PocketBase."""
    if isinstance(text, str) and text:
        return parse_date_time(text, zone if isinstance(zone, str) else "")
    return DateTime(datetime.now(UTC))


def _timezone(_: App, name: str) -> object:
    return load_zone(name)


def _form_data(_: App) -> Host:
    return FormData({})


def _validation_error(_: App, code: str, message: str) -> FieldError:
    return FieldError(code, message)


def _any_api_error(_: App, status: int, message: str, data: Any) -> ApiError:
    return api_error(ApiError, status, message, data)


def _api_error(kind: type[ApiError]) -> Factory:
    def create(_: App, message: str, data: Any) -> ApiError:
        return api_error(kind, message, data)

    return create


def _filled(blank: Callable[[], object]) -> Factory:
    def create(_: App, data: dict[str, Any]) -> Host:
        host = as_host(blank())
        host.js_load(data)
        return host

    return create


def _record_form(_: App, view: AppView, record: Record) -> Host:
    return forms.RecordUpsertForm(view, record)


def _form(kind: Callable[[AppView], Host]) -> Factory:
    def create(_: App, view: AppView) -> Host:
        return kind(view)

    return create


_FORMS = (forms.AppleClientSecretCreateForm, forms.TestEmailSendForm, forms.TestS3FilesystemForm)
_FIXED_ERRORS = (
    *(errors.BadRequestError, errors.UnauthorizedError, errors.ForbiddenError),
    *(errors.NotFoundError, errors.TooManyRequestsError, errors.InternalServerError),
)
_FACTORIES: dict[str, Factory] = {
    "Record": _record,
    "Collection": _collection,
    "FieldsList": _fields_list,
    "Field": _any_field,
    **{field.__name__: _field(kind) for kind, field in FIELD_TYPES.items()},
    "DynamicModel": _dynamic_model,
    "Middleware": _middleware,
    "DateTime": _date_time,
    "Timezone": _timezone,
    "FormData": _form_data,
    "Cookie": _filled(Cookie),
    "MailerMessage": _filled(Mail),
    "RequestInfo": _filled(lambda: RequestInfo(method="")),
    "SubscriptionMessage": _filled(lambda: Message("", b"")),
    "RecordUpsertForm": _record_form,
    **{kind.__name__: _form(kind) for kind in _FORMS},
    "ValidationError": _validation_error,
    "ApiError": _any_api_error,
    **{kind.__name__: _api_error(kind) for kind in _FIXED_ERRORS},
}
CONSTRUCTORS = {name: Signature(factory) for name, factory in _FACTORIES.items()}
UNSUPPORTED_CONSTRUCTORS = names("Command Context")
