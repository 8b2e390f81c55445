"""Invariants that many collections need. They bind superusers and hooks too."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pcx_worker.app import App
from pcx_worker.errors import ForbiddenError
from pcx_worker.events import STAGE_PRIORITY
from pcx_worker.records.fields import SelectField
from pcx_worker.records.hooks import RecordEvent
from pcx_worker.records.origin import UNDOING
from pcx_worker.records.record import Record
from pcx_worker.sdk.conventions.needs import needs
from pcx_worker.sdk.conventions.writes import Write, before_save, invariant, require, stages
from pcx_worker.store.sql import quote


def no_deletes(app: App, *collections: str) -> None:
    def refuse(e: RecordEvent) -> None:
        if not e.record.get(UNDOING):
            raise ForbiddenError(f"Records of {e.record.collection.name} are never deleted")
        e.next()

    for name in collections:
        needs(app, name)
        app.on.record_delete.bind(refuse, name, priority=STAGE_PRIORITY - 1)


def append_only(app: App, *collections: str) -> None:
    def refuse(e: RecordEvent) -> None:
        raise ForbiddenError(f"Records of {e.record.collection.name} never change once written")

    no_deletes(app, *collections)
    for name in collections:
        app.on.record_update.bind(refuse, name, priority=STAGE_PRIORITY - 1)


def defaults(app: App, collection: str, /, **values: Any) -> None:
    """Give values to the fields that a new record leaves blank. A select then never goes blank."""
    needs(app, collection, *values)
    stages(app, collection).defaults.update(values)

    @before_save(app, collection)
    def fill(write: Write) -> None:
        for name, value in values.items():
            # False and 0 are values in their own right, when somebody gave them.
            given = name in write.record.touched and write.record[name] != ""
            if not write.before and not given:
                write.record[name] = value
            elif isinstance(write.record.collection.field(name), SelectField):
                blanked = write.record[name] == "" and write.changed(name)
                require(not blanked, name, f"The {name} cannot be empty")


def immutable(
    app: App,
    collection: str,
    *names: str,
    when: Callable[[Record], object] | None = None,
    reason: str = "",
) -> None:
    """Refuse changes to the fields: always, or once `when` holds for the stored row."""
    needs(app, collection, *names)
    if when is None:
        stages(app, collection).immutable.update(names)

    @invariant(app, collection)
    def check(write: Write) -> None:
        if write.before and (when is None or when(write.before)):
            for name in names:
                message = f"The field {name} cannot be changed {reason}"
                require(not write.changed(name), name, message.strip())


def exactly_one(app: App, collection: str, *names: str) -> None:
    needs(app, collection, *names)

    @invariant(app, collection)
    def check(write: Write) -> None:
        given = [name for name in names if write.record[name]]
        require(len(given) == 1, names[0], f"Give exactly one of {', '.join(names)}")


def transitions(app: App, collection: str, name: str, moves: Mapping[str, Sequence[str]]) -> None:
    """Limit a field's changes. `moves` maps a state, or `""` if new, to those that may follow."""
    defaults(app, collection, **{name: moves[""][0]})
    stages(app, collection).moves[name] = {state: list(moves[state]) for state in moves}

    @invariant(app, collection)
    def check(write: Write) -> None:
        if write.changed(name):
            old, new = write.before[name] if write.before else "", write.record[name]
            allowed = moves.get(old, ())
            options = f"it can be {' or '.join(allowed)}" if allowed else "that is final"
            move = f"go from {old} to {new}" if old else f"start as {new}"
            require(new in allowed, name, f"The {name} cannot {move}; {options}")


def acyclic(app: App, collection: str, parent: str = "parent", *, node: str = "id") -> None:
    """Refuse a row that is its own ancestor. In a table of edges, `node` is the child's field."""
    needs(app, collection, parent, node)
    up, down = quote(parent), quote(node)
    reaches_node = f"""
        WITH RECURSIVE above(node) AS (
            VALUES (:parent)
            UNION
            SELECT edge.{up} FROM {quote(collection)} AS edge
            JOIN above ON edge.{down} = above.node WHERE edge.id != :id
        )
        SELECT 1 FROM above WHERE node = :node LIMIT 1
    """

    @invariant(app, collection)
    def check(write: Write) -> None:
        record = write.record
        if record[parent] and write.changed(parent, node):
            ends = {"id": record.id, "parent": record[parent], "node": record[node]}
            require(not app.sql(reaches_node, ends), parent, f"That {parent} would make a loop")
