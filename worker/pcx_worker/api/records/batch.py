"""`/api/batch`: several record writes in one transaction."""

import re
import sys
import time
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec

from pcx_worker.access.scopes import ScopeError
from pcx_worker.api.guards import rate_limits
from pcx_worker.api.records.strictness import is_strict
from pcx_worker.api.records.writing import WriteRequest, is_large_and_unread
from pcx_worker.auth.throttle import password_allowance
from pcx_worker.errors import (
    ApiError,
    BadRequestError,
    FieldError,
    ForbiddenError,
    OperationError,
    ValidationError,
)
from pcx_worker.files.upload import File
from pcx_worker.records.fields import PasswordField
from pcx_worker.records.query.access import refuses_any_body
from pcx_worker.records.request_info import RequestInfo
from pcx_worker.records.schema import limits
from pcx_worker.routing.dispatch import as_api_error
from pcx_worker.routing.event import Exchange, RequestEvent
from pcx_worker.routing.hooks import BatchItem, BatchRequestEvent
from pcx_worker.routing.messages import Body, Request
from pcx_worker.routing.payload import Payload
from pcx_worker.values import passwords
from pcx_worker.values.convert import to_text
from pcx_worker.values.wire import encode_json

DEFAULT_BODY_SIZE = 128 * 1024 * 1024
DEFAULT_SECONDS = 3
MAX_REQUESTS = 1000
"""The ceiling on `batch.maxRequests`."""
_FRAMES_PER_REQUEST = 150
_URL = re.compile(r"(/api/collections/([^/?]+)/records)(?:/([^/?]+))?(?:\?(.*))?", re.DOTALL)
_FILE_KEY = re.compile(r"requests(?:\.(\d{1,6})|\[(\d{1,6})\])\.(.+)")
_ACTIONS = {("POST", False): "create", ("PATCH", True): "update", ("DELETE", True): "delete"}


class _Proof(NamedTuple):
    """An `oldPassword`, and the account that it was checked against."""

    collection_id: str
    record_id: str
    password: str


class _RequestFailed(FieldError):
    def __init__(self, response: ApiError) -> None:
        super().__init__("batch_request_failed", "Batch request failed.")
        self._response = response

    def export(self) -> dict[str, Any]:
        return super().export() | {"response": self._response.export()}


def batch_route(request: RequestEvent) -> None:
    settings = request.app.settings.batch
    if not settings.enabled or settings.max_requests <= 0:
        raise ForbiddenError("Batch requests are not allowed.")
    if is_large_and_unread(request) and _may_write_nothing(request):
        raise BadRequestError("Batch transaction failed. No collection takes this caller's writes.")
    items = _read_items(request.payload)
    if is_strict(request.request):
        _refuse_unknown_keys(request.payload, len(items))
    most = min(settings.max_requests, MAX_REQUESTS)
    problem = limits.required(items) or limits.length(items, 0, most)
    malformed = None if problem else limits.each(items, _item_problems)
    if problem or malformed:
        raise BadRequestError("Invalid batch request data.", {"requests": problem or malformed})

    def run(event: BatchRequestEvent) -> None:
        try:
            results = _Batch(event, settings.timeout or DEFAULT_SECONDS, proofs).run()
        except OperationError as error:
            raise BadRequestError("Batch transaction failed.", error) from error
        event.json(200, results)

    with passwords.remembering():
        proofs = [proof for item in items if (proof := _prepare_passwords(request, item))]
        request.app.on.batch_request.trigger(BatchRequestEvent(request, items), run)


def _may_write_nothing(request: RequestEvent) -> bool:
    info = RequestInfo(request.auth)
    return all(
        refuses_any_body(request.app, each, rule, info)
        for each in request.app.collections.all()
        for rule in (each.create_rule, each.update_rule, each.delete_rule)
    )


class _Batch:
    def __init__(self, event: BatchRequestEvent, seconds: float, proofs: list[_Proof]) -> None:
        self._event = event
        self._proofs = proofs
        self._seconds = seconds
        self._deadline = 0.0
        self._done: list[RequestEvent] = []
        self._failure: Exception | None = None

    def run(self) -> list[dict[str, Any]]:
        needed = 1000 + _FRAMES_PER_REQUEST * min(len(self._event.batch), 100)
        sys.setrecursionlimit(max(sys.getrecursionlimit(), needed))
        with self._event.app.db.transaction():
            self._deadline = time.monotonic() + self._seconds
            self._void_stale_proofs()
            try:
                self._run_rest()
            except Exception:
                if not self._failure:
                    raise
            # Raised here, since a hook of an earlier request may have caught or replaced it.
            if self._failure:
                raise self._failure
        return [
            {"status": each.response.status, "body": _json_body(each.response.body)}
            for each in self._done
        ]

    def _void_stale_proofs(self) -> None:
        """Void the proof of a password that changed since its check.

        Checking it again would run bcrypt inside the transaction.
        """
        for proof in self._proofs:
            if account := self._event.app.get_record(proof.collection_id, proof.record_id):
                passwords.rule_out(proof.password, to_text(account.columns["password"]))

    def _run_rest(self) -> None:
        """Run the remaining requests.

        As in PocketBase, a request's hooks wrap the requests after it, and so see their work.
        """
        while len(self._done) < len(self._event.batch) and not self._failure:
            position = len(self._done)
            try:
                request, action = self._sub_request(self._event.batch[position])
                self._done.append(request)
                collection = request.app.collections.get(request.request.params["collection"])
                rate_limits.count_write(request, action, collection)
                write = WriteRequest(request, action, in_batch=True)
                write.run(self._run_rest if write.has_request_hooks else None)
            except Exception as error:
                self._failure = self._failure or _batch_error(position, error)
                raise
            if time.monotonic() > self._deadline:
                self._failure = OperationError(f"the batch took over {self._seconds} seconds")

    def _sub_request(self, item: BatchItem) -> tuple[RequestEvent, str]:
        outer, method, found = self._event, item.method.upper(), _URL.fullmatch(item.url)
        if not found:
            raise OperationError(f"{item.url!r} is not a record route")
        path, collection, record_id = found[1], unquote(found[2]), unquote(found[3] or "")
        if method == "PUT" and not record_id:
            wanted = to_text(item.body.get("id"))
            exists = outer.app.collections.get(collection) and outer.app.get_record(
                collection, wanted
            )
            method, record_id = ("PATCH", wanted) if exists else ("POST", "")
        if (action := _ACTIONS.get((method, bool(record_id)))) is None:
            raise OperationError(f"{method} {item.url!r} is not a record write")
        payload = Payload()
        for key, value in item.body.items():
            if isinstance(value, list) and value and isinstance(value[-1], File):
                # PocketBase uploads each once more, and so gives its name a second random part.
                files = (each for each in value if isinstance(each, File))
                payload.files[key] = [File(each.open(), each.name) for each in files]
                value = [each for each in value if not isinstance(each, File)]
            if value or key not in payload.files:
                payload.values[key] = value
        own = {name.lower(): text for name, text in item.headers.items()}
        # A sub-request cannot claim another account, or another address.
        for name in ("authorization", *outer.app.settings.trusted_proxy.headers):
            own.pop(name.lower(), None)
        request = Request(
            method,
            f"{path}/{record_id}" if record_id else path,
            found[4] or "",
            outer.request.headers | own | {"content-type": "application/json"},
            Body(encode_json(payload.values)),
            outer.request.remote_ip,
            outer.request.scheme,
            {"collection": collection, "id": record_id},
        )
        exchange = Exchange(
            outer.app,
            request,
            caller=outer.exchange.caller,
            context="batch",
            store=dict(outer.store),
        )
        exchange.payload = payload
        return RequestEvent(exchange), action


def _batch_error(position: int, error: Exception) -> Exception:
    """Report a client's error by its position in the batch, and any other as it is."""
    if isinstance(error, RecursionError):
        error = BadRequestError("The hooks of this many requests nest too deep; split the batch.")
    answer = as_api_error(error)
    if isinstance(error, ScopeError) or (answer.status >= 500 and answer is not error):
        return error
    return ValidationError({"requests": {str(position): _RequestFailed(answer)}})


def _json_body(body: object) -> object:
    if not isinstance(body, bytes) or not body:
        return None
    try:
        return msgspec.json.decode(body, type=msgspec.Raw)
    except msgspec.DecodeError:
        return body.decode(errors="replace")


def _read_items(payload: Payload) -> list[BatchItem]:
    listed = _item_values(payload.values).get("requests") or []
    try:
        given = msgspec.convert(listed, list[dict[str, Any]])
        items = msgspec.convert([_item_values(each) for each in given], list[BatchItem])
    except msgspec.ValidationError as error:
        raise BadRequestError("Failed to read the submitted batch data.") from error
    for key, files in payload.files.items():
        found = _FILE_KEY.fullmatch(key)
        if found and (position := int(found[1] or found[2])) < len(items):
            body = items[position].body
            kept = body.get(found[3]) or []
            body[found[3]] = [*(kept if isinstance(kept, list) else [kept]), *files]
    return items


def _refuse_unknown_keys(payload: Payload, count: int) -> None:
    """Refuse what `_read_items` would drop, such as values sent as `data` in place of `body`."""
    for position, item in enumerate(_item_values(payload.values).get("requests") or []):
        if unknown := _item_values(item).keys() - {"method", "url", "body", "headers"}:
            raise BadRequestError(
                f"Request {position} has the unknown key {min(unknown)[:100]}. "
                "Use method, url, body and headers"
            )
    for key in payload.files:
        if not (found := _FILE_KEY.fullmatch(key)) or int(found[1] or found[2]) >= count:
            raise BadRequestError(f"The file {key[:100]} belongs to no request of the batch")


def _item_values(values: dict[str, Any]) -> dict[str, Any]:
    """Read an item's keys in any letter case, as PocketBase does."""
    return {key.lower(): value for key, value in values.items() if value is not None}


def _item_problems(item: BatchItem) -> limits.Problem:
    known = item.method in ("GET", "POST", "PUT", "PATCH", "DELETE")
    return limits.found(
        method=limits.required(item.method)
        or limits.unless(known, "in_invalid", "Must be a valid value."),
        url=limits.required(item.url) or limits.length(item.url, 0, 2000),
    )


def _prepare_passwords(event: RequestEvent, item: BatchItem) -> _Proof | None:
    """Run bcrypt beforehand: it is too slow to run while the batch holds the write connection."""
    found = _URL.fullmatch(item.url)
    collection = event.app.collections.get(unquote(found[2])) if found else None
    if not found or not collection:
        return None
    rules = (collection.create_rule, collection.update_rule)
    if rules == (None, None) and not event.has_superuser_auth:
        return None
    for key, value in item.body.items():
        field = collection.shape.fields.get(key)
        if isinstance(field, PasswordField) and to_text(value):
            password_allowance.spend(event)
            passwords.prepare_hash(to_text(value), field.cost)
    old = to_text(item.body.get("oldPassword"))
    if not (collection.is_auth and old):
        return None
    if not to_text(item.body.get("password")):
        password_allowance.spend(event)
    record_id = unquote(found[3] or "") or to_text(item.body.get("id"))
    if account := event.app.get_record(collection, record_id):
        account.check_password(old)
    return _Proof(collection.id, record_id, old)
