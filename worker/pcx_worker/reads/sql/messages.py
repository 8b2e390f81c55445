"""What the worker and a runner say to each other."""

import socket
from typing import Literal

from msgspec import Struct

Value = int | float | str | None
Params = list[Value] | dict[str, Value]
Outcome = Literal["ok", "rejected", "too_large", "timeout", "stale", "busy", "failed"]

_LENGTH_BYTES = 4


class ColumnShape(Struct, frozen=True):
    name: str
    type: str
    collation: str


class IndexShape(Struct, frozen=True):
    name: str
    unique: bool
    definition: str
    """From the name onwards: `name ON table (...)`."""

    def create(self, schema: str) -> str:
        return f"CREATE {'UNIQUE ' if self.unique else ''}INDEX {schema}.{self.definition}"


class TableShape(Struct, frozen=True):
    """The exposed part of a table."""

    name: str
    columns: tuple[ColumnShape, ...]
    indexes: tuple[IndexShape, ...] = ()
    has_hidden_index: bool = False
    """Whether an index with an unexposed column exists, or could be made up by the planner."""


class Rules(Struct, frozen=True):
    tables: tuple[TableShape, ...]
    schema_version: int
    max_rows: int
    max_bytes: int


class Location(Struct, frozen=True):
    """The database to run on. A runner keeps it open for as long as the key stays the same."""

    key: str
    path: bytes = b""
    image: bytes = b""
    shared: bool = False
    """The app's own database, rather than a copy that holds nothing hidden."""


class Job(Struct):
    sql: str
    params: Params
    seconds: float = 0.0
    csv: bool = False
    raw: bool = False
    suffix: bytes = b""
    """More members for the JSON answer, starting with a comma."""
    vet_only: bool = False
    rules: Rules | None = None
    """Sent, like `location`, only when the runner does not have it yet."""
    location: Location | None = None


class Reply(Struct):
    outcome: Outcome
    message: str = ""
    body: bytes = b""
    rows: int = 0
    truncated: bool = False
    tables: frozenset[str] = frozenset()
    spans: tuple[tuple[str, float, float], ...] = ()
    retiring: bool = False


class Rejected(Exception):
    """The statement is at fault. The text goes to the client."""


def send(channel: socket.socket, payload: bytes) -> None:
    channel.sendall(len(payload).to_bytes(_LENGTH_BYTES) + payload)


def receive(channel: socket.socket) -> memoryview:
    """One message. The two sides take turns, so a read never runs into the next one."""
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
