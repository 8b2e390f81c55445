"""The stages of a write, to which the other conventions and an app's own rules add steps.

    BEGIN, reread, before_save, guard, field validation, invariant, the write, after_save, COMMIT

One transaction holds every stage and there is one writer, so what a stage reads stays true until
the commit. Every save runs them: a request, a batch, a hook or a custom route. Only `guard` is
just for what a client sends to the record API.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from pcx_worker.app import App
from pcx_worker.errors import (
    BadRequestError,
    ConflictError,
    FieldError,
    ForbiddenError,
    NotFoundError,
    ValidationError,
)
from pcx_worker.records.fields import RelationField
from pcx_worker.records.hooks import RecordEvent
from pcx_worker.records.record import Record
from pcx_worker.routing.hooks import RecordRequestEvent
from pcx_worker.sdk.conventions.actor import acting_as, current_actor
from pcx_worker.sdk.conventions.explanations import explained
from pcx_worker.sdk.conventions.needs import needs

# Before an app's plain hooks, so that those run inside the transaction and know the actor.
PRIORITY = -50

_WRITE = "_write"
_REQUESTED = "_requested"
_GUARDED = "_guarded"


@dataclass(frozen=True, slots=True)
class Write:
    """One create or update in progress."""

    app: App
    record: Record
    before: Record | None
    """The stored row, or None for a new record."""
    actor: str
    """The account's id. Empty for the server, and for any caller who is not in `users`."""

    def changed(self, *names: str) -> bool:
        """Whether any of the fields differs from the stored row. All do in a new record."""
        before = self.before
        return before is None or any(self.record[name] != before[name] for name in names)

    def became(self, name: str, value: object) -> bool:
        return bool(self.record[name] == value) and self.changed(name)

    def related(self, name: str) -> Record:
        """The record that a relation field points at."""
        relation = self.record.collection.field(name)
        if not isinstance(relation, RelationField):
            raise KeyError(f"{self.record.collection.name} has no relation {name!r}")
        found = self.app.get_record(relation.collection_id, self.record[name])
        if found is None:
            raise refusal(name, f"The field {name} needs the id of an existing record")
        return found


Step = Callable[[Write], object]
S = TypeVar("S", bound=Step)


@dataclass(slots=True)
class Stages:
    """The steps that conventions have registered for one collection."""

    on_request: list[Callable[[RecordRequestEvent], object]] = field(default_factory=list)
    extra_keys: set[str] = field(default_factory=set)
    before_save: list[Step] = field(default_factory=list)
    guards: list[Step] = field(default_factory=list)
    invariants: list[Step] = field(default_factory=list)
    after_save: list[Step] = field(default_factory=list)

    def bind(self, app: App, collection: str) -> None:
        on = app.on
        on.record_create_request.bind(self._request, collection, priority=PRIORITY)
        on.record_update_request.bind(self._request, collection, priority=PRIORITY)
        on.record_delete_request.bind(_delete_request, collection, priority=PRIORITY)
        on.record_create.bind(self._save, collection, priority=PRIORITY)
        on.record_update.bind(self._save, collection, priority=PRIORITY)
        on.record_create_execute.bind(self._execute, collection, priority=PRIORITY)
        on.record_update_execute.bind(self._execute, collection, priority=PRIORITY)

    def _request(self, e: RecordRequestEvent) -> None:
        with acting_as(e.auth):
            for key in self.extra_keys & e.payload.values.keys():
                e.record.set(f"_{key}", e.payload.values[key])
            for step in self.on_request:
                step(e)
            e.record.custom |= {_REQUESTED: True, _GUARDED: not e.has_superuser_auth}
            e.next()

    def _save(self, e: RecordEvent) -> None:
        record = e.record
        record.hash_passwords()
        with e.app.transaction():
            before = None if record.is_new else _reread(e.app, record)
            write = record.custom[_WRITE] = Write(e.app, record, before, current_actor())
            try:
                for step in self.before_save:
                    step(write)
                for step in self.guards if record.get(_GUARDED) else ():
                    step(write)
                e.next()
            except ValidationError as failure:
                raise explained(e.app, record.collection, failure) from failure
            finally:
                for key in (_WRITE, _REQUESTED, _GUARDED):
                    record.custom.pop(key, None)
            for step in self.after_save:
                step(write)

    def _execute(self, e: RecordEvent) -> None:
        write = e.record.custom[_WRITE]
        for step in self.invariants:
            step(write)
        e.next()


def _delete_request(e: RecordRequestEvent) -> None:
    with acting_as(e.auth):
        e.next()


def _reread(app: App, record: Record) -> Record:
    """The stored row. `record` was loaded before the transaction began, and may be behind it."""
    stored = app.get_record(record.collection, record.stored_id)
    if stored is None:
        raise NotFoundError("The record has been deleted")
    # A request passed its API rule, and applied modifiers such as `tags+`, on the row it loaded.
    if record.get(_REQUESTED) and stored.columns != record.original().columns:
        raise ConflictError("The record changed during this request. Read it again, then retry")
    for name, column in stored.columns.items():
        if name not in record.touched and record.columns[name] != column:
            record.set_column(name, column)
    return stored


def stages(app: App, collection: str) -> Stages:
    needs(app, collection)
    known: dict[str, Stages] = app.store.setdefault(__name__, {})
    if collection not in known:
        known[collection] = Stages()
        known[collection].bind(app, collection)
    return known[collection]


def before_save(app: App, *collections: str) -> Callable[[S], S]:
    """Decorator for a step that fills in or tidies values. They are not validated yet."""
    return _adder([stages(app, name).before_save for name in collections])


def guard(app: App, *collections: str) -> Callable[[S], S]:
    """Decorator for a step that decides whether the caller may make this create or update.

    It runs before validation, whose errors could tell an outsider about rows that it cannot see.
    Superusers, and the writes that hooks derive, skip it. A guest does not, and has no `actor`.
    """
    return _adder([stages(app, name).guards for name in collections])


def invariant(app: App, *collections: str) -> Callable[[S], S]:
    """Decorator for a step that may refuse a valid record, or derive values from it."""
    return _adder([stages(app, name).invariants for name in collections])


def after_save(app: App, *collections: str) -> Callable[[S], S]:
    """Decorator for a step that follows the write. If it raises, the write is rolled back."""
    return _adder([stages(app, name).after_save for name in collections])


def _adder(lists: list[list[Step]]) -> Callable[[S], S]:
    if not lists:
        raise TypeError("name at least one collection")

    def add(step: S) -> S:
        for steps in lists:
            steps.append(step)
        return step

    return add


def refusal(field_name: str, message: str) -> BadRequestError:
    return BadRequestError(message, {field_name: FieldError("validation_invariant", message)})


def require(condition: object, field_name: str, message: str) -> None:
    """Unless `condition` holds, refuse the write with 400 and show `message` at the field."""
    if not condition:
        raise refusal(field_name, message)


def permit(condition: object, message: str) -> None:
    """Unless `condition` holds, refuse the write with 403."""
    if not condition:
        raise ForbiddenError(message)
