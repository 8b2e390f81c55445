"""Checks the config's row filters, and works out what each depends on."""

import re

import apsw
from msgspec import Struct
from msgspec.structs import replace

from pcx_worker.config import ConfigError
from pcx_worker.config.sets import Sets
from pcx_worker.reads.sql import text
from pcx_worker.reads.sql.messages import Rejected, TableShape
from pcx_worker.reads.sql.mirror import Mirror, Statement
from pcx_worker.reads.sql.policy import (
    CLOCK_FUNCTIONS,
    MAX_SQL_BYTES,
    RANDOM_FUNCTIONS,
    TABLE_FUNCTIONS,
)
from pcx_worker.records.filters.policy import REQUESTER as REQUESTER
from pcx_worker.sqltext import tokenize
from pcx_worker.store.sql import quote

_ROW_UNDER_TEST = "row of "
# Any of these characters would go on the parameter's name.
_PARAMETER = re.compile(rf":{REQUESTER}(?![\w$(:]|[^\x00-\x7f])")
_ANY_PARAMETER = re.compile(r".\w*")


class Filter(Struct, frozen=True):
    """The condition that selects the rows of a table that an account may see."""

    table: TableShape
    predicate: str
    """Complete SQL, in parentheses. Each set is written out as an uncorrelated subquery."""
    reads: frozenset[TableShape]
    """The tables that it reads besides the row under test, which may include its own."""
    uses_clock: bool
    follows: "Follows | None" = None
    """The parts of `predicate`, if it hides each row along with the record that it is about."""

    def narrowed(self, other: "Filter") -> "Filter":
        """Both conditions. If one follows a record, so does the result."""
        follows = None
        if self.follows:
            follows = replace(self.follows, own=self.follows.own.narrowed(other))
        elif other.follows:
            follows = replace(other.follows, own=self.narrowed(other.follows.own))
        return Filter(
            self.table,
            f"{self.predicate} AND {other.predicate}",
            self.reads | other.reads,
            self.uses_clock or other.uses_clock,
            follows,
        )


class Follows(Struct, frozen=True):
    """A filter that is its `own` condition, and that of the record whose id is in `column`."""

    own: Filter
    column: str
    subjects: tuple[Filter, ...]
    """The filters of the tables that can hold the record."""
    superseding: str
    """The condition on a row that hides the earlier ones about its record, or "" if none does."""


class FilterCompiler:
    def __init__(
        self, tables: dict[str, TableShape], listed: dict[str, list[str]], sets: Sets
    ) -> None:
        self._sets = sets
        self._checked_sets: set[str] = set()
        self._tables = {table.name: table for table in tables.values()}
        self._lost = {
            table.name: {name.lower() for name in listed[key]}
            - {column.name.lower() for column in table.columns}
            for key, table in tables.items()
        }
        # The row under test gets a table of its own, so that a second read of its table stands out.
        bare = [
            TableShape(prefix + table.name, table.columns)
            for table in tables.values()
            for prefix in ("", _ROW_UNDER_TEST)
        ]
        self._mirror = Mirror(bare, MAX_SQL_BYTES)

    def compile(self, table: TableShape, predicate: str, key: str) -> Filter:
        """Checks a condition on the table's row, and writes its sets out as subqueries."""
        expanded = self._sets.expand(predicate, key)
        for name in expanded.sets:
            self.compile_set(name)
        subject = _ROW_UNDER_TEST + table.name
        enclosed = f"(\n{expanded.sql}\n)"
        select = f"SELECT 1 FROM {quote(subject)} AS {quote(table.name)} WHERE {enclosed}"
        statement = self._vet(select, expanded.sql, key, "predicate")
        reads = statement.indexes.keys() - {subject}
        self._require_whole({table.name, *reads}, expanded.sql, key)
        return Filter(
            table,
            enclosed,
            frozenset(self._tables[name] for name in reads),
            bool(statement.functions & CLOCK_FUNCTIONS),
        )

    def compile_set(self, name: str) -> str:
        """Checks a set, and returns its query with the other sets written out.

        It is checked alone, so none of its names can refer to the row of a filter that uses it.
        """
        query = self._sets.query(name)
        for each in (*query.sets, name):
            if each not in self._checked_sets:
                key, sql = f"snapshot.sets.{each}", self._sets.query(each).sql
                if _first_word(sql) not in ("select", "with", "values"):
                    raise ConfigError(
                        key, 'a set is a query. Write "SELECT id FROM ... WHERE ...".'
                    )
                statement = self._vet(f"SELECT 1 FROM (\n{sql}\n)", sql, key, "SELECT")
                self._require_whole(set(statement.indexes), sql, key)
                self._checked_sets.add(each)
        return query.sql

    def _vet(self, select: str, written: str, key: str, kind: str) -> Statement:
        try:
            _check_text(written)
            statement = self._mirror.vet(select, {REQUESTER: ""})
        except (Rejected, apsw.Error) as error:
            cause = str(error).replace(_ROW_UNDER_TEST, "").rstrip(".")
            raise ConfigError(
                key,
                f"{cause}{'' if cause.endswith('?') else '.'} Write one {kind} over the columns "
                "in tables and policyTables, with :requester as its only parameter.",
            ) from None
        if statement.functions & RANDOM_FUNCTIONS:
            raise ConfigError(key, "access cannot be random. Remove the random function.")
        # Filters also run on connections that lack these, and they vary with Unicode's version.
        if used := statement.functions & {"fold", "sort_key"}:
            remedy = "Compare ids, or use lower()."
            raise ConfigError(key, f"access cannot depend on {min(used)}(). {remedy}")
        return statement

    def _require_whole(self, tables: set[str], written: str, key: str) -> None:
        # With a column gone, its name could fall through to one of another table.
        for name in sorted(tables):
            if name not in self._tables or self._lost[name] & text.words(written):
                raise ConfigError(key, f"it needs a part of {name} that is gone. Restore that.")


def _first_word(sql: str) -> str:
    return next((token[0].lower() for token in tokenize(sql) if token.lastgroup != "blank"), "")


def _check_text(predicate: str) -> None:
    if remedy := text.typographic_remedy(predicate):
        raise Rejected(f"it holds a character that is not SQL. {remedy}")
    depth = 0
    for token in text.tokens(predicate):
        word = token[0]
        depth += {"(": 1, ")": -1}.get(word, 0)
        if depth < 0 or word == ";":
            raise Rejected("this is more than one expression")
        if word[0] in "?@$#" or (word == ":" and not _PARAMETER.match(predicate, token.start())):
            name = _ANY_PARAMETER.match(predicate, token.start())
            raise Rejected(f"it has another parameter, {name[0] if name else word}")
    if used := text.words(predicate) & set(TABLE_FUNCTIONS):
        raise Rejected(f"a filter cannot use {min(used)}")
