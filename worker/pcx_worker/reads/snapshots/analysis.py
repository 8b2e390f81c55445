"""Splits a filter into what depends on the account and what depends on the row.

A filter is read as AND, OR and NOT over terms. SQLite itself classifies each term, by whether it
compiles without the row, or without the other tables. The result only says which rows two accounts
may disagree on. Whether a row is visible is always decided by the whole filter.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any, Literal

import apsw
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from pcx_worker.reads.snapshots.conditions import (
    Tokens,
    is_enclosed,
    names_a_table,
    split,
    top_level,
)
from pcx_worker.reads.snapshots.filters import Filter
from pcx_worker.reads.sql import text
from pcx_worker.reads.sql.policy import harden
from pcx_worker.store.sql import quote

MAX_KEYS = 50_000
Bindings = Mapping[str, Any]
Keys = frozenset[str | int | None]

_SUBQUERY = ("select", "with", "values")
# With these, a subquery may give other rows, or compare otherwise, alone than inside its filter.
_CONTEXTUAL = frozenset(("limit", "group", "over", "collate"))
# SQLite may convert such a text before it compares, so it does not name its rows exactly.
_INEXACT = re.compile(r"\s*[-+]?\.?\d[\d.eE+-]*\s*\Z|.*\x00", re.DOTALL)


class Term(Struct, frozen=True):
    kind: Literal["row", "account", "keys", "opaque"]
    """A test of the row alone, of the account alone, of a column against a set, or any other."""
    sql: str
    """For `keys`, the query that gives the set."""
    column: str = ""
    negated: bool = False


class Group(Struct, frozen=True):
    all_of: bool
    parts: tuple["Group | Term", ...]


class KeySet(Struct, frozen=True):
    column: str
    negated: bool
    keys: Keys
    subject: str = ""
    """The table that has the column, if it is that of the record which a row is about."""


class Access(Struct, frozen=True):
    """Everything about an account that decides which rows of one table it sees."""

    form: str
    """The filter as it stands once the tests of the account alone are answered."""
    sets: tuple[KeySet, ...] = ()
    opaque: bool = False
    """Whether a change of another table can alter the rows without altering this value."""

    def difference(self, other: "Access") -> list[KeySet] | None:
        """The keys of all rows that just one of the two may see, or None if it can be any row."""
        if self.form != other.form:
            return None
        differing = [
            replace(ours, keys=keys)
            for ours, theirs in zip(self.sets, other.sets, strict=True)
            if (keys := ours.keys ^ theirs.keys)
        ]
        keys_named = (key for each in differing for key in each.keys)
        exact = all(isinstance(key, str) and not _INEXACT.match(key) for key in keys_named)
        return differing if exact else None

    def following(self, subjects: Mapping[str, "Access"]) -> "Access":
        """The access to rows that also need a visible record in one of these tables."""
        forms = self.form, {name: each.form for name, each in subjects.items()}
        sets = (replace(s, subject=name) for name, each in subjects.items() for s in each.sets)
        return Access(
            hashlib.sha256(msgspec.json.encode(forms)).hexdigest(),
            (*self.sets, *sets),
            any(each.opaque for each in (self, *subjects.values())),
        )


NO_ACCESS = Access(str(False))


class Evaluator:
    """Works out one account's access to tables. It runs each distinct term once."""

    def __init__(self, bindings: Bindings) -> None:
        self._bindings = bindings
        self._conditions: dict[str, bool | None] = {}
        self._sets: dict[str, Keys | None] = {}

    def access(self, connection: apsw.Connection, root: Group | Term) -> Access:
        rest = self._fold(connection, root)
        if isinstance(rest, bool):
            return Access(str(rest))
        sets: list[KeySet] = []
        opaque: list[object] = []
        for term in _terms(rest):
            keys = self._keys(connection, term.sql) if term.kind == "keys" else None
            if keys is not None:
                sets.append(KeySet(term.column, term.negated, keys))
            elif term.kind != "row":
                used = [each for each in self._bindings.items() if f":{each[0]}" in term.sql]
                opaque.append((term, used))
        form = hashlib.sha256(msgspec.json.encode((rest, opaque))).hexdigest()
        return Access(form, tuple(sets), bool(opaque))

    def _fold(self, connection: apsw.Connection, node: Group | Term) -> Group | Term | bool:
        # With every NOT inside a term, NULL and false hide a row alike.
        if isinstance(node, Term):
            holds = self._holds(connection, node.sql) if node.kind == "account" else None
            return node if holds is None else holds
        parts = []
        for part in node.parts:
            folded = self._fold(connection, part)
            if not isinstance(folded, bool):
                parts.append(folded)
            elif folded != node.all_of:
                return folded
        return Group(node.all_of, tuple(parts)) if parts else node.all_of

    def _holds(self, connection: apsw.Connection, sql: str) -> bool | None:
        if sql not in self._conditions:
            try:
                found = connection.execute(f"SELECT 1 WHERE {sql}", self._bindings).fetchall()
                self._conditions[sql] = bool(found)
            except (apsw.SQLError, apsw.TooBigError):
                # The whole filter may never come to this term.
                self._conditions[sql] = None
        return self._conditions[sql]

    def _keys(self, connection: apsw.Connection, sql: str) -> Keys | None:
        if sql not in self._sets:
            self._sets[sql] = None
            try:
                count, others, listed = connection.execute(_listing(sql), self._bindings).get
                if count <= MAX_KEYS and not others:
                    self._sets[sql] = frozenset(msgspec.json.decode(listed))
            except (apsw.SQLError, apsw.TooBigError, UnicodeDecodeError):
                return None
        return self._sets[sql]


def analyse(source: Filter) -> Group | Term:
    """The filter's terms. One that cannot be split is a single opaque term."""
    columns = {column.name.lower() for column in source.table.columns}
    if source.uses_clock or columns & {"true", "false"}:
        return Term("opaque", source.predicate)
    with closing(apsw.Connection(":memory:")) as scratch:
        harden(scratch)
        for table in {table.name: table for table in source.reads}.values():
            scratch.execute(table.create("main"))
        return _Parser(source, scratch).parse(list(text.tokens(source.predicate)), negated=False)


class _Parser:
    def __init__(self, source: Filter, scratch: apsw.Connection) -> None:
        self._source = source
        self._scratch = scratch
        self._columns = {column.name.lower(): column.name for column in source.table.columns}
        row = ", ".join(f"NULL AS {quote(name)}" for name in self._columns.values())
        self._row = f"(SELECT {row}) AS {quote(source.table.name)}"

    def parse(self, tokens: Tokens, *, negated: bool) -> Group | Term:
        for operator in ("or", "and"):
            if len(parts := split(tokens, operator)) > 1:
                parsed = tuple(self.parse(part, negated=negated) for part in parts)
                return Group((operator == "and") != negated, parsed)
        words = [token[0].lower() for token in tokens]
        if "case" not in (words[position] for position in top_level(tokens)):
            if words[0] == "not":
                return self.parse(tokens[1:], negated=not negated)
            if is_enclosed(tokens) and words[1] not in _SUBQUERY:
                return self.parse(tokens[1:-1], negated=negated)
        return self._term(tokens, set(words), negated=negated)

    def _term(self, tokens: Tokens, words: set[str], *, negated: bool) -> Term:
        sql = f"{'NOT ' if negated else ''}({self._text(tokens)})"
        if words & _CONTEXTUAL and words & set(_SUBQUERY):
            return Term("opaque", sql)
        if self._compiles(f"SELECT 1 WHERE {sql}"):
            return Term("account", sql)
        reads_nothing = ":" not in words and not words & set(_SUBQUERY)
        if reads_nothing and not names_a_table(tokens):
            if self._compiles(f"SELECT 1 FROM {self._row} WHERE {sql}"):
                return Term("row", sql)
        elif keyed := self._keyed(tokens, negated=negated):
            return keyed
        return Term("opaque", sql)

    def _keyed(self, tokens: Tokens, *, negated: bool) -> Term | None:
        """Recognises `column [NOT] IN (subquery)`, and `column = :name` either way round."""
        if len(tokens) > 3 and tokens[0][0] == ":" and tokens[2][0] == "=":
            tokens = [*tokens[3:], tokens[2], *tokens[:2]]
        if len(tokens) > 2 and tokens[1][0] == ".":
            tokens = tokens[2:]
        (name,) = text.words(tokens[0][0])
        if tokens[0][0][0] == "'" or name not in self._columns or name.upper() == "NULL":
            return None
        rest = [token[0].lower() for token in tokens[1:]]
        if len(rest) == 3 and rest[:2] == ["=", ":"]:
            query = f"SELECT :{tokens[-1][0]}"
        else:
            start = 3 if rest[:1] == ["not"] else 2
            inner = tokens[start:]
            if len(inner) < 3 or rest[start - 2] != "in" or rest[start] not in _SUBQUERY:
                return None
            if not is_enclosed(inner):
                return None
            query, negated = self._text(inner[1:-1]), negated != (start == 3)
        if not self._compiles(_listing(query)):
            return None
        return Term("keys", query, self._columns[name], negated)

    def _text(self, tokens: Tokens) -> str:
        return self._source.predicate[tokens[0].start() : tokens[-1].end()]

    def _compiles(self, sql: str) -> bool:
        try:
            self._scratch.execute(sql, defaultdict(str), explain=2, can_cache=False).fetchall()
        except apsw.SQLError:
            return False
        return True


def _listing(query: str) -> str:
    key = "iif(typeof(value) = 'text', concat(value), value)"
    return (
        f"WITH `$keys`(value) AS (\n{query}\n) SELECT count(*), "
        f"count(*) FILTER (WHERE typeof(value) IN ('real', 'blob')), json_group_array({key}) "
        f"FROM (SELECT value FROM `$keys` LIMIT {MAX_KEYS + 1})"
    )


def _terms(node: Group | Term) -> Iterator[Term]:
    if isinstance(node, Term):
        yield node
    else:
        for part in node.parts:
            yield from _terms(part)
