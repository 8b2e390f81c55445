"""Checks SQL text before SQLite parses it, and adds hints to SQLite's errors."""

import re
from collections.abc import Iterator, Sequence

from pcx_worker.reads.sql.messages import Rejected, TableShape
from pcx_worker.reads.sql.policy import FUNCTIONS
from pcx_worker.sqltext import tokenize

_ODD_SPACE = re.compile(r"[\u00a0\u2000-\u200b\u202f\u3000]")
_CURLY_QUOTE = re.compile(r"[\u2018-\u201e]")
_UNKNOWN = re.compile(
    r'no such (column|table|function): "?(.+?)("? - should this be .*)?', re.DOTALL
)
_FOREIGN = re.compile(
    r"syntax error$|^unrecognized token|^no such function"
    r"|^no such column: (interval|date|timestamp)$",
    re.IGNORECASE,
)
_DOLLAR_NUMBER = re.compile(r"\$[1-9][0-9]{0,3}")
_MAX_LISTED = 30


def tokens(sql: str) -> Iterator[re.Match[str]]:
    """The tokens other than spaces and comments. Raises Rejected at an unclosed one."""
    for token in tokenize(sql):
        if (kind := token.lastgroup) == "unclosed":
            raise Rejected(
                "a comment is not closed" if token[0][0] == "/" else "a quote is not closed"
            )
        if kind != "blank":
            yield token


def words(sql: str) -> set[str]:
    """Each token, unquoted and in lower case: every name that the text could refer to."""
    found = set()
    for token in tokens(sql):
        word, mark = token[0].lower(), token[0][0]
        found.add(word[1:-1].replace(mark * 2, mark) if token.lastgroup == "quoted" else word)
    return found


def without_index_hints(sql: str, indexes: set[str]) -> str:
    """The statement without the `INDEXED BY` clauses that name these indexes, in lower case.

    The name tells a clause from `SELECT indexed by, ...`, which is a column and its alias.
    """
    found = list(tokens(sql))
    for first, second, name in reversed(list(zip(found, found[1:], found[2:], strict=False))):
        if (first[0].lower(), second[0].lower()) == ("indexed", "by") and words(name[0]) & indexes:
            sql = f"{sql[: first.start()]} {sql[name.end() :]}"
    return sql


def typographic_remedy(sql: str) -> str:
    """Advice for curly quotes or odd spaces, which SQLite takes for letters, or else ""."""
    unquoted = "".join(token[0] for token in tokens(sql) if token.lastgroup != "quoted")
    if _ODD_SPACE.search(unquoted):
        return "Replace the non-breaking or invisible space with a plain one"
    return "Replace the curly quotes with straight ones" if _CURLY_QUOTE.search(unquoted) else ""


def only_statement(sql: str) -> str:
    """The text without the semicolons and comments around it."""
    if "\0" in sql:
        raise Rejected("the text holds a NUL character")
    start = end = None
    closed = False
    for token in tokens(sql):
        if token[0] == ";":
            closed = start is not None
        elif closed:
            raise Rejected("send one statement at a time")
        else:
            start, end = token.start() if start is None else start, token.end()
    if start is None:
        raise Rejected("the statement is empty")
    return sql[start:end]


def with_numbers_bound(sql: str) -> str:
    """The text with `?2` for `$2`, where SQLite would bind the wrong value to it.

    To SQLite `$2` is a name, which takes the first value if it comes first.
    """
    if "$" not in sql:
        return sql
    texts = [token[0] for token in tokenize(sql)]
    found = list(dict.fromkeys(filter(_DOLLAR_NUMBER.fullmatch, texts)))
    if found == [f"${number}" for number in range(1, len(found) + 1)]:
        return sql
    return "".join(f"?{text[1:]}" if _DOLLAR_NUMBER.fullmatch(text) else text for text in texts)


def may_be_foreign(cause: str, sql: str) -> bool:
    """Whether SQLite's error is one that a statement in another dialect gets."""
    return bool(_FOREIGN.search(cause)) and not typographic_remedy(sql)


def with_hint(cause: str, sql: str, tables: Sequence[TableShape]) -> str:
    """Adds "did you mean" to an error, from exposed names only."""
    if remedy := typographic_remedy(sql):
        return f"{cause}. {remedy}"
    unknown = _UNKNOWN.fullmatch(cause)
    if not unknown:
        return cause
    from pcx_worker.config import suggest

    kind, name, double_quoted = unknown.groups()
    cause = f"no such {kind}: {name}"
    named = words(sql)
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
