"""Finds the outermost columns and tables of a view's SELECT. SQLite itself checks the rest."""

import re
from collections.abc import Iterator
from itertools import dropwhile, takewhile

from msgspec import Struct

from pcx_worker.sqltext import tokenize

_NAME = r"""(?:\w+|"[^"]+"|`[^`]+`|\[[^\]]+\])"""
_REFERENCE = re.compile(rf"{_NAME}(?:\.{_NAME})*")
_FUNCTION = re.compile(r"(\w+)\(")
_CAST = re.compile(r"cast\(.*\sas\s+(\w+)\s*\)", re.DOTALL)
_AFTER_TABLES = frozenset({"where", "group", "having", "window", "order", "limit"})
_COMPOUNDS = frozenset({"union", "intersect", "except"})
_JOIN_WORDS = frozenset({"natural", "left", "right", "full", "outer", "inner", "cross"})
_QUOTES = "`\"'[]"


class Column(Struct, frozen=True):
    reference: tuple[str, ...]
    """`("p", "title")` for `p.Title`; empty for an expression."""
    function: str
    cast: str


class Outline(Struct, frozen=True):
    sql: str
    """The query, in a form that is safe to put in parentheses."""
    columns: dict[str, Column]
    tables: dict[str, str]
    """Table names by their alias in lower case."""

    def origin(self, name: str) -> tuple[str, str]:
        """The table and the lower-case column that a column shows. Blank for an expression."""
        column = self.columns.get(name)
        if column is None or not column.reference:
            return "", ""
        *qualifier, wanted = column.reference
        # As in PocketBase, a bare name is looked for in the first table only.
        alias = qualifier[-1] if qualifier else next(iter(self.tables), "")
        return self.tables.get(alias, ""), wanted


def outline(query: str) -> Outline:
    """Parses a view's query. Raises ValueError for one that a view cannot have."""
    sql = query.strip().strip(";")
    words = list(_outer_words(sql))
    if ";" in words:
        raise ValueError("multiple statements are not supported")
    # The columns take their types from one SELECT, so another could slip a hidden field in.
    if any(word.lower() in _COMPOUNDS for word in words):
        raise ValueError("put a compound SELECT in a subquery")
    select = list(dropwhile(lambda word: word.lower() != "select", words))[1:]
    head = iter(takewhile(lambda word: word.lower() not in _AFTER_TABLES, select))
    listed = list(takewhile(lambda word: word.lower() != "from", head))
    if listed and listed[0].lower() in ("distinct", "all"):
        del listed[0]
    return Outline(
        # A line comment at the very end would swallow the closing parenthesis.
        sql + "\n" if "--" in sql.rpartition("\n")[2] else sql,
        dict(map(_column, _split(listed, ","))),
        dict(map(_table, _split(list(head), ",", "join"))),
    )


def split_ordered(sql: str) -> tuple[str, str] | None:
    """A SELECT up to the end of its own ORDER BY, and its LIMIT clause. None without ORDER BY."""
    depth, is_ordered = 0, False
    for match in tokenize(sql):
        depth += (match[0] == "(") - (match[0] == ")")
        word = "" if depth else match[0].lower()
        is_ordered |= word == "order"
        if is_ordered and word == "limit":
            return sql[: match.start()], sql[match.start() :]
    return (sql, "") if is_ordered else None


def _outer_words(sql: str) -> Iterator[str]:
    """Splits at spaces and commas outside quotes and parentheses, and drops comments."""
    word, depth = "", 0
    for match in tokenize(sql):
        token = " " if match["blank"] else match[0]
        depth += (token == "(") - (token == ")")
        if depth < 0 or match["unclosed"] or token == "\0":
            break
        if depth == 0 and token in " ,;":
            yield from filter(None, (word, token.strip()))
            word = ""
        else:
            word += token
    else:
        if depth == 0:
            yield from filter(None, (word,))
            return
    raise ValueError("unbalanced parenthesis or quoted expression")


def _split(words: list[str], *separators: str) -> list[list[str]]:
    groups: list[list[str]] = [[]]
    for word in words:
        if word.lower() in separators:
            groups.append([])
        else:
            groups[-1].append(word)
    return [group for group in groups if group]


def _column(words: list[str]) -> tuple[str, Column]:
    if len(words) > 3 or (len(words) == 3 and words[1].lower() != "as"):
        raise ValueError(f"invalid identifier parts [{' '.join(words)}]")
    expression = words[0].lower()
    if expression == "*" or expression.endswith(".*"):
        raise ValueError(
            "wildcard columns (*) are not supported - "
            "manually type the collection field names you want the view query to have"
        )
    function, cast = _FUNCTION.match(expression), _CAST.fullmatch(expression)
    reference = _names(expression) if _REFERENCE.fullmatch(expression) else ()
    name = words[-1] if len(words) > 1 else words[0].rpartition(".")[2]
    return name.strip(_QUOTES), Column(
        reference, function[1] if function else "", cast[1] if cast else ""
    )


def _table(words: list[str]) -> tuple[str, str]:
    before_condition = takewhile(lambda word: not re.match(r"(on|using)\b", word, re.I), words)
    named = [word for word in before_condition if word.lower() not in _JOIN_WORDS] or [""]
    return named[-1].strip(_QUOTES).lower(), named[0].strip(_QUOTES)


def _names(reference: str) -> tuple[str, ...]:
    return tuple(name.strip(_QUOTES) for name in re.findall(_NAME, reference))
