"""Finds the conditions by which a statement looks rows up, so that the rest need not be copied.

Only a plain SELECT over joined tables is understood, and only its top-level comparisons. SQLite has
already accepted the statement. Leaving a condition out is always safe: it means more rows.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import apsw

from pcx_worker.reads.snapshots.conditions import (
    Tokens,
    is_enclosed,
    names_a_table,
    split,
    top_level,
)
from pcx_worker.reads.sql import text
from pcx_worker.reads.sql.messages import ColumnShape, Params, TableShape, Value
from pcx_worker.sqltext import tokenize
from pcx_worker.store.sql import quote

MAX_LENGTH = 4096
# SQLite nests them deeper than Python recurses.
MAX_PARENTHESES = 100
_UNSUPPORTED = {"with", "values", "natural", "right", "full", "using", "indexed", "window"}
_JOIN_WORDS = ("left", "outer", "inner", "cross")
_LATER_CLAUSES = ("group", "having", "order", "limit")
_OPERATOR = "(==?|<=?|>=?)"
# C stands for a column, and V for a value.
_COMPARISON = re.compile(rf"C{_OPERATOR}V|V{_OPERATOR}C|Cin\(V(,V)*\)|CbetweenVandV")
_EQUALITY = re.compile("C==?C")
_NAME = re.compile(r'[a-z_]\w*|"\w+"|`\w+`|\[\w+\]', re.ASCII | re.IGNORECASE)


class Lookup(NamedTuple):
    """A condition that every row of the table meets if it affects the answer."""

    table: str
    sql: str
    after: str = ""
    """The table whose rows in `copy` the condition reads, if any."""


class _Column(NamedTuple):
    table: str
    shape: ColumnShape


class _Source(NamedTuple):
    """A table in the FROM clause."""

    table: TableShape
    alias: str
    optional: bool
    on: Tokens


def lookups_in(
    sql: str, tables: Sequence[TableShape], columns: Mapping[str, set[str]]
) -> list[Lookup]:
    """The statement's lookups on these columns of each table. Run them with `named` values."""
    if len(sql) > MAX_LENGTH or not (tokens := _with_named_parameters(sql)):
        return []
    words = [token[0].lower() for token in tokens]
    outer = [position for position in top_level(tokens) if words[position] == "from"]
    if (
        words[0] != "select"
        or words.count("select") > 1
        or words.count("(") > MAX_PARENTHESES
        or len(outer) != 1
        or _UNSUPPORTED.intersection(words)
        or names_a_table(tokens)
    ):
        return []
    body, _ = _cut(tokens[outer[0] + 1 :], _LATER_CLAUSES)
    joined, where = _cut(body, ("where",))
    sources = list(_sources(joined, tables))
    known = [source for source in sources if source]
    # A table that is read twice needs the rows of both readings.
    if not len(sources) == len({s.table.name for s in known}) == len({s.alias for s in known}):
        return []
    found = list(_lookups(where, known, columns))
    for count, source in enumerate(known, 1):
        for lookup in _lookups(source.on, known[:count], columns):
            # A LEFT JOIN keeps the other tables' rows that fail its condition.
            if not source.optional or lookup.table == source.table.name:
                found.append(lookup)
    return found


def named(params: Params) -> dict[str, Value]:
    """A statement's values, under the names that its lookups use."""
    if isinstance(params, dict):
        return {f"n{name}": value for name, value in params.items()}
    return {f"p{number}": value for number, value in enumerate(params, 1)}


def _with_named_parameters(sql: str) -> Tokens:
    """The tokens, with one for each parameter. There are none if SQLite may see others."""
    parts: list[str] = []
    for token in tokenize(text.only_statement(sql)):
        if parts[-1:] == [":"] or (parts[-1:] == ["?"] and token.lastgroup == "constant"):
            parts[-1] += token[0]
        else:
            parts.append(token[0])
    marks = {part[0] for part in parts} & set("?:$@#")
    if marks not in (set(), {"?"}, {":"}):
        return []
    highest = 0
    for position, part in enumerate(parts):
        if part[0] == ":":
            # To SQLite, `:a::b` and `:a(b)` are each one name.
            if not re.fullmatch(r":\w+", part) or parts[position + 1 : position + 2] == ["("]:
                return []
            parts[position] = f" $n{part[1:]} "
        elif part[0] == "?":
            if not re.fullmatch(r"\?[0-9]*", part):
                return []
            number = int(part[1:] or highest + 1)
            parts[position], highest = f" $p{number} ", max(highest, number)
    return list(text.tokens("".join(parts)))


def _cut(tokens: Tokens, words: Sequence[str]) -> tuple[Tokens, Tokens]:
    """What comes before and after the first of these words outside parentheses."""
    for position in top_level(tokens):
        if tokens[position][0].lower() in words:
            return tokens[:position], tokens[position + 1 :]
    return tokens, []


def _name(token: re.Match[str]) -> str:
    return token[0].strip('"`[]').lower() if _NAME.fullmatch(token[0]) else ""


def _sources(tokens: Tokens, tables: Sequence[TableShape]) -> Iterator[_Source | None]:
    """Each item of a FROM clause, or None for one that is not just a table."""
    by_name, optional = {table.name.lower(): table for table in tables}, False
    while tokens:
        item, tokens = _cut(tokens, (",", "join"))
        join = set()
        while tokens and item and item[-1][0].lower() in _JOIN_WORDS:
            join.add(item[-1][0].lower())
            item = item[:-1]
        head, on = _cut(item, ("on",))
        names = [_name(token) for token in head]
        plain = len(names) in (1, 2) or (len(names) == 3 and names[1] == "as")
        if plain and all(names) and names[0] in by_name and names[-1] != "as":
            yield _Source(by_name[names[0]], names[-1], optional, on)
        else:
            yield None
        optional = "left" in join


def _lookups(
    condition: Tokens, sources: Sequence[_Source], columns: Mapping[str, set[str]]
) -> Iterator[Lookup]:
    """Each of these comparisons fails for NULL, so a LEFT JOIN's empty row cannot pass it."""
    for term in _conjuncts(condition):
        parts = list(_parts(term, sources))
        form = "".join(letter for letter, _ in parts)
        found = [part for _, part in parts if isinstance(part, _Column)]
        if _COMPARISON.fullmatch(form):
            if found[0].shape.name in columns[found[0].table]:
                written = (quote(p.shape.name) if isinstance(p, _Column) else p for _, p in parts)
                yield Lookup(found[0].table, " ".join(written))
        elif _EQUALITY.fullmatch(form):
            for ours, theirs in (found, reversed(found)):
                if ours.shape.name in columns[ours.table] and _compare_alike(ours, theirs):
                    keys = f"SELECT {quote(theirs.shape.name)} FROM copy.{quote(theirs.table)}"
                    yield Lookup(ours.table, f"{quote(ours.shape.name)} IN ({keys})", theirs.table)


def _conjuncts(tokens: Tokens) -> Iterator[Tokens]:
    if tokens and len(split(tokens, "or")) == 1:
        for part in split(tokens, "and"):
            yield from _conjuncts(part[1:-1]) if part and is_enclosed(part) else [part]


def _parts(term: Tokens, sources: Sequence[_Source]) -> Iterator[tuple[str, str | _Column]]:
    """Each operand and operator, after the letters that stand for it in the patterns."""
    position = 0
    while position < len(term):
        token, after = term[position], [each[0] for each in term[position + 1 : position + 3]]
        word, length = token[0], 1
        if token.lastgroup == "constant" or word[0] in "'$":
            yield "V", word
        elif word in "<>=" and after[:1] == ["="]:
            yield word + "=", word + "="
            length = 2
        elif word in "<>=()," or word.lower() in ("in", "between", "and"):
            yield word.lower(), word
        else:
            length = 3 if len(after) == 2 and after[0] == "." else 1
            column = _column(term[position : position + length], sources)
            yield ("C", column) if column else ("?", word)
        position += length


def _column(tokens: Tokens, sources: Sequence[_Source]) -> _Column | None:
    if tokens[0][0].upper() in apsw.keywords:
        return None
    found = [
        _Column(source.table.name, column)
        for source in sources
        if len(tokens) == 1 or source.alias == _name(tokens[0])
        for column in source.table.columns
        if column.name.lower() == _name(tokens[-1])
    ]
    return found[0] if len(found) == 1 else None


def _compare_alike(ours: _Column, theirs: _Column) -> bool:
    """Whether `=` between two tables' columns means the same either way round."""
    kinds = {(each.shape.type, each.shape.collation) for each in (ours, theirs)}
    return ours.table != theirs.table and len(kinds) == 1
