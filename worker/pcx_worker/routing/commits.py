"""Keeping a request's answer true to its commit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from pcx_worker.log import log
from pcx_worker.store.transaction import Transaction

if TYPE_CHECKING:
    from pcx_worker.app import App


@contextmanager
def standing_by(has_committed: Callable[[], bool]) -> Iterator[None]:
    """An error after the commit is logged: as an answer, it would say that nothing was written."""
    try:
        yield
    except Exception:
        if not has_committed():
            raise
        log.exception("error after the commit")


@contextmanager
def request_transaction(app: "App") -> Iterator[Transaction]:
    """A transaction that raises only if it did not commit, whatever its success hooks do."""
    commits: list[bool] = []
    with standing_by(lambda: bool(commits)), app.db.transaction() as transaction:
        transaction.after_commit(lambda: commits.append(True))
        yield transaction
