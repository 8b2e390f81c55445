"""Rewrites a statement in Postgres's dialect as SQLite, to offer it in an error.

Importing sqlglot takes a third of a second, so only a runner loads this module, and only after
SQLite has refused a statement. The result is a suggestion: it is never run.
"""

from itertools import count

import sqlglot
from sqlglot import exp
from sqlglot.dialects.postgres import Postgres

from pcx_worker.sqltext import tokenize

# What sqlglot has no SQLite form for. `:a` and `:b` stand for the arguments.
_TRUNCATED = {
    "year": "date(:a, 'start of year')",
    "quarter": "date(:a, 'start of month', -((strftime('%m', :a) - 1) % 3) || ' months')",
    "month": "date(:a, 'start of month')",
    "week": "date(:a, '-6 days', 'weekday 1')",
    "day": "date(:a)",
    "hour": "strftime('%Y-%m-%d %H:00:00', :a)",
    "minute": "strftime('%Y-%m-%d %H:%M:00', :a)",
}
_DATE_CODES = {"year": "Y", "month": "m", "day": "d", "hour": "H", "minute": "M", "second": "S"}
_DATE_CODES |= {"week": "V", "dow": "w", "isodow": "u", "doy": "j", "epoch": "s"}
_EXTRACTED = {
    part: f"CAST(strftime('%{code}', :a) AS INTEGER)" for part, code in _DATE_CODES.items()
} | {"quarter": "((strftime('%m', :a) + 2) / 3)"}
_RENAMED = {
    "json_build_object": "json_object",
    "jsonb_build_object": "json_object",
    "json_build_array": "json_array",
    "jsonb_build_array": "json_array",
    "jsonb_agg": "json_group_array",
    "jsonb_array_length": "json_array_length",
    "curdate": "date",
    "getdate": "datetime",
}
# For each unit of an interval: how many of which of SQLite's units it is.
_UNITS = {unit: (1, unit) for unit in ("second", "minute", "hour", "day", "month", "year")}
_UNITS |= {"week": (7, "day"), "quarter": (3, "month")}


class _NoForm(Exception):
    """SQLite cannot say this."""


def to_sqlite(sql: str) -> str:
    """The statement as SQLite takes it, or "" if it is not Postgres or has no such form."""
    try:
        tree: exp.Expr = sqlglot.parse_one(_numbered(sql), read="postgres")
        # Inner nodes first, since a form copies its arguments.
        for node in reversed(list(tree.dfs())):
            if node.parent and (form := _form_of(node)):
                node.replace(form)
        return tree.sql(
            "sqlite",
            unsupported_level=sqlglot.ErrorLevel.RAISE,
            normalize_functions="lower",
            comments=False,
        )
    except Exception:  # sqlglot fails in many ways on text that is not SQL.
        return ""


def is_function(name: str) -> bool:
    """Whether other databases have a function of this name, which is then no misspelling."""
    return name.upper() in Postgres.parser_class.FUNCTIONS or name.lower() in ("age", *_RENAMED)


def _numbered(sql: str) -> str:
    """Numbers each `?`, since a form may repeat or reorder its arguments."""
    numbers = count(1)
    texts = [token[0] for token in tokenize(sql)]
    for position, text in enumerate(texts):
        if text == "?":
            has_number = "".join(texts[position + 1 : position + 2]).isdigit()
            texts[position] = "$" if has_number else f"${next(numbers)}"
    return "".join(texts)


def _form_of(node: exp.Expr) -> exp.Expr | None:
    a, b = node.args.get("this"), node.args.get("expression")
    match node:
        case exp.Parameter():
            return exp.Var(this=f"{'?' if node.name.isdigit() else '@'}{node.name}")
        case exp.ILike():
            folded = {"this": _call("fold", node.this), "expression": _call("fold", b)}
            return exp.Like(**node.args | folded)
        case exp.Add() | exp.Sub() if isinstance(b, exp.Interval):
            return _shifted(node.this, b, -1 if isinstance(node, exp.Sub) else 1)
        case exp.TimestampTrunc() | exp.DateTrunc():
            return _fill(_TRUNCATED.get(node.text("unit").lower()), a)
        case exp.Extract():
            return _fill(_EXTRACTED.get(node.name.lower()), b)
        case exp.Year() | exp.Month() | exp.Day():
            return _fill(_EXTRACTED[node.key], a)
        case exp.Left():
            return _fill("substr(:a, 1, :b)", a, b)
        case exp.Right():
            return _fill("substr(:a, -(:b))", a, b)
        case exp.ArrayAgg():
            return _call("json_group_array", a)
        case exp.Anonymous() if node.name.lower() in _RENAMED:
            return _call(_RENAMED[node.name.lower()], *node.expressions)
        case exp.EQ() if isinstance(b, exp.Any) and isinstance(b.this.unnest(), exp.Array):
            return exp.In(this=a, expressions=b.this.unnest().expressions)
    return None


def _call(name: str, *arguments: object) -> exp.Expr:
    return exp.Anonymous(this=name, expressions=list(arguments))


def _fill(form: str | None, a: object, b: object = None) -> exp.Expr:
    """The form with its arguments, as text that sqlglot will leave as it is."""
    if form is None:
        raise _NoForm
    given = {"a": a, "b": b}
    texts = [token[0] for token in tokenize(form)]
    for position, text in enumerate(texts):
        if text == ":":
            argument = given[texts[position + 1]]
            assert isinstance(argument, exp.Expr)
            written = argument.sql("sqlite", normalize_functions="lower")
            texts[position : position + 2] = written, ""
    return exp.Var(this="".join(texts))


def _shifted(moment: exp.Expr, interval: exp.Interval, sign: int) -> exp.Expr:
    factor, unit = _UNITS[interval.text("unit").lower().removesuffix("s")]
    modifiers = [f"{sign * factor * int(interval.name):+} {unit}s"]
    if unit in ("month", "year"):
        modifiers.append("floor")  # As in Postgres, a month after 31 January is in February.
    is_day = isinstance(moment, exp.CurrentDate) and unit in ("day", "month", "year")
    return _call("date" if is_day else "datetime", moment, *map(exp.Literal.string, modifiers))
