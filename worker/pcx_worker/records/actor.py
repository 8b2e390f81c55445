"""The account on whose behalf the current thread writes."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from pcx_worker.records.record import Record

ACCOUNTS = "users"
DIRECTORY = "user_directory"

_actor: ContextVar[str] = ContextVar("actor", default="")


def current_actor() -> str:
    """Returns the acting account's id: empty for a superuser, a guest, a migration or a job."""
    return _actor.get()


@contextmanager
def acting_as(account: Record | None) -> Iterator[None]:
    """Attribute the block's writes to `account`. The record routes do this by themselves."""
    is_account = account is not None and account.collection.name == ACCOUNTS
    previous = _actor.set(account.id if account and is_account else "")
    try:
        yield
    finally:
        _actor.reset(previous)
