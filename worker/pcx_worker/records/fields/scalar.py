"""Numbers, booleans and dates."""

import math
from decimal import Decimal
from typing import Any

from pcx_worker.errors import FieldError
from pcx_worker.records.fields.base import Field, Modifier
from pcx_worker.values.convert import to_bool, to_date, to_number


def not_whole() -> FieldError:
    return FieldError("validation_only_int_constraint", "Decimal numbers are not allowed.")


def below(least: float) -> FieldError:
    return FieldError(
        "validation_min_number_constraint",
        f"Must be greater or equal than {_format_number(least)}",
        {"min": to_number(least)},
    )


class NumberField(Field, kw_only=True, tag="number"):
    """A field that holds a number. 0 counts as blank."""

    type = "number"
    modifiers = ("append", "remove")

    min: int | float | None = None
    max: int | float | None = None
    only_int: bool = False

    @property
    def column_type(self) -> str:
        return "NUMERIC DEFAULT 0 NOT NULL"

    def coerce(self, raw: Any) -> int | float:
        return to_number(raw)

    def read(self, column: Any) -> int | float:
        return column if type(column) is int else to_number(column)

    def modify(self, column: Any, modifier: Modifier, raw: Any) -> int | float:
        step = to_number(raw)
        return to_number(to_number(column) + (step if modifier == "append" else -step))

    def check(self, value: float) -> None:
        if not math.isfinite(value):
            raise FieldError(
                "validation_not_a_number", "The submitted number is not properly formatted."
            )
        if self.only_int and (value != int(value) or abs(value) >= 2**63):
            raise not_whole()
        if self.min is not None and value < self.min:
            raise below(self.min)
        if self.max is not None and value > self.max:
            raise FieldError(
                "validation_max_number_constraint",
                f"Must be less or equal than {_format_number(self.max)}",
                {"max": to_number(self.max)},
            )


class BoolField(Field, kw_only=True, tag="bool"):
    """A field that holds true or false. False counts as blank."""

    type = "bool"

    @property
    def column_type(self) -> str:
        return "BOOLEAN DEFAULT FALSE NOT NULL"

    def coerce(self, raw: Any) -> bool:
        return to_bool(raw)

    def read(self, column: Any) -> bool:
        return column != 0 if type(column) is int else to_bool(column)


class _DateColumn(Field, kw_only=True):
    """A date stored as text such as `2026-01-31 09:30:00.000Z`, which sorts by time."""

    def coerce(self, raw: Any) -> str:
        return to_date(raw)

    def read(self, column: Any) -> str:
        if type(column) is str and (not column or (len(column) == 24 and column[10] == " ")):
            return column
        return to_date(column)


class DateField(_DateColumn, kw_only=True, tag="date"):
    """A field that holds a date and time in UTC."""

    type = "date"

    min: str = ""
    max: str = ""

    def check(self, value: str) -> None:
        if (least := to_date(self.min)) and value < least:
            raise _outside("min_greater", "less", least)
        if (most := to_date(self.max)) and value > most:
            raise _outside("max_less", "greater", most)


class AutodateField(_DateColumn, kw_only=True, tag="autodate"):
    """A date that the server sets. `Record.set` ignores it; `set_raw` sets it for one save."""

    type = "autodate"

    on_create: bool = False
    on_update: bool = False

    def validate(self, column: Any) -> None:
        return

    def export(self) -> dict[str, Any]:
        exported = super().export()
        del exported["required"], exported["help"]
        return exported


def _format_number(number: float) -> str:
    """Format a float as Go does, since the message is part of the wire format."""
    if abs(number) < 1e6:
        return str(to_number(number))
    digits, _, exponent = f"{Decimal(repr(number)).normalize():e}".partition("e")
    return f"{digits}e{int(exponent):+03}"


def _outside(code: str, relation: str, bound: str) -> FieldError:
    moment = bound[:23].rstrip("0").rstrip(".")
    return FieldError(
        f"validation_{code}_equal_than_required",
        f"Must be no {relation} than {moment} +0000 UTC.",
        {"threshold": moment.replace(" ", "T") + "Z"},
    )
