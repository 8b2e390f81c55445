"""An open transaction, its callbacks, and the observers of all transactions."""

from collections.abc import Callable
from typing import Any, Protocol

import apsw


class Transaction:
    __slots__ = ("_on_commit", "_on_rollback", "connection", "state")

    def __init__(self, connection: apsw.Connection) -> None:
        self.connection = connection
        self.state: dict[object, Any] = {}
        self._on_commit: list[Callable[[], object]] = []
        self._on_rollback: list[Callable[[BaseException], object]] = []

    def after_commit(self, callback: Callable[[], object]) -> None:
        """Run once the commit is on disk and the write connection is free."""
        self._on_commit.append(callback)

    def after_rollback(self, callback: Callable[[BaseException], object]) -> None:
        """Run with the cause, once the write connection is free."""
        self._on_rollback.append(callback)

    def report(self, failure: BaseException | None) -> None:
        """Run every callback of the outcome, even if one raises; then raise the first error."""
        errors = []
        for callback in self._on_rollback if failure else self._on_commit:
            try:
                callback(*([failure] if failure else []))
            except Exception as error:
                errors.append(error)
        if errors and not failure:
            raise errors[0]


class Observer(Protocol):
    """An object that is told of each transaction, on its thread, with the connection held."""

    def began(self, connection: apsw.Connection) -> None: ...

    def committing(self, connection: apsw.Connection) -> None:
        """Called just before COMMIT. It may still write; an exception rolls everything back."""

    def ended(self, connection: apsw.Connection, committed: bool) -> None: ...
