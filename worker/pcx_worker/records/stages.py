"""A collection's stages: the steps that conventions add to each of its saves.

    BEGIN, before_save, guards, field validation, invariants, the SQL, after_save, COMMIT

One transaction holds every stage and there is one writer, so what a step reads stays true until
the commit. `writes.py` runs them for every save: a request, a batch, a hook or a custom route.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, cast

from pcx_worker.errors import BadRequestError, FieldError
from pcx_worker.events import A
from pcx_worker.records import lookup
from pcx_worker.records.catalog import RecordSource
from pcx_worker.records.fields import RelationField
from pcx_worker.records.record import Record


@dataclass(frozen=True, slots=True)
class Write(Generic[A]):
    """One create or update in progress."""

    app: A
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
        source = cast(RecordSource, self.app)
        target = source.collections.require(relation.collection_id)
        found = lookup.by_id(source, target, self.record[name])
        if found is None:
            raise refusal(name, f"The field {name} needs the id of an existing record")
        return found


Step = Callable[[Write], object]


@dataclass(slots=True)
class Stages:
    """The steps of one collection."""

    on_request: list[Callable[[Any], object]] = field(default_factory=list)
    """Given the `RecordRequestEvent` of a client's create or update, before any transaction."""
    extra_keys: set[str] = field(default_factory=set)
    """Keys of a request's body that name no field."""
    server_set: set[str] = field(default_factory=set)
    """Fields that a request may not change."""
    bookkeeping: set[str] = field(default_factory=set)
    """Fields and extra keys about the write itself. An update of these alone changes nothing."""
    defaults: dict[str, Any] = field(default_factory=dict)
    """The values that a new record gets. This and the next three only describe steps, for forms."""
    moves: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    """For a field with transitions, the states that may follow each state."""
    immutable: set[str] = field(default_factory=set)
    """Fields that never change once the record exists."""
    by_address: set[str] = field(default_factory=set)
    """Account fields that also take an email address."""
    before_save: list[Step] = field(default_factory=list)
    guards: list[Step] = field(default_factory=list)
    """Steps that run only for what a client other than a superuser sends to the record API."""
    invariants: list[Step] = field(default_factory=list)
    after_save: list[Step] = field(default_factory=list)


def refusal(field_name: str, message: str, params: dict[str, Any] | None = None) -> BadRequestError:
    error = FieldError("validation_invariant", message, params)
    return BadRequestError(message, {field_name: error})
