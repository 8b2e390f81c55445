"""The checks that forms and settings need beyond `records.schema.limits`.

Each returns the error, or None, with the code and message that PocketBase's clients expect.
"""

from collections.abc import Container, Mapping
from typing import Any

from pcx_worker.errors import FieldError
from pcx_worker.records.schema import limits
from pcx_worker.values import formats

Result = FieldError | None


def size(value: str, least: int, most: int) -> Result:
    """Check a value's length in bytes. An empty value passes."""
    return limits.length(value.encode(), least, most)


def text(value: str, most: int = 255) -> Result:
    return limits.required(value) or size(value, 1, most)


def email(value: str) -> Result:
    return text(value) or limits.unless(
        formats.is_email(value), "is_email", "Must be a valid email address."
    )


def one_of(value: str, choices: Container[str]) -> Result:
    return limits.unless(not value or value in choices, "in_invalid", "Must be a valid value.")


def found(results: Mapping[str, Any]) -> dict[str, Any]:
    """Keep only the results that are errors, through any nesting."""
    pruned = {
        name: found(result) if isinstance(result, Mapping) else result
        for name, result in results.items()
    }
    return {name: result for name, result in pruned.items() if result}
