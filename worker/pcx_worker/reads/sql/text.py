"""A light reading of SQL text. SQLite's own parser has the last word on whatever this lets by."""

import re
import string
from collections.abc import Iterator
from functools import lru_cache

from pcx_worker.reads.sql.messages import Rejected

_TOKEN = re.compile(
    r"""(?P<blank>\s+|--[^\n]*|/\*.*?\*/)
    |'(?:[^']|'')*+'|"(?:[^"]|"")*+"|`(?:[^`]|``)*+`|\[[^\]]*\]
    |(?P<unclosed>['"`\[]|/\*)
    |(?:[\w$]+|[^\x00-\x7f])++|.""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_SIGNS = frozenset(string.punctuation)
_ODD_SPACE = re.compile(r"[\u00a0\u2000-\u200b\u202f\u3000]")
_CURLY_QUOTE = re.compile(r"[\u2018-\u201e]")


def tokens(sql: str) -> Iterator[re.Match[str]]:
    """Everything but white space and comments."""
    for token in _TOKEN.finditer(sql):
        if token.lastgroup == "unclosed":
            raise Rejected(
                "a comment is not closed" if token[0] == "/*" else "a quote is not closed"
            )
        if token.lastgroup != "blank":
            yield token


def words(sql: str) -> set[str]:
    """Each token, unquoted and in lower case: every name that the text could refer to."""
    found = set()
    for token in tokens(sql):
        word, mark = token[0].lower(), token[0][0]
        found.add(word[1:-1].replace(mark * 2, mark) if mark in "'\"`[" else word)
    return found


def typographic_remedy(sql: str) -> str:
    """For text pasted from a page or a word processor. SQLite takes those marks for letters."""
    unquoted = "".join(token[0] for token in tokens(sql) if token[0][0] not in "'\"`[")
    if _ODD_SPACE.search(unquoted):
        return "Replace the non-breaking or invisible space with a plain one"
    return "Replace the curly quotes with straight ones" if _CURLY_QUOTE.search(unquoted) else ""


@lru_cache(maxsize=128)
def without_literals(sql: str, only_words: frozenset[str] | None = None) -> str:
    """For the log, on the request's path: too hot for a parser, and the text may not parse.

    Double-quoted names go too, since they are often meant as strings. In a statement that was
    refused, any word may be a value that was badly quoted: give the `only_words` to keep.
    """
    kept = []
    for token in _TOKEN.finditer(sql):
        if token.lastgroup == "unclosed":
            break
        is_literal = token[0][0] in "'\"0123456789" or (
            only_words is not None and token[0] not in _SIGNS and token[0].lower() not in only_words
        )
        kept.append(" " if token.lastgroup == "blank" else "?" if is_literal else token[0])
    return "".join(kept).strip()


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
