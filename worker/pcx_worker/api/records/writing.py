"""Creating, updating and deleting a record for a client.

A write that no hook takes part in is one transaction, from its rule to its row. With hooks the
boundaries are PocketBase's, which apps rely on: the hooks decide what is in a transaction. The rule
is then judged again when the first transaction begins.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from pcx_worker.access.scopes import refuse_credentials, require_write_scope
from pcx_worker.api.records import expectations, strictness, submission
from pcx_worker.api.records.reading import allowed_record, collection_of, require_rule
from pcx_worker.app import App
from pcx_worker.auth.throttle import failed_logins, password_allowance
from pcx_worker.errors import (
    ApiError,
    BadRequestError,
    ConflictError,
    NotFoundError,
    OperationError,
    ValidationError,
)
from pcx_worker.records import freshness, lookup
from pcx_worker.records.account_form import AccountForm
from pcx_worker.records.actor import acting_as
from pcx_worker.records.collection import Collection
from pcx_worker.records.explanations import explained
from pcx_worker.records.fields import PasswordField
from pcx_worker.records.filters.syntax import FilterError
from pcx_worker.records.origin import CausedBy, Intent
from pcx_worker.records.query.access import (
    can_access,
    can_access_draft,
    refuses_any_body,
    unseen_relations,
)
from pcx_worker.records.query.present import enrich_written
from pcx_worker.records.record import Record
from pcx_worker.records.request_info import RequestInfo
from pcx_worker.records.validation import missing_related
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.hooks import RecordRequestEvent
from pcx_worker.routing.messages import Body, Response
from pcx_worker.routing.payload import Payload
from pcx_worker.values.wire import encode_json

LARGE_BODY = 128 * 1024
_METHODS = {"create": "POST", "update": "PATCH", "delete": "DELETE"}
_FAILURES = {
    "create": "Failed to create record.",
    "update": "Failed to update record.",
    "delete": "Failed to delete record. "
    "Make sure that the record is not part of a required relation reference.",
}


def create_route(request: RequestEvent) -> None:
    WriteRequest(request, "create").run()


def update_route(request: RequestEvent) -> None:
    WriteRequest(request, "update").run()


def delete_route(request: RequestEvent) -> None:
    WriteRequest(request, "delete").run()


def is_large_and_unread(request: RequestEvent) -> bool:
    """Whether it pays to ask, before decoding the body, if the caller can succeed at all."""
    return request.exchange.payload is None and request.request.body.size > LARGE_BODY


def write_record(
    request: RequestEvent,
    action: str,
    collection: Collection,
    payload: Payload,
    record_id: str = "",
    prepare: Callable[[Record], object] | None = None,
    *,
    strict: bool = False,
) -> Record:
    """Make one write as the request's caller, under rules and hooks. Raises ApiError.

    The request's own response is left alone. `prepare` gets the record before the client's values.
    """
    path = f"/api/collections/{collection.name}/records{record_id and '/'}{record_id}"
    inner = replace(
        request.request,
        method=_METHODS[action],
        path=path,
        query_string="",
        headers=request.request.headers
        | {"content-type": "application/json", strictness.HEADER: str(int(strict))},
        body=Body(encode_json(payload.values)),
        params={"collection": collection.name, "id": record_id},
        deliver=None,
    )
    response = Response()
    exchange = replace(
        request.exchange, request=inner, response=response, payload=payload, info=None
    )
    record = WriteRequest(RequestEvent(exchange), action, answers=False, prepare=prepare).run()
    if response.status >= 400:  # A hook answered, and did not raise.
        raise ApiError(response.status)
    return record


class _RollBack(Exception):
    """Ends a dry run's transaction."""


@contextmanager
def all_or_nothing(app: App, *, dry_run: bool) -> Iterator[None]:
    """One transaction for several writes. That of a dry run is rolled back at its end."""
    with suppress(_RollBack), app.transaction():
        yield
        if dry_run:
            raise _RollBack("this was a dry run")


class WriteRequest:
    """A client's create, update or delete: its rule, request hooks, write and answer."""

    def __init__(
        self,
        request: RequestEvent,
        action: str,
        *,
        in_batch: bool = False,
        answers: bool = True,
        prepare: Callable[[Record], object] | None = None,
    ) -> None:
        self._answers = answers
        self._prepare = prepare
        self._request = request
        self._app = request.app
        self._action = action
        self._in_batch = in_batch
        self._collection = (
            collection_of(request)
            if in_batch or action == "delete"
            else collection_of(request, "Missing or invalid collection context.")
        )
        collection, on = self._collection, self._app.on
        self._rule, self._request_hook = {
            "create": (collection.create_rule, on.record_create_request),
            "update": (collection.update_rule, on.record_update_request),
            "delete": (collection.delete_rule, on.record_delete_request),
        }[action]
        self._stages = self._app.stages.get(collection.name)
        self._form: AccountForm | None = None
        self._strict: strictness.StrictWrite | None = None
        self._expected: dict[str, Any] = {}
        self._manages = False
        self._tags = self._collection.name, self._collection.id

    @property
    def has_request_hooks(self) -> bool:
        return bool(self._request_hook.handlers(self._tags))

    def run(self, then: Callable[[], None] | None = None) -> Record:
        """Handle the request. `then` runs inside the request hooks, once the record is written."""
        request, collection = self._request, self._collection
        require_write_scope(request.exchange.caller, collection)
        if collection.is_view:
            raise BadRequestError("Unsupported collection type.")
        if is_large_and_unread(request):
            require_rule(request, self._rule)
            if refuses_any_body(self._app, collection, self._rule, RequestInfo(request.auth)):
                raise self._refusal()
        if self._action == "update":
            self._expected = expectations.take(request)
        if self._action == "delete" or not strictness.is_strict(request.request):
            return self._run(then)
        self._strict = strictness.StrictWrite(
            request, collection, self._rule, has_hooks=self.has_request_hooks
        )
        with self._strict.watching():
            return self._run(then)

    def _run(self, then: Callable[[], None] | None) -> Record:
        request, collection = self._request, self._collection
        body = request.info.body
        require_rule(request, self._rule)
        modified = _modified_fields(request, collection) if self._action == "update" else set()
        is_joined = self._app.db.current is not None
        key = collection.id, request.request.params.get("id")
        with freshness.queue_for(key) if modified and not is_joined else nullcontext():
            if self._is_plain(body):
                with self._app.db.transaction():
                    event = self._authorize()
                    with CausedBy(_intent(event.record)):
                        self._write(event)
                self._answer(event)
            else:
                event = self._authorize()

                def finish(event: RecordRequestEvent) -> None:
                    self._write(event)
                    self._answer(event)
                    if then:
                        then()

                premise = nullcontext() if is_joined else self._rechecking(event.record, modified)
                with premise, CausedBy(_intent(event.record)):
                    stage = self._run_request_steps if self._stages else None
                    self._request_hook.trigger(event, finish, stage=stage)
        return event.record

    def _is_plain(self, body: dict[str, Any]) -> bool:
        """Whether nothing slow and no app code can run between the rule and the row."""
        fields, on = self._collection.shape.fields, self._app.on
        return not (
            self._stages
            or self._request.payload.files
            or any(isinstance(fields.get(key), PasswordField) for key in body)
            or "passwordConfirm" in body
            or self.has_request_hooks
            or on.record_validate.handlers(self._tags)
            or on.of_record(self._action).has_handlers(self._tags)
        )

    def _authorize(self) -> RecordRequestEvent:
        """Apply the rule, and return the event with the client's values on its record."""
        request, collection = self._request, self._collection
        if self._action == "delete":
            doomed = allowed_record(request, collection, self._rule)
            lookup.reserve_for(doomed)
            return RecordRequestEvent(request, doomed)
        creating = self._action == "create"
        record = (
            Record(collection)
            if creating
            else self._app.get_record(collection, request.request.params["id"])
        )
        if record is None:
            raise NotFoundError
        if self._prepare:
            self._prepare(record)
        submission.load(request, record)
        refuse_credentials(request.exchange.caller, record)
        info = request.info
        if creating and info.context == "oauth2" and "password" not in info.body:
            record.discard_password()
        self._manages = self._check_rule(record, info)
        if not creating:
            # Only after the rule, since a refusal here tells that the record exists.
            lookup.reserve_for(record.original(), is_answered=self._answers)
        expectations.check(record, self._expected)
        if self._strict:
            self._strict.check(record)
        # A batch has counted and hashed its passwords before its transaction.
        if not self._in_batch and any(record.new_passwords.values()):
            password_allowance.spend(request)
        if collection.is_auth:
            try_password = partial(failed_logins.try_password, request, record.original())
            self._form = AccountForm(info.body, record, try_password, manages=self._manages)
        record.hash_passwords()
        return RecordRequestEvent(request, record)

    def _check_rule(self, record: Record, info: RequestInfo) -> bool:
        """Raise unless the rule allows the request. Return whether it may manage the account."""
        creating, collection = self._action == "create", self._collection
        info = submission.with_uploads(info, record)
        allows = can_access_draft if creating else can_access
        try:
            if not allows(self._app, record, self._rule, info):
                raise self._refusal()
            self._check_relations(record, info)
            may_manage = collection.is_auth and info.auth is not None
            return may_manage and allows(self._app, record, collection.manage_rule or None, info)
        except FilterError as error:
            raise self._refusal() from error

    def _refusal(self) -> ApiError:
        return BadRequestError(_FAILURES["create"]) if self._action == "create" else NotFoundError()

    def _check_relations(self, record: Record, info: RequestInfo) -> None:
        """Refuse a link to a record that the policy hides, as one to a missing record is."""
        if unseen := unseen_relations(self._app, record, info):
            failure = ValidationError(dict.fromkeys(unseen, missing_related()))
            raise BadRequestError(
                _FAILURES[self._action], explained(self._app.collections, self._collection, failure)
            )

    def _rechecking(self, record: Record, modified: set[str]) -> AbstractContextManager[None]:
        # Copies, because hooks may change both.
        draft, info = record.fresh(), self._request.info
        info = replace(info, body=dict(info.body))
        # Fields computed from a loaded value, or allowed only because they equal it.
        relied_on = draft.touched & (modified | self._form.guarded if self._form else modified)
        relied_on |= self._expected.keys()

        def check() -> None:
            stored = draft.original() if draft.is_new else freshness.stored_row(self._app, draft)
            manages = self._check_rule(draft, info)
            freshness.require_unchanged(draft, stored, relied_on)
            if self._manages and not manages:
                raise ConflictError(freshness.CHANGED)

        return freshness.premise.holding(check)

    def _run_request_steps(self, event: RecordRequestEvent) -> None:
        assert self._stages
        with acting_as(event.auth):
            if self._action != "delete":
                for key in self._stages.extra_keys & event.payload.values.keys():
                    event.record.set(f"_{key}", event.payload.values[key])
                for step in self._stages.on_request:
                    step(event)
                is_superuser = event.has_superuser_auth
                event.record.requested = "by a superuser" if is_superuser else "by a client"
            event.next()

    def _write(self, event: RecordRequestEvent) -> None:
        try:
            if self._action == "delete":
                self._app.delete(event.record)
                return
            if self._form:
                self._form.check(event.record)
            self._app.save(event.record)
        except OperationError as error:
            raise BadRequestError(_FAILURES[self._action], error) from error

    def _answer(self, event: RecordRequestEvent) -> None:
        def send() -> None:
            if self._action == "delete":
                event.no_content()
            else:
                event.json(200, event.record)

        if not self._answers:
            return
        if self._action != "delete":
            enrich_written(self._app, event.record, event.info)
        transaction = self._app.db.current
        if transaction and not self._in_batch:
            transaction.after_commit(send)
        else:
            send()


def _intent(record: Record) -> Intent:
    return Intent(record.collection.id, record.stored_id, frozenset(record.touched))


def _modified_fields(request: RequestEvent, collection: Collection) -> set[str]:
    """The fields that a key such as `count+` changes from their stored value."""
    setters = collection.shape.setters
    keys = (*request.info.body, *request.payload.files)
    return {setters[key][0].name for key in keys if key in setters and setters[key][1]}
