"""Parses and writes the `CREATE INDEX` statements that a collection lists."""

import re
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from pcx_worker.sqltext import tokenize
from pcx_worker.store.sql import quote

_NAME = r"""[`"'\[]?\w*[`"'\]]?"""
_HEAD = re.compile(
    rf"\s*create\s+(unique\s+)?index\s*(?:if\s+not\s+exists\s+)?(?:{_NAME}\.)?({_NAME})"
    rf"\s*on\s*({_NAME})\s*\(",
    re.IGNORECASE,
)
_ORDERING = re.compile(r"(\s+collate\s+\w+)?(\s+(asc|desc))?$", re.IGNORECASE)
_QUOTES = "`\"'[] \t\r\n"


class Index(Struct, frozen=True):
    name: str
    table: str
    terms: tuple[str, ...]
    """Columns or expressions as written, with any COLLATE and direction."""
    unique: bool = False
    where: str = ""

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(_ORDERING.sub("", term, count=1).strip(_QUOTES) for term in self.terms)

    def on(self, table: str) -> "Index":
        return replace(self, table=table)

    def sql(self) -> str:
        terms = [quote(term) if re.fullmatch(r"\w+", term) else term for term in self.terms]
        listed = terms[0] if len(terms) == 1 else "\n  " + ",\n  ".join(terms) + "\n"
        return (
            f"CREATE {'UNIQUE ' if self.unique else ''}INDEX {quote(self.name)} "
            f"ON {quote(self.table)} ({listed}){f' WHERE {self.where}' if self.where else ''}"
        )


@lru_cache(maxsize=512)
def parse_index(statement: str) -> Index | None:
    """The parts of a `CREATE INDEX` statement, or None if the text is anything else."""
    head = _HEAD.match(statement)
    tokens = tokenize(statement.rstrip("; \n"))
    if not head or any(";" in token[0] and not token["quoted"] for token in tokens):
        return None
    terms, depth = [""], 1
    for token in tokenize(statement, head.end()):
        depth += {"(": 1, ")": -1}.get(token[0], 0)
        if depth == 0:
            tail = re.fullmatch(
                r"\s*(?:where\s+(.*?))?[\s;]*", statement[token.end() :], re.I | re.S
            )
            name, stripped = head[2].strip(_QUOTES), tuple(term.strip() for term in terms)
            if not tail or not name or not all(stripped):
                return None
            return Index(name, head[3].strip(_QUOTES), stripped, bool(head[1]), tail[1] or "")
        if depth == 1 and token[0] == ",":
            terms.append("")
        else:
            terms[-1] += token[0]
    return None


def unique_index_on(statements: list[str], column: str) -> Index | None:
    """The unique index over just this column, if there is one."""
    for statement in statements:
        index = parse_index(statement)
        if index and index.unique and [c.lower() for c in index.columns] == [column.lower()]:
            return index
    return None


def is_in_unique_key(statements: list[str], column: str) -> bool:
    """Whether any unique index names the column, alone, with others or in an expression."""
    keys = (index.terms for each in statements if (index := parse_index(each)) and index.unique)
    return any(re.search(rf"\b{column}\b", " ".join(terms), re.IGNORECASE) for terms in keys)
