"""Scopes: what a grant allows, and the limits that hold while a grant's request runs."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import apsw

from pcx_worker.access.caller import WRITE, Caller
from pcx_worker.errors import ForbiddenError
from pcx_worker.records.collection import Collection
from pcx_worker.records.record import Record
from pcx_worker.records.repository import RowWrite
from pcx_worker.store.transaction import Transaction

NO_CREDENTIALS = (
    "A grant cannot add an account, delete its own, or change a login. Use your own login"
)
_LOGIN_TABLES = ("_otps", "_externalAuths")


class ScopeError(ForbiddenError):
    """A grant does not allow the request. `needed` is the scope that would, if there is one."""

    def __init__(self, message: str, needed: str = "") -> None:
        challenge = 'Bearer error="insufficient_scope"'
        if needed:
            challenge += f', scope="read {needed}"'
        super().__init__(message, headers={"www-authenticate": challenge})
        self.data = {"scope": {"code": "insufficient_scope", "message": self.message}}


def require_write_scope(caller: Caller | None, collection: Collection) -> None:
    """Raise ScopeError if the caller's grant does not allow writes to the collection."""
    if caller is None or not caller.grant:
        return
    # These hold the links to other logins, and the mailed codes.
    if collection.system:
        raise ScopeError(NO_CREDENTIALS)
    if not caller.may_write(collection.name):
        needed = f"{WRITE}:{collection.name}"
        message = f"This grant cannot write to {collection.name}: it lacks the scope {needed}"
        raise ScopeError(message, needed)


def refuse_credentials(caller: Caller | None, record: Record) -> None:
    """Raise ScopeError if a grant is about to save a way to log in, which would outgrow it."""
    if not (caller and caller.grant and record.collection.is_auth):
        return
    stored = record.original()
    if (
        record.is_new
        or any(record.new_passwords.values())
        or any(record.get(name) != stored.get(name) for name in ("tokenKey", *_identities(record)))
    ):
        raise ScopeError(NO_CREDENTIALS)


def _identities(account: Record) -> tuple[str, ...]:
    return "email", *account.collection.password_auth.identity_fields


class _Thread(threading.local):
    caller: Caller | None = None
    may_write = True


_thread = _Thread()


@contextmanager
def confined(caller: Caller | None, *, may_write: bool) -> Iterator[None]:
    """Hold all code on this thread, an app's own included, to the caller's grant."""
    outer = _thread.caller, _thread.may_write
    _thread.caller, _thread.may_write = caller, may_write
    try:
        yield
    finally:
        _thread.caller, _thread.may_write = outer


def unconfined() -> AbstractContextManager[None]:
    """Lift the limits for the server's own upkeep, such as repairing an index for a search."""
    return confined(None, may_write=True)


def confined_caller() -> Caller | None:
    """The caller whose grant confines this thread."""
    return _thread.caller


class WriteGuard:
    """Rolls back what a confined thread may not write. It observes every transaction."""

    def __init__(self) -> None:
        self._before = 0, 0

    def began(self, connection: apsw.Connection) -> None:
        if not _thread.may_write:
            self._before = _changes(connection)

    def committing(self, connection: apsw.Connection) -> None:
        if not _thread.may_write and _changes(connection) != self._before:
            raise ScopeError(f"This request writes, and the grant lacks the scope {WRITE}", WRITE)

    def ended(self, connection: apsw.Connection, committed: bool) -> None:
        return

    def check_row(self, _: Transaction, write: RowWrite) -> None:
        """Keep an app's routes and hooks from giving a grant a login, to any account."""
        if _thread.caller and _changes_a_login(_thread.caller, write):
            raise ScopeError(NO_CREDENTIALS)


def _changes_a_login(caller: Caller, write: RowWrite) -> bool:
    record, before, own = write.record, write.before, caller.account
    if write.action == "delete":
        return (record.collection.id, record.id) == (own.collection.id, own.id)
    if not record.collection.is_auth:
        return record.collection.name in _LOGIN_TABLES
    names = record.touched & {"password", *_identities(record)}
    return before is None or any(record.columns[name] != before.columns[name] for name in names)


def _changes(connection: apsw.Connection) -> tuple[int, int]:
    return connection.total_changes(), connection.execute("PRAGMA schema_version").get
