"""Matches a table's columns to a collection's fields, and turns its cells into their values."""

import difflib
import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from pcx_client.arguments import parse_json
from pcx_client.bulk import Problem
from pcx_client.errors import UsageError
from pcx_client.importing import notations
from pcx_client.importing.tables import BadCell, Money, Null, Table

Field = Mapping[str, Any]
"""A column as the schema route describes it."""
_TRUE = "true yes y 1 x t on ja j wahr oui vrai sì si sí vero verdadero sim ✓ ✔"
_FALSE = "false no n 0 f off nein falsch non faux falso não"
_BOOLEANS = dict.fromkeys(_TRUE.split(), True) | dict.fromkeys(_FALSE.split(), False)
_SHOWN_LENGTH = 40
_MINOR = "_minor"
_IN_MINOR_UNITS = "is not in minor units; write 12.50 as 1250"
# What a spreadsheet leaves of a long number, such as a phone's.
_ROUNDED = re.compile(r"[1-9][.,][0-9]+E\+[0-9]{2}")


@dataclass(frozen=True)
class _Kind:
    """A type of field whose text can have two readings."""

    read: Callable[[str], Mapping[str, Any]]
    example: str
    flag: str


_KINDS = {
    "number": _Kind(notations.read_number, "a number", "--decimal point or --decimal comma"),
    "date": _Kind(notations.read_date, "a date such as 2026-01-31", "--dates dmy or --dates mdy"),
}


class _Unreadable(Exception):
    """A cell has no value that its field can hold. The text says why."""


def simplified(name: str) -> str:
    """A name without case, spaces and punctuation: `Due Date` and `due_date` are the same."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).casefold())


class Fields:
    """A collection's fields, as headings name them."""

    def __init__(self, collection: str, fields: Sequence[Field], mapped: Sequence[str]) -> None:
        """Each of `mapped` is `COLUMN=FIELD`, or `COLUMN=` to leave the column out."""
        self._collection = collection
        self._exact = {field["name"]: field for field in fields}
        if "revision" in self._exact:
            self._exact["expected_revision"] = {"name": "expected_revision", "field": "number"}
        self._simplified = {simplified(name): field for name, field in self._exact.items()}
        self._mapped = {}
        for each in mapped:
            column, equals, name = each.rpartition("=")
            if not (equals and column.strip()):
                raise UsageError(f"--map takes COLUMN=FIELD, not {each}")
            self._mapped[simplified(column) or column] = name.strip()

    def is_heading(self, text: str) -> bool:
        return (simplified(text) or text) in self._mapped or self._named(text) is not None

    def for_key(self, text: str) -> str:
        """The field that `--key` means, by its own name or its column's."""
        field = self._named(text) or self._named(self._mapped.get(simplified(text), ""))
        if field is None:
            raise UsageError(f"--key: {self._collection} has no field {text}{self._hint(text)}")
        return str(field["name"])

    def of_columns(self, table: Table) -> dict[int, Field]:
        """The field of each column that has one. Raises UsageError if values would be left out."""
        headings = [simplified(heading) or heading for heading in table.header]
        if absent := self._mapped.keys() - headings:
            names = ", ".join(table.header)
            raise UsageError(f"--map: there is no column {min(absent)}; the columns are {names}")
        found: dict[int, Field] = {}
        unknown = []
        for position, heading in enumerate(table.header):
            name = self._mapped.get(headings[position])
            if name == "" or next(_cells(table, position), None) is None:
                continue
            # An app may take a key that SQL does not show. The server judges that.
            if field := self._named(name or heading) or (name and {"name": name}):
                found[position] = field
            else:
                unknown.append(f"\n  {heading}{self._hint(heading)}")
        if unknown:
            raise UsageError(
                f"these columns match no field of {self._collection}:{''.join(unknown)}\n"
                "Name a field with --map COLUMN=FIELD, or leave a column out with --map COLUMN=\n"
                f"The fields are {', '.join(self._exact)}"
            )
        return found

    def _named(self, text: str) -> Field | None:
        return self._exact.get(text) or self._simplified.get(simplified(text))

    def _hint(self, text: str) -> str:
        near = difflib.get_close_matches(simplified(text), self._simplified, n=1)
        return f" (did you mean {self._simplified[near[0]]['name']}?)" if near else ""


def read_rows(
    table: Table, fields: Mapping[int, Field], chosen: Mapping[str, str | None]
) -> tuple[dict[int, dict[str, Any]], list[Problem]]:
    """The good rows by line, and what is wrong with the others.

    `chosen` gives the notation that the user named for `number` and for `date`, if any.
    """
    columns = [_Column(table, position, field) for position, field in fields.items()]
    problems = [Problem(line, "", why) for line, why in table.bad_lines]
    rows: dict[int, dict[str, Any]] = {line: {} for line, _ in table.rows}
    for column in columns:
        name = column.field["name"]
        alike = [each.evidence for each in columns if each.type == column.type]
        notation = chosen.get(column.type) or column.notation(set[str]().union(*alike))
        for line, cell in column.cells:
            try:
                value = column.value(cell, notation, is_chosen=bool(chosen.get(column.type)))
                if rows[line].setdefault(name, value) != value:
                    raise _Unreadable(f"another column gives {name} another value")
            except _Unreadable as error:
                problems.append(Problem(line, column.heading, str(error)))
    bad = {problem.row for problem in problems}
    return {line: row for line, row in rows.items() if row and line not in bad}, problems


def unit_notes(table: Table, fields: Mapping[int, Field]) -> Iterator[str]:
    """Points out each column that goes into minor units, though its heading does not say so."""
    for position, field in fields.items():
        heading = table.header[position]
        if field["name"].endswith(_MINOR) and not re.search("minor|cent", heading, re.IGNORECASE):
            yield f"{heading} goes into {field['name']} as it is, so 1250 there means 12.50"


class _Column:
    """One column's cells, and how to read them."""

    def __init__(self, table: Table, position: int, field: Field) -> None:
        self.field = field
        self.heading = table.header[position]
        self.type: str = field.get("field", "")
        self.cells = list(_cells(table, position))
        kind = _KINDS.get(self.type)
        texts = {cell for _, cell in self.cells if isinstance(cell, str)}
        self._readings = {text: kind.read(text) for text in texts} if kind else {}
        self.evidence = {next(iter(each)) for each in self._readings.values() if len(each) == 1}
        """The notations in which alone some cell is valid."""
        self._choices = {simplified(value): value for value in field.get("values", ())}

    def notation(self, evidence_of_file: set[str]) -> str:
        """The notation that the column's cells show, or else the file's, or "" if it is open."""
        evidence = self.evidence or evidence_of_file
        if not self.evidence and self.type == "date":
            evidence = {"dmy"} if all(map(notations.is_dotted, self._readings)) else evidence
        return next(iter(evidence)) if len(evidence) == 1 else ""

    def value(self, cell: Any, notation: str, *, is_chosen: bool) -> Any:
        """Raises _Unreadable. A value that the server can judge is left for it to judge."""
        if isinstance(cell, BadCell):
            raise _Unreadable(cell.why)
        if isinstance(cell, Null):
            return None
        if isinstance(cell, Money):
            if self.field["name"].endswith(_MINOR):
                raise _Unreadable(f"a cell that is formatted as money {_IN_MINOR_UNITS}")
            cell = cell.value
        if isinstance(cell, datetime) and self.type == "date":
            return notations.as_utc(cell)
        if isinstance(cell, int | float) and self.type == "date":
            raise _Unreadable("the cell holds a number; format the column as dates")
        if not isinstance(cell, str):
            return cell if isinstance(cell, int | float | list | dict) else _as_text(cell)
        if self.type in _KINDS:
            value = self._reading(cell, notation, is_chosen=is_chosen)
            return self._number(cell, value) if isinstance(value, Decimal) else value
        if self.type == "bool":
            if (flag := _BOOLEANS.get(cell.casefold())) is None:
                raise _Unreadable(f"{_shown(cell)} is neither yes nor no")
            return flag
        if self.type == "text" and _ROUNDED.fullmatch(cell):
            raise _Unreadable(f"a spreadsheet has cut {_shown(cell)} short; format it as text")
        if self.field.get("multiple"):
            return [self._choice(item) for item in self._items(cell)]
        return self._choice(cell)

    def _reading(self, text: str, notation: str, *, is_chosen: bool) -> Any:
        readings, kind = self._readings[text], _KINDS[self.type]
        if notation in readings:
            return readings[notation]
        if not readings or is_chosen:
            hint = f" in the notation {notation}" if readings else ""
            raise _Unreadable(f"{_shown(text)} is not {kind.example}{hint}")
        if len(set(readings.values())) > 1:
            example = next(t for _, t in self.cells if self._is_ambiguous(t))
            raise _Unreadable(
                f"values such as {_shown(example)} have two readings; add {kind.flag}"
            )
        return next(iter(readings.values()))

    def _is_ambiguous(self, cell: Any) -> bool:
        return isinstance(cell, str) and len(set(self._readings[cell].values())) > 1

    def _number(self, text: str, value: Decimal) -> int | float:
        # 12.00 is a whole number too, but nobody writes twelve cents so.
        is_money = notations.has_currency_sign(text) or value.as_tuple().exponent == -2
        if is_money and self.field["name"].endswith(_MINOR):
            raise _Unreadable(f"{_shown(text)} {_IN_MINOR_UNITS}")
        if math.isinf(float(value)):
            raise _Unreadable(f"{_shown(text)} is too large")
        return int(value) if value == value.to_integral_value() else float(value)

    def _choice(self, text: str) -> str:
        is_exact = text in self.field.get("values", ())
        return text if is_exact or not self._choices else self._choices.get(simplified(text), text)

    def _items(self, text: str) -> list[str]:
        if text in self.field.get("values", ()):
            return [text]
        with suppress(ValueError):
            if isinstance(listed := parse_json(text), list):
                return [item if isinstance(item, str) else json.dumps(item) for item in listed]
        separator = next((each for each in "\n;|" if each in text), ",")
        return [item.strip() for item in text.split(separator) if item.strip()]


def _cells(table: Table, position: int) -> Iterator[tuple[int, Any]]:
    """The column's cells that are not empty, with their lines."""
    for line, cells in table.rows:
        if position < len(cells) and cells[position] is not None:
            yield line, cells[position]


def _as_text(cell: object) -> str:
    """A spreadsheet's date or time, as it shows."""
    if isinstance(cell, datetime) and cell.time() == time():
        cell = cell.date()
    return cell.isoformat() if type(cell) is date else str(cell)


def _shown(text: str) -> str:
    return repr(text if len(text) <= _SHOWN_LENGTH else f"{text[:_SHOWN_LENGTH]}…")
