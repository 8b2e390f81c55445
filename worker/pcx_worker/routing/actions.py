"""What a route does. That decides who may call it, its rate limit and its thread pool."""

from typing import Literal

from msgspec import Struct

Kind = Literal["open", "read", "write_records", "write", "login", "administer", "undeclared"]
"""`open` touches no record. `write_records` writes only through `WriteRequest`, which checks the
scope for each collection. `write` may write anything, as an app's own route does."""
Pool = Literal["read", "write", "sql", "login", "outbound", "health"]


class Action(Struct, frozen=True):
    """The kind of work that a route does."""

    kind: Kind
    pool: Pool = "read"
    labels: tuple[str, ...] = ()
    """What a rate limit's label, such as `posts:create`, calls it."""
    waits_for_lock: bool = False
    """Whether it waits at a closed write gate before it starts. Others wait only if they write."""


def read(*labels: str) -> Action:
    return Action("read", "read", labels)


def write(*labels: str) -> Action:
    """The action of a route that writes records of the collections that the request names."""
    return Action("write_records", "write", labels, waits_for_lock=True)


def login(pool: Pool, *labels: str) -> Action:
    """The action of a route that logs in, or changes how an account logs in."""
    return Action("login", pool, labels, waits_for_lock=pool == "write")


UNDECLARED = Action("undeclared")
OPEN = Action("open")
HEALTH = Action("open", "health")
READ = read()
QUERY = Action("read", "sql")
RECORD_WRITES = write()
WRITE = Action("write", "write", waits_for_lock=True)
ADMIN_READ = Action("administer")
ADMIN_WRITE = Action("administer", "write", waits_for_lock=True)
