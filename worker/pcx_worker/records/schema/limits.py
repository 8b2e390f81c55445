"""Small checks on one option. Each returns the error, or None. Zero and blank mean "not set"."""

import re
from collections.abc import Callable, Mapping, Sized
from typing import Any

from pcx_worker.errors import FieldError
from pcx_worker.records.fields.base import blank
from pcx_worker.values import patterns

Problem = FieldError | Mapping[str, Any] | None
LARGEST = 2**53 - 1


def found(**problems: Problem) -> dict[str, Any]:
    return {name: problem for name, problem in problems.items() if problem}


def each(items: list[Any], check: Callable[[Any], Problem]) -> dict[str, Any]:
    return found(**{str(position): check(item) for position, item in enumerate(items)})


def required(value: object) -> FieldError | None:
    return None if value else blank()


def between(value: int, least: int = 0, most: int = LARGEST) -> FieldError | None:
    if value and value < least:
        code, message = (
            "validation_min_greater_equal_than_required",
            f"Must be no less than {least}",
        )
        return FieldError(code, message, {"threshold": least})
    if value > most:
        code, message = "validation_max_less_equal_than_required", f"Must be no greater than {most}"
        return FieldError(code, message, {"threshold": most})
    return None


def length(value: Sized, least: int, most: int) -> FieldError | None:
    if not value or least <= len(value) <= most:
        return None
    code, message = (
        ("validation_length_out_of_range", f"The length must be between {least} and {most}")
        if least
        else ("validation_length_too_long", f"The length must be no more than {most}")
    )
    return FieldError(code, message, {"min": least, "max": most})


def shaped(value: str, pattern: str) -> FieldError | None:
    if value and not re.fullmatch(pattern, value, re.ASCII):
        return FieldError("validation_match_invalid", "Must be in a valid format.")
    return None


def not_among(value: str, forbidden: tuple[str, ...]) -> FieldError | None:
    if value in forbidden:
        return FieldError("validation_not_in_invalid", "Must not be in list.")
    return None


def without_via(name: str) -> FieldError | None:
    if "_via_" in name.lower():
        return FieldError("validation_found_via", 'The value cannot contain "_via_".')
    return None


def regular_expression(pattern: str) -> FieldError | None:
    try:
        if pattern and pattern not in patterns.BUILT_IN:
            patterns.compiled(pattern)
    except ValueError as error:
        return FieldError("validation_invalid_regex", f"Error parsing regexp: {error}")
    return None


def unless(condition: object, code: str, message: str, **params: Any) -> FieldError | None:
    return None if condition else FieldError(f"validation_{code}", message, params)
