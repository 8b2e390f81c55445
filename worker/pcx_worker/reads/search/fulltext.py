"""The FTS5 table of an index, shared or private, and how text enters and leaves it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import apsw

from pcx_worker.reads.search import words
from pcx_worker.store.sql import quote

FORMAT_VERSION = 2


@dataclass(frozen=True, slots=True)
class FullText:
    """An FTS5 table of terms, over a table that has the text under the same rowids.

    Each indexed column has two in FTS5, one of folded words and one of stems. The table keeps no
    content, so a removal needs the old text. That keeps BM25's statistics exactly those of a new
    index, which `contentless_delete` would not.
    """

    schema: str
    name: str
    text_table: str
    id_column: str
    text_columns: tuple[str, ...]
    language: str
    analyzed: bool = True
    """False for an app's own table, which holds the text as it is, after its id."""

    @property
    def table(self) -> str:
        return f"{self.schema}.{quote(self.name)}"

    @property
    def terms(self) -> str:
        """A table that lists the terms in order."""
        return f"{self.schema}.{quote(self.name + '_terms')}"

    @property
    def text(self) -> str:
        return f"{self.schema}.{quote(self.text_table)}"

    def create(self, connection: apsw.Connection) -> None:
        connection.execute(
            f"CREATE VIRTUAL TABLE {self.table} "
            f"USING fts5({self._columns()}, content='', tokenize='ascii');"
            f"CREATE VIRTUAL TABLE {self.terms} USING fts5vocab({quote(self.name)}, instance)",
            can_cache=False,
        )

    def add(self, connection: apsw.Connection, rows: Iterable[Any]) -> None:
        """Indexes rows of a rowid and the text columns. It is quickest in the order of rowids."""
        self._write(connection, "NULL", rows)

    def remove(self, connection: apsw.Connection, rows: Iterable[Any]) -> None:
        """Takes out rows, which must be exactly as they were added."""
        self._write(connection, "'delete'", rows)

    def bm25(self, weights: list[float]) -> str:
        listed = [*weights, *weights] if self.analyzed else [0, *weights]
        return f"bm25({quote(self.name)}, {', '.join(map(repr, listed))})"

    def _write(self, connection: apsw.Connection, command: str, rows: Iterable[Any]) -> None:
        marks = ", ?" * 2 * len(self.text_columns)
        connection.executemany(
            f"INSERT INTO {self.table} ({quote(self.name)}, rowid, {self._columns()}) "
            f"VALUES ({command}, ?{marks})",
            self._entries(rows),
        )

    def _entries(self, rows: Iterable[Any]) -> Iterator[tuple[Any, ...]]:
        analyzer = words.Analyzer(self.language)
        for rowid, *values in rows:
            folded, stems = zip(*(analyzer.terms(text_of(each)) for each in values), strict=True)
            yield rowid, *folded, *stems

    def _columns(self) -> str:
        numbers = range(len(self.text_columns))
        return ", ".join(f"{kind}{number}" for kind in ("words", "stems") for number in numbers)


def version(language: str) -> str:
    """Names all that the terms depend on. An index of another version must be built again."""
    return f"v{FORMAT_VERSION}, {language}, {words.version()}"


def as_blobs(columns: Iterable[str]) -> str:
    """SQL that reads the columns for `text_of`. Another program may have stored invalid UTF-8."""
    return ", ".join(f"CAST({quote(column)} AS BLOB)" for column in columns)


def text_of(value: bytes | None) -> str:
    return (value or b"").decode(errors="replace")
