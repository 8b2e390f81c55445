"""Finds what runs without an error in SQLite, yet gives other rows than its author meant."""

import re
from collections.abc import Iterator
from typing import Any

from pcx_worker.reads.describe import DATE_FIELDS
from pcx_worker.reads.sql import text
from pcx_worker.reads.sql.fold import fold
from pcx_worker.reads.sql.messages import Params, Rejected
from pcx_worker.reads.sql.policy import CLOCK_FUNCTIONS

_DATE_WITH_T = (
    "Dates are stored with a space, as in '2025-06-10 12:00:00.000Z', so a comparison with one "
    "that has a T gets that day's rows wrong. Write the space, or put datetime() around the value."
)
_DATE_AS_NUMBER = (
    "In SQLite a date is text: adding to it, or a CAST to DATE or TIMESTAMP, keeps only its year. "
    "Use date(x), datetime(x) or date(x, '-7 days')."
)
_ASCII_CASE = (
    "LIKE, lower() and upper() know the case of ASCII letters only. To ignore case and accents in "
    "any language, write fold(name) LIKE fold('%text%')."
)
_HALF_FOLDED = "fold() removes accents, so put it on both sides: fold(name) LIKE fold('%text%')."
_DAY_AS_MOMENT = (
    "A stored date has a time too, so =, <= and BETWEEN with a bare day miss that day's rows. "
    "Compare date(column)."
)
_NEVER_NULL = "An unset text, date, select or relation is '', not NULL. Write = '' or != ''."

_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_BLANK_WHEN_UNSET = {*DATE_FIELDS, "text", "email", "url", "editor", "select", "relation", "file"}
_WITH_T = re.compile(r"\d{4}-\d\d-\d\dT\d|%[dF]T%")
# Most statements have none of these, and are not split into tokens.
_WORTH_A_LOOK = re.compile(
    r"[\dF]T[\d%]|dT%|\d-\d\d-\d|(?i:current_\w+\s*[-+]|as\s+(date|timestamp)|null)"
)
_AS_NUMBER = re.compile(
    r"\bcurrent_(date|timestamp) [-+] \d| as (date|datetime|timestamp|timestamptz) \)"
)
_COMPARISONS = frozenset(("<", ">", "=", "between", "in", "like", "glob"))
_READ_ANY_DATE = CLOCK_FUNCTIONS | {"replace"}


def notice_for(sql: str, params: Params, tables: list[dict[str, Any]]) -> str:
    """Advice on a statement, or "". `tables` is the schema route's description of them."""
    values = params.values() if isinstance(params, dict) else params
    given = " ".join([sql, *(value for value in values if isinstance(value, str))])
    if given.isascii() and not _WORTH_A_LOOK.search(given):
        return ""
    try:
        return " ".join(dict.fromkeys(_notices(sql, params, tables)))
    except Rejected:
        return ""


def _notices(sql: str, params: Params, tables: list[dict[str, Any]]) -> Iterator[str]:
    named, tokens = text.words(sql), [token[0] for token in text.tokens(sql)]
    lowered = [token.lower() for token in tokens]
    columns = [
        each for table in tables if table["name"].lower() in named for each in table["columns"]
    ]
    dates = {each["name"].lower() for each in columns if each["field"] in DATE_FIELDS}
    others = {each["name"].lower() for each in columns} - dates
    if _AS_NUMBER.search(" ".join(token for token in lowered if token[0] != "'")):
        yield _DATE_AS_NUMBER
    # An outer join or a subquery can make any column NULL.
    if lowered.count("select") == 1 and not {"left", "right", "full"}.intersection(lowered):
        nullable = {
            each["name"].lower() for each in columns if each["field"] not in _BLANK_WHEN_UNSET
        }
        if "''" not in tokens and (dates | others) - nullable & set(_tested_for_null(lowered)):
            yield _NEVER_NULL
    if not _COMPARISONS.intersection(lowered):
        return
    for position, value, calls in _texts(tokens, params):
        if _WITH_T.search(value) and dates & named and _left_side(lowered, position) not in others:
            # A date function reads either spelling, but `strftime` writes the one that it is given.
            if "%" in value and calls[-1:] == ["strftime"]:
                if _left_side(lowered, position - 2) in dates:
                    yield _DATE_WITH_T
            elif not _READ_ANY_DATE.intersection(calls):
                yield _DATE_WITH_T
        if _DAY.fullmatch(value) and _ends_at(lowered, position) in dates - others:
            yield _DAY_AS_MOMENT
        if value.isascii() or "fold" in calls:
            continue
        if "fold" in lowered:
            if fold(value) != value.lower() and _left_side(lowered, position) == ")":
                yield _HALF_FOLDED
        elif {"like", "lower", "upper"}.intersection(lowered) and _has_other_case(value):
            yield _ASCII_CASE


def _texts(tokens: list[str], params: Params) -> Iterator[tuple[int, str, list[str]]]:
    """Each literal or bound text, with its position and the functions that it is inside."""
    calls: list[str] = []
    numbers: dict[str, int] = {}
    highest = 0
    for position, token in enumerate(tokens):
        value: object = None
        following = "".join(tokens[position + 1 : position + 2])
        if token == "(":
            calls.append(tokens[position - 1].lower())
        elif token == ")":
            del calls[-1:]
        elif token[0] == "'":
            value = token[1:-1]
        elif token[0] in "?:@$":
            is_bare = token == "?" and not following.isdecimal()
            name = "" if is_bare else token[1:] or following
            if name.isdecimal() and len(name) < 6:
                number = int(name)
            else:
                number = numbers.setdefault(name, highest + 1) if name else highest + 1
            highest = max(highest, number)
            if isinstance(params, dict):
                value = params.get(name)
            elif 0 < number <= len(params):
                value = params[number - 1]
        if isinstance(value, str):
            yield position, value, calls


def _left_side(lowered: list[str], position: int) -> str:
    """The token before the comparison that leads up to a value, or "" if none does."""
    start = position
    while start and lowered[start - 1] in (*_COMPARISONS, "!", "not"):
        start -= 1
    return lowered[start - 1].strip('"') if 0 < start < position else ""


def _tested_for_null(lowered: list[str]) -> Iterator[str]:
    for position, token in enumerate(lowered):
        if " ".join(lowered[position + 1 : position + 4]).startswith(("is null", "is not null")):
            yield token.strip('"')


def _ends_at(lowered: list[str], position: int) -> str:
    """The token that must be at most the value, by `=`, `<=` or BETWEEN's second bound, or ""."""
    before = " ".join(
        "?" if each[0] == "'" else each for each in lowered[max(position - 5, 0) : position]
    )
    found = re.search(r'"?(\w+)"? (=|= =|< =|between [?:@$] ?\w* and)$', before)
    return found[1] if found else ""


def _has_other_case(value: str) -> bool:
    return any(not letter.isascii() and letter.lower() != letter.upper() for letter in value)
