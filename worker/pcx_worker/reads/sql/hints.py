"""Adds "did you mean" to an error, from exposed names only."""

import re
from collections.abc import Sequence

from pcx_worker.reads.sql import text
from pcx_worker.reads.sql.messages import TableShape
from pcx_worker.reads.sql.policy import FUNCTIONS

_UNKNOWN = re.compile(
    r'no such (column|table|function): "?(.+?)("? - should this be .*)?', re.DOTALL
)
_MAX_LISTED = 30


def with_hint(cause: str, sql: str, tables: Sequence[TableShape]) -> str:
    if remedy := text.typographic_remedy(sql):
        return f"{cause}. {remedy}"
    unknown = _UNKNOWN.fullmatch(cause)
    if not unknown:
        return cause
    from pcx_worker.config import suggest

    kind, name, double_quoted = unknown.groups()
    cause = f"no such {kind}: {name}"
    named = text.words(sql)
    read = [table for table in tables if table.name.lower() in named]
    if kind == "function":
        known = sorted(FUNCTIONS)
    elif kind == "table":
        known = [table.name for table in tables]
    else:
        known = [column.name for table in read for column in table.columns]
    bare = name.rpartition(".")[2]
    guess = suggest(bare, known)
    if kind == "column" and guess and guess.lower() == bare.lower():
        owners = [table.name for table in read if any(c.name == guess for c in table.columns)]
        return f"{cause}. {guess} is a column of {' and '.join(owners)}"
    if guess:
        return f"{cause}. Did you mean {guess}?"
    if double_quoted:
        return f"{cause}. Write text in single quotes"
    if kind == "table" and 0 < len(known) <= _MAX_LISTED:
        return f"{cause}. The tables are {', '.join(known)}"
    if kind == "column" and len(read) == 1 and len(known) <= _MAX_LISTED:
        return f"{cause}. The columns of {read[0].name} are {', '.join(known)}"
    return cause
