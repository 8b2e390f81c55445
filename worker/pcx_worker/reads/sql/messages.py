"""The messages between the worker and a SQL runner, and how they are sent."""

import socket
from typing import Literal

from msgspec import Struct

from pcx_worker.store.sql import quote

Value = int | float | str | None
Params = list[Value] | dict[str, Value]
Outcome = Literal["ok", "rejected", "too_large", "timeout", "stale", "busy", "changed", "failed"]

MIN_HEAP_BYTES = 64 * 1024 * 1024
HEAP_IN_LARGEST_VALUES = 16
OUT_OF_MEMORY = "the statement needs too much memory"
CURSOR_PATTERN = r"\A(|[0-9]{1,12}-[0-9a-f]{32})\Z"
_LENGTH_BYTES = 4


class ColumnShape(Struct, frozen=True):
    name: str
    type: str
    collation: str
    can_be_large: bool = False
    """Whether its field admits a value that is worth reserving memory for."""


class IndexShape(Struct, frozen=True):
    name: str
    unique: bool
    definition: str
    """The statement from the name onwards: `name ON table (...)`."""

    def create(self, schema: str) -> str:
        return f"CREATE {'UNIQUE ' if self.unique else ''}INDEX {schema}.{self.definition}"


class TableShape(Struct, frozen=True):
    """The exposed part of a table."""

    name: str
    columns: tuple[ColumnShape, ...]
    indexes: tuple[IndexShape, ...] = ()
    has_hidden_index: bool = False
    """Whether an index with an unexposed column exists, or could be made up by the planner."""

    def column_list(self) -> str:
        return ", ".join(quote(column.name) for column in self.columns)

    def create(self, schema: str) -> str:
        columns = ", ".join(
            f"{quote(column.name)} {column.type} COLLATE {quote(column.collation)}"
            for column in self.columns
        )
        return f"CREATE TABLE {schema}.{quote(self.name)} ({columns})"

    def shadowing_view(self, access: str = "") -> str:
        """SQL for a TEMP view with the table's name, which then replaces it in every statement."""
        name = quote(self.name)
        return (
            f"DROP VIEW IF EXISTS temp.{name};"
            f"CREATE TEMP VIEW {name} AS SELECT {self.column_list()} FROM main.{name} {access}"
        )


class SeriesShape(Struct, frozen=True):
    """A table whose rows each list changes to an object, and the columns that say so."""

    table: str
    within: str
    order: str
    changes: str
    whole: str


class Rules(Struct, frozen=True):
    tables: tuple[TableShape, ...]
    schema_version: int
    max_rows: int
    max_bytes: int
    series: tuple[SeriesShape, ...] = ()

    @property
    def heap_bytes(self) -> int:
        """SQLite's memory for one statement."""
        return max(MIN_HEAP_BYTES, HEAP_IN_LARGEST_VALUES * self.max_bytes)


class Location(Struct, frozen=True):
    """The database to run on. A runner keeps it open for as long as the key stays the same."""

    key: str
    path: bytes = b""
    image: bytes = b""
    shared: bool = False
    """True for the app's own database, false for a snapshot."""


class Job(Struct):
    sql: str
    params: Params
    seconds: float = 0.0
    csv: bool = False
    raw: bool = False
    suffix: bytes = b""
    """More members for the JSON answer, starting with a comma."""
    notice: str = ""
    """Advice on the statement, for the JSON answer."""
    cursor: str | None = None
    """Where the page starts, if the answer is read in pages."""
    is_frugal: bool = False
    """Whether it gets only a small part of the heap."""
    vet_only: bool = False
    translate: bool = False
    """Whether to look for the SQLite form of a statement that was refused."""
    rules: Rules | None = None
    """Sent, like `location`, only when the runner does not have it yet."""
    location: Location | None = None


class Reply(Struct):
    outcome: Outcome
    message: str = ""
    body: bytes = b""
    rows: int = 0
    truncated: bool = False
    cursor: str = ""
    tables: frozenset[str] = frozenset()
    spans: tuple[tuple[str, float, float], ...] = ()
    retiring: bool = False
    foreign: bool = False
    """Whether the statement was refused for what may be another dialect of SQL."""


class Rejected(Exception):
    """The statement was refused. The text goes to the client."""


class Unparsed(Rejected):
    """SQLite does not know the statement's syntax, or one of its functions."""


def send(channel: socket.socket, payload: bytes) -> None:
    channel.sendall(len(payload).to_bytes(_LENGTH_BYTES) + payload)


def receive(channel: socket.socket) -> memoryview:
    """Reads one message. The two sides take turns, so a read never runs into the next one."""
    chunks: list[bytes] = []
    missing = _LENGTH_BYTES
    while missing > 0:
        chunk = channel.recv(64 * 1024)
        if not chunk or (not chunks and len(chunk) < _LENGTH_BYTES):
            raise EOFError
        if not chunks:
            missing += int.from_bytes(chunk[:_LENGTH_BYTES])
        chunks.append(chunk)
        missing -= len(chunk)
    return memoryview(b"".join(chunks))[_LENGTH_BYTES:]
