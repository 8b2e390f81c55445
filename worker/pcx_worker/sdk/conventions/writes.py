"""Decorators that add an app's own steps to a collection's saves. See `records/stages.py`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from pcx_worker.app import App
from pcx_worker.errors import ForbiddenError
from pcx_worker.records import stages as record_stages
from pcx_worker.records.stages import Stages, Step, refusal
from pcx_worker.sdk.conventions.needs import needs

if TYPE_CHECKING:
    Write = record_stages.Write[App]
else:
    Write = record_stages.Write

S = TypeVar("S", bound=Step)


def stages(app: App, collection: str) -> Stages:
    needs(app, collection)
    return app.stages.setdefault(collection, Stages())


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


def require(condition: object, field_name: str, message: str, *, amount: int | None = None) -> None:
    """Unless `condition` holds, refuse the write with 400 and show `message` at the field.

    `amount` is a number of minor units in the message, which a form then shows as money.
    """
    if not condition:
        raise refusal(field_name, message, None if amount is None else {"amount": amount})


def permit(condition: object, message: str) -> None:
    """Unless `condition` holds, refuse the write with 403."""
    if not condition:
        raise ForbiddenError(message)
