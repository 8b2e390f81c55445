"""Creating, updating and deleting a record for a client.

A write that no hook takes part in is one transaction, from its rule to its row. With hooks the
boundaries are PocketBase's, which apps rely on: the hooks decide what is in a transaction. The rule
is then judged again when the first transaction begins.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

from pcx_worker.api.records import submission
from pcx_worker.api.records.reading import admitted_record, collection_of, require_rule
from pcx_worker.api.records.recheck import recheck
from pcx_worker.api.records.turns import taking_turns
from pcx_worker.auth.throttle import password_allowance
from pcx_worker.errors import BadRequestError, ConflictError, NotFoundError, OperationError
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import PasswordField
from pcx_worker.records.filters.syntax import FilterError
from pcx_worker.records.query.access import admits_draft, can_access
from pcx_worker.records.query.present import enrich
from pcx_worker.records.record import Record
from pcx_worker.records.request_info import RequestInfo
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.hooks import RecordRequestEvent
from pcx_worker.routing.messages import Response
from pcx_worker.routing.payload import Payload

_FAILURES = {
    "create": "Failed to create record.",
    "update": "Failed to update record.",
    "delete": "Failed to delete record. "
    "Make sure that the record is not part of a required relation reference.",
}
_HOOKS = {
    action: (
        f"record_{action}_request",
        f"record_{action}",
        f"record_{action}_execute",
        f"record_after_{action}_success",
        f"record_after_{action}_error",
        "record_validate",
    )
    for action in _FAILURES
}


def create_route(request: RequestEvent) -> None:
    Write(request, "create").run()


def update_route(request: RequestEvent) -> None:
    Write(request, "update").run()


def delete_route(request: RequestEvent) -> None:
    Write(request, "delete").run()


def create_record(request: RequestEvent, collection: Collection, body: dict[str, Any]) -> Record:
    """Create as the request's caller would, with `body`, and leave its response alone."""
    inner = replace(request.request, params={"collection": collection.id}, query_string="")
    exchange = replace(
        request.exchange, request=inner, response=Response(), payload=Payload(body), info=None
    )
    return Write(RequestEvent(exchange), "create").run()


class Write:
    def __init__(self, request: RequestEvent, action: str, *, in_batch: bool = False) -> None:
        self._request = request
        self._app = request.app
        self._action = action
        self._in_batch = in_batch
        self._collection = (
            collection_of(request)
            if in_batch or action == "delete"
            else collection_of(request, "Missing or invalid collection context.")
        )
        self._rule: str | None = getattr(self._collection, f"{action}_rule")
        self._form: submission.AccountForm | None = None
        self._manages = False
        self._tags = self._collection.name, self._collection.id
        self._request_hook = getattr(self._app.on, f"record_{action}_request")

    @property
    def has_request_hooks(self) -> bool:
        return bool(self._request_hook.handlers(self._tags))

    def run(self, then: Callable[[], None] | None = None) -> Record:
        """`then` runs inside the request hooks, once the record is written."""
        request, collection = self._request, self._collection
        if collection.is_view:
            raise BadRequestError("Unsupported collection type.")
        body = request.info.body
        require_rule(request, self._rule)
        modified = _modified_fields(request, collection) if self._action == "update" else set()
        is_joined = self._app.db.current is not None
        key = collection.id, request.request.params.get("id")
        with taking_turns(key) if modified and not is_joined else nullcontext():
            if self._is_plain(body):
                with self._app.db.transaction():
                    event = self._admit()
                    self._write(event)
                self._answer(event)
            else:
                event = self._admit()

                def finish(event: RecordRequestEvent) -> None:
                    self._write(event)
                    self._answer(event)
                    if then:
                        then()

                with nullcontext() if is_joined else self._rechecking(event.record, modified):
                    self._request_hook.trigger(event, finish)
        return event.record

    def _is_plain(self, body: dict[str, Any]) -> bool:
        """Whether nothing slow and no app code can run between the rule and the row."""
        fields, hooks = self._collection.layout.fields, self._app.on
        return not (
            self._request.payload.files
            or any(isinstance(fields.get(key), PasswordField) for key in body)
            or "passwordConfirm" in body
            or any(getattr(hooks, name).handlers(self._tags) for name in _HOOKS[self._action])
        )

    def _admit(self) -> RecordRequestEvent:
        """Apply the rule, and return the event with the client's values on its record."""
        request, collection = self._request, self._collection
        if self._action == "delete":
            return RecordRequestEvent(request, admitted_record(request, collection, self._rule))
        creating = self._action == "create"
        record = (
            Record(collection)
            if creating
            else self._app.get_record(collection, request.request.params["id"])
        )
        if record is None:
            raise NotFoundError
        submission.load(request, record)
        info = request.info
        if creating and info.context == "oauth2" and "password" not in info.body:
            record.discard_password()
        self._manages = self._judge(record, info)
        # A batch has paid for its passwords, and hashed them, before its transaction.
        if not self._in_batch and any(record.new_passwords.values()):
            password_allowance.spend(request)
        if collection.is_auth:
            self._form = submission.AccountForm(request, record, manages=self._manages)
        record.hash_passwords()
        return RecordRequestEvent(request, record)

    def _judge(self, record: Record, info: RequestInfo) -> bool:
        """Raises unless the rule admits the request. Returns whether it may manage the account."""
        creating, collection = self._action == "create", self._collection
        info = submission.with_uploads(info, record)
        admits = admits_draft if creating else can_access
        refusal = BadRequestError(_FAILURES["create"]) if creating else NotFoundError()
        try:
            if not admits(self._app, record, self._rule, info):
                raise refusal
            may_manage = collection.is_auth and info.auth is not None
            return may_manage and admits(self._app, record, collection.manage_rule or None, info)
        except FilterError as error:
            raise refusal from error

    def _rechecking(self, record: Record, modified: set[str]) -> AbstractContextManager[None]:
        # Copies, because hooks may change both.
        draft, info = record.fresh(), self._request.info
        info = replace(info, body=dict(info.body))
        # What was worked out from a loaded value, or let through for being equal to it.
        relied_on = draft.touched & (modified | self._form.guarded if self._form else modified)

        def check() -> None:
            loaded = draft.original()
            stored = loaded if draft.is_new else self._app.get_record(self._collection, loaded.id)
            if stored is None:
                raise NotFoundError
            manages = self._judge(draft, info)
            is_stale = any(stored.columns[name] != loaded.columns[name] for name in relied_on)
            if is_stale or (self._manages and not manages):
                raise ConflictError("The record changed during this request. Send it again.")

        return recheck.armed(check)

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

        if self._action != "delete":
            enrich(self._app, [event.record], event.info)
        transaction = self._app.db.current
        if transaction and not self._in_batch:
            transaction.after_commit(send)
        else:
            send()


def _modified_fields(request: RequestEvent, collection: Collection) -> set[str]:
    """Those that a key such as `count+` changes from their stored value."""
    setters = collection.layout.setters
    keys = (*request.info.body, *request.payload.files)
    return {setters[key][0].name for key in keys if key in setters and setters[key][1]}
