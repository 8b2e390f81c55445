"""`$dbx`: conditions, and SQL text with dbx's `{:param}`, `{{table}}` and `[[column]]`."""

import itertools
import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from pcx_worker.errors import OperationError
from pcx_worker.js.engine.host import Host, names
from pcx_worker.js.stdlib.data import RawJson, cast_text
from pcx_worker.js.stdlib.times import Stamp, Time
from pcx_worker.store.sql import quote
from pcx_worker.values.convert import to_date

_PLACEHOLDER = re.compile(r"\{:(\w+)\}")
_QUOTED = re.compile(r"\{\{([\w\-. ]+)\}\}|\[\[([\w\-. ]+)\]\]")
_numbers = itertools.count()


def quote_name(name: str) -> str:
    """Quotes a table or column name, with its prefix. An expression is left as it is."""
    if any(mark in name for mark in ("(", "{{", "[[")):
        return name
    return ".".join(part if part == "*" or "`" in part else quote(part) for part in name.split("."))


def prepare(text: str, params: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Converts dbx's SQL to SQLite's, and returns it with the values to bind."""
    bound: dict[str, Any] = {}

    def bind(found: re.Match[str]) -> str:
        if found[1] not in params:
            raise OperationError(f"Named parameter not found: {found[1]}")
        bound[f"js_{found[1]}"] = _bindable(params[found[1]])
        return f":js_{found[1]}"

    text = _QUOTED.sub(lambda found: quote_name(found[1] or found[2]), text)
    return _PLACEHOLDER.sub(bind, text), bound


def _bindable(value: object) -> object:
    if value is None or isinstance(value, str | int | float | bytes):
        return value
    if isinstance(value, datetime):
        return to_date(value) if isinstance(value, Stamp) else Time(value).string()
    if isinstance(value, RawJson):
        return value.value()
    text = cast_text(value)
    if text is None:
        raise OperationError("sql: converting argument: unsupported type, an array or an object")
    return text


class Expression(Host):
    """SQL with placeholders, and their values. Empty text is no condition at all."""

    js_label = "expression"
    js_missing = names("build escape like")

    def __init__(self, text: str = "", params: Mapping[str, Any] | None = None) -> None:
        self.text = text
        self.params = dict(params or {})

    def js_place(self, value: object) -> str:
        """Adds `value` as a parameter, and returns its placeholder."""
        if isinstance(value, Expression):
            self.params |= value.params
            return value.text
        name = f"p{next(_numbers)}"
        self.params[name] = value
        return f"{{:{name}}}"


def joined(operator: str, parts: Iterable[Expression | None]) -> Expression:
    whole = Expression()
    texts = [whole.js_place(part) for part in parts if part and part.text]
    whole.text = texts[0] if len(texts) == 1 else f" {operator} ".join(f"({t})" for t in texts)
    return whole


def _formatted(template: str, *values: object) -> Expression:
    whole = Expression()
    places = iter([whole.js_place(value) for value in values])
    whole.text = re.sub("\0", lambda _: next(places), template)
    return whole


def _among(column: str, values: Iterable[object], negation: str = "") -> Expression:
    values = list(values)
    if not values:
        return Expression("" if negation else "0=1")
    marks = ", ".join("\0" * len(values))
    return _formatted(f"{quote_name(column)} {negation}IN ({marks})", *values)


class Like(Expression):
    def __init__(self, column: str, values: Iterable[str], operator: str, joiner: str) -> None:
        self.column, self.values, self.operator, self.joiner = column, values, operator, joiner
        self.match(True, True)

    def match(self, left: bool, right: bool) -> Expression:
        """Sets whether other text may come before, and after, each value."""
        escaped = (re.sub(r"([\\%_])", r"\\\1", value) for value in self.values)
        test = f"{quote_name(self.column)} {self.operator} \0 ESCAPE '\\'"
        parts = (_formatted(test, "%" * left + value + "%" * right) for value in escaped)
        whole = joined(self.joiner, parts)
        self.text, self.params = whole.text, whole.params
        return self


class Dbx(Host):
    js_label = "$dbx"

    def exp(self, text: str, params: dict[str, Any]) -> Expression:
        return Expression(text, params)

    def hash_exp(self, pairs: dict[str, Any]) -> Expression:
        def test(column: str, value: object) -> Expression:
            if isinstance(value, Expression):
                return value
            if isinstance(value, list):
                return _among(column, value)
            return _formatted(f"{quote_name(column)} {'IS' if value is None else '='} \0", value)

        return joined("AND", (test(column, value) for column, value in sorted(pairs.items())))

    def not_(self, condition: Expression) -> Expression:
        return _formatted("NOT (\0)", condition) if condition.text else condition

    def and_(self, *conditions: Expression | None) -> Expression:
        return joined("AND", conditions)

    def or_(self, *conditions: Expression | None) -> Expression:
        return joined("OR", conditions)

    def in_(self, column: str, *values: Any) -> Expression:
        return _among(column, values)

    def not_in(self, column: str, *values: Any) -> Expression:
        return _among(column, values, "NOT ")

    def like(self, column: str, *values: str) -> Expression:
        return Like(column, values, "LIKE", "AND")

    def or_like(self, column: str, *values: str) -> Expression:
        return Like(column, values, "LIKE", "OR")

    def not_like(self, column: str, *values: str) -> Expression:
        return Like(column, values, "NOT LIKE", "AND")

    def or_not_like(self, column: str, *values: str) -> Expression:
        return Like(column, values, "NOT LIKE", "OR")

    def exists(self, query: Expression) -> Expression:
        return _formatted("EXISTS (\0)", query) if query.text else Expression("0=1")

    def not_exists(self, query: Expression) -> Expression:
        return _formatted("NOT EXISTS (\0)", query) if query.text else query

    def between(self, column: str, low: Any, high: Any) -> Expression:
        return _formatted(f"{quote_name(column)} BETWEEN \0 AND \0", low, high)

    def not_between(self, column: str, low: Any, high: Any) -> Expression:
        return _formatted(f"{quote_name(column)} NOT BETWEEN \0 AND \0", low, high)
