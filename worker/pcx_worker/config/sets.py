"""Writes the named sets of `snapshot.sets` out as subqueries, in the SQL that uses them."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pcx_worker.config.errors import ConfigError
from pcx_worker.sqltext import tokenize

MAX_EXPANDED_LENGTH = 65_536
# Where SQL takes a subquery. Elsewhere the same word is a column or an alias.
_TESTS = frozenset({"in", "exists"})
_SOURCES = frozenset({"from", "join"})
_HOLD_A_BARE_AND = frozenset({"between", "case"})
_AFTER_A_TABLE = re.compile(
    r"[,)]|where|group|having|window|order|limit|union|intersect|except|on|using"
    r"|join|natural|left|right|full|inner|cross|"
)


class Expanded(NamedTuple):
    sql: str
    sets: tuple[str, ...]
    """The sets that it uses, directly or not. Each comes after those that it uses itself."""


class Sets:
    """The sets of one config. Raises ConfigError if one of them uses itself."""

    def __init__(self, queries: Mapping[str, str]) -> None:
        self._queries = queries
        self._names = {name.lower(): name for name in queries}
        self._expanded: dict[str, Expanded] = {}
        self._open: list[str] = []
        for name in queries:
            self.query(name)

    def query(self, name: str) -> Expanded:
        """The query of a set, with the other sets written out."""
        key = f"snapshot.sets.{name}"
        if name in self._open:
            circle = " uses ".join([*self._open[self._open.index(name) :], name])
            raise ConfigError(key, f"{circle}. For a hierarchy, write WITH RECURSIVE in one set.")
        if name not in self._expanded:
            self._open.append(name)
            self._expanded[name] = self.expand(self._queries[name], key)
            self._open.pop()
        return self._expanded[name]

    def expand(self, sql: str, key: str) -> Expanded:
        """Replaces each set's name that follows IN, EXISTS, FROM or JOIN."""
        tokens = [token for token in tokenize(sql) if token.lastgroup != "blank"]
        words = ["", "", *(token[0].lower() for token in tokens), "", ""]
        expanded, copied = "", 0
        used: list[str] = []
        for position, token in enumerate(tokens):
            earlier, before, word, after, later = words[position : position + 5]
            if (name := self._names.get(word)) is None:
                continue
            if before in ("with", "recursive") or (
                before == "," and (after == "(" or (after, later) == ("as", "("))
            ):
                raise ConfigError(key, f'its WITH clause hides the set "{name}". Rename one.')
            is_source = before in _SOURCES and earlier != "distinct"
            if after == "." or not (is_source or before in _TESTS):
                continue
            query = self.query(name)
            used += [*query.sets, name]
            alias = f" AS {name}" if is_source and _AFTER_A_TABLE.fullmatch(after) else ""
            expanded += f"{sql[copied : token.start()]}(\n{query.sql}\n){alias}"
            copied = token.end()
            if len(expanded) > MAX_EXPANDED_LENGTH:
                raise ConfigError(
                    key,
                    f"with its sets written out it is over {MAX_EXPANDED_LENGTH} characters. "
                    "Use fewer or shorter sets.",
                )
        return Expanded(expanded + sql[copied:], tuple(dict.fromkeys(used)))

    def for_one_row(self, predicate: str) -> str:
        """A checked filter with its sets written out, in a form that suits a test of one row.

        `column IN set` makes SQLite compute the whole set. Where only AND and OR stand above that
        test, NULL and false mean the same, and so it can be a look-up of the column's value.
        """
        tokens = [token for token in tokenize(predicate) if token.lastgroup != "blank"]
        words = [token[0].lower() for token in tokens]
        pieces, copied = [], 0
        for start, end in [] if _HOLD_A_BARE_AND & {*words} else _conditions(words, 0, len(words)):
            if end - start == 3 and words[start + 1] == "in" and words[end - 1] in self._names:
                pieces += [
                    predicate[copied : tokens[start].start()],
                    f"EXISTS (WITH `the set`(`its value`) AS NOT MATERIALIZED (SELECT * FROM "
                    f"{words[end - 1]}) SELECT 1 FROM `the set` "
                    f"WHERE {tokens[start][0]} = `its value`)",
                ]
                copied = tokens[end - 1].end()
        return self.expand("".join([*pieces, predicate[copied:]]), "snapshot.filters").sql


def _conditions(words: list[str], start: int, end: int) -> Iterator[tuple[int, int]]:
    """The spans of the conditions that AND, OR and plain parentheses join."""
    depth, first, closed = 0, start, start
    for position in range(start, end + 1):
        word = words[position] if position < end else "or"
        if depth == 0 and word in ("and", "or"):
            is_group = words[first] == "(" and closed == position - 1
            if is_group and words[first + 1] not in ("select", "with", "values"):
                yield from _conditions(words, first + 1, position - 1)
            else:
                yield first, position
            first = closed = position + 1
        depth += (word == "(") - (word == ")")
        if word == ")" and depth == 0 and closed == first:
            closed = position
