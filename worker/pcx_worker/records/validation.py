"""Validates a record: each field's own options, and the checks that need other rows."""

from collections.abc import Iterable
from typing import Any

from pcx_worker.errors import FieldError, ValidationError
from pcx_worker.records import lookup, raw_sql
from pcx_worker.records.catalog import RecordSource
from pcx_worker.records.fields import Field, FileField, PasswordField, RelationField, TextField
from pcx_worker.records.fields.base import ListField
from pcx_worker.records.record import Record
from pcx_worker.values import patterns
from pcx_worker.values.convert import to_text_list
from pcx_worker.values.wire import encode_stored


def check_fields(source: RecordSource, record: Record, fields: Iterable[Field]) -> None:
    """Raises ValidationError, which names every field at fault."""
    errors = {}
    for field in fields:
        try:
            check_field(source, record, field)
        except FieldError as error:
            errors[field.name] = error
    if errors:
        raise ValidationError(errors)


def check_field(source: RecordSource, record: Record, field: Field) -> None:
    """Raises FieldError."""
    column = record.columns[field.name]
    if isinstance(field, ListField):
        _check_list(source, record, field, column)
    elif isinstance(field, TextField) and field.primary_key:
        _check_id(source, record, field, field.read(column))
    elif isinstance(field, PasswordField) and (plain := record.new_passwords.get(field.name)):
        field.check(plain)
    else:
        field.validate(column)


def _check_id(source: RecordSource, record: Record, field: TextField, value: str) -> None:
    if not record.is_new:
        if value != record.stored_id:
            raise FieldError("validation_pk_change", "The record primary key cannot be changed.")
        return
    # Ids that differ only in case would share a folder on some file systems.
    if field.pattern != patterns.ID_PATTERN and raw_sql.run(
        source.db,
        f"SELECT 1 FROM {record.collection.shape.table} WHERE id = ? COLLATE NOCASE",
        [value],
    ):
        message = "The record primary key is invalid or already exists."
        raise FieldError("validation_pk_invalid", message)
    field.validate(value)


def _check_list(source: RecordSource, record: Record, field: ListField, column: Any) -> None:
    # Given `['["a"]']`, the column would hold `["a"]` for rules and indexes, but read as `a`.
    is_set = column and not field.multiple and field.name in record.touched
    if is_set and to_text_list(column) != [column]:
        raise FieldError("validation_invalid_value", f"Invalid value {column}", {"value": column})
    if isinstance(field, FileField):
        _require_known_files(source, record, field)
    field.validate(column)
    if isinstance(field, FileField):
        for file in record.unsaved_files(field.name):
            field.check_upload(file)
    elif isinstance(field, RelationField) and (value := field.read(column)):
        _require_related(source, field, value if isinstance(value, list) else [value])


def _require_known_files(source: RecordSource, record: Record, field: FileField) -> None:
    if not (names := record.get_list(field.name)):
        return
    stored = None if record.is_new else lookup.by_id(source, record.collection, record.stored_id)
    known = {*record.new_files, *(stored.get_list(field.name) if stored else ())}
    if unknown := [name[:250] for name in names if name not in known]:
        raise FieldError(
            "validation_invalid_file",
            f"Invalid new files: [{' '.join(unknown)}].",
            {"invalidFiles": unknown},
        )


def _require_related(source: RecordSource, field: RelationField, ids: list[str]) -> None:
    target = source.collections.get(field.collection_id)
    if target is None:
        message = "Relation connection is missing or cannot be accessed."
        raise FieldError("validation_missing_rel_collection", message)
    wanted, bound = (
        ("IN (SELECT value FROM json_each(?))", encode_stored(ids))
        if field.multiple
        else ("= ?", ids[0])
    )
    with source.db.reading() as connection:
        count = f"SELECT count(*) FROM {target.shape.table} WHERE id {wanted}"
        found = connection.execute(count, (bound,)).get
    if found != len(ids):
        raise missing_related()


def missing_related() -> FieldError:
    message = "Failed to find all relation records with the provided ids."
    return FieldError("validation_missing_rel_records", message)
