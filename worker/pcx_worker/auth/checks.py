"""Checks of single values, with the codes and messages that PocketBase's clients expect.

Each returns the mistake, or None. Only `required` objects to an empty value.
"""

from collections.abc import Container, Mapping
from typing import Any

from pcx_worker.errors import FieldError
from pcx_worker.records import formats

Mistake = FieldError | None


def required(value: object) -> Mistake:
    return None if value else FieldError("validation_required", "Cannot be blank.")


def length(text: str, least: int, most: int) -> Mistake:
    if not text or least <= len(text.encode()) <= most:
        return None
    if least == most:
        code, extent = "validation_length_invalid", f"exactly {most}"
    elif least == 0:
        code, extent = "validation_length_too_long", f"no more than {most}"
    else:
        code, extent = "validation_length_out_of_range", f"between {least} and {most}"
    return FieldError(code, f"The length must be {extent}.", {"max": most, "min": least})


def text(value: str, most: int = 255) -> Mistake:
    return required(value) or length(value, 1, most)


def email(value: str) -> Mistake:
    valid = not value or formats.is_email(value)
    return unless(valid, "validation_is_email", "Must be a valid email address.")


def one_of(value: str, choices: Container[str]) -> Mistake:
    return unless(not value or value in choices, "validation_in_invalid", "Must be a valid value.")


def at_least(number: int, threshold: int) -> Mistake:
    if not number or number >= threshold:
        return None
    return FieldError(
        "validation_min_greater_equal_than_required",
        f"Must be no less than {threshold}.",
        {"threshold": threshold},
    )


def unless(valid: object, code: str, message: str, **params: object) -> Mistake:
    return None if valid else FieldError(code, message, params)


def found(results: Mapping[str, Any]) -> dict[str, Any]:
    """Only the results that are mistakes, through any nesting."""
    pruned = {
        name: found(result) if isinstance(result, Mapping) else result
        for name, result in results.items()
    }
    return {name: result for name, result in pruned.items() if result}
