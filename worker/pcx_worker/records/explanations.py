"""Adds the accepted values to PocketBase's validation errors, which say only what is wrong."""

from pcx_worker.errors import FieldError, ValidationError
from pcx_worker.records.catalog import Catalog
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import (
    Field,
    FileField,
    NumberField,
    RelationField,
    SelectField,
    TextField,
)

_DUPLICATE = "validation_not_unique"


def explained(
    catalog: Catalog, collection: Collection, failure: ValidationError
) -> ValidationError:
    """Add advice to the messages of `failure`. The codes stay the same."""
    found = {name: each for name, each in failure.errors.items() if isinstance(each, FieldError)}
    clashing = [name for name, error in found.items() if error.code == _DUPLICATE]
    errors = dict(failure.errors)
    for name, error in found.items():
        if advice := _advice(catalog, collection.field(name), error.code, clashing):
            message = f"{error.message.removesuffix('.')}: {advice}"
            errors[name] = FieldError(error.code, message, error.params)
    return ValidationError(errors)


def _advice(catalog: Catalog, field: Field | None, code: str, clashing: list[str]) -> str:
    match field, code:
        case SelectField(values=values), "validation_invalid_value":
            return f"use one of {', '.join(values)}"
        case RelationField(collection_id=target), "validation_missing_rel_records":
            return f"give the id of a row of {catalog.require(target).name}"
        case TextField(pattern=pattern), "validation_invalid_format" if pattern:
            return f"it must match /{pattern}/"
        case NumberField(), "validation_required":
            return "give a number other than 0"
        case FileField(), "validation_invalid_file":
            return "upload the file itself, not its name"
    if code == _DUPLICATE and len(clashing) > 1:
        return f"another row has the same {', '.join(clashing[:-1])} and {clashing[-1]}"
    return ""
