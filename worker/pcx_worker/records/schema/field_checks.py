"""Checking a field's options."""

from typing import Any

from pcx_worker.errors import FieldError
from pcx_worker.files.thumbnails import THUMB_SIZE
from pcx_worker.records import fields
from pcx_worker.records.catalog import RecordSource
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields.scalar import below, not_whole
from pcx_worker.records.fields.text import BCRYPT_LENGTH
from pcx_worker.records.schema import limits
from pcx_worker.records.schema.limits import Problem, between, found, required, unless
from pcx_worker.values import formats, patterns

_RESERVED = ("null", "true", "false", "_rowid_", "collectionId", "collectionName", "expand")


def field_problems(
    source: RecordSource, collection: Collection, field: fields.Field, old: fields.Field | None
) -> dict[str, Any]:
    common = found(
        id=required(field.id) or limits.length(field.id, 1, 100),
        name=required(field.name)
        or limits.length(field.name, 1, 100)
        or limits.shaped(field.name, r"\w+")
        or limits.not_among(field.name, _RESERVED)
        or limits.without_via(field.name),
        help=limits.length(field.help, 1, 300),
    )
    return _own_problems(source, collection, field, old) | common


def _own_problems(
    source: RecordSource, collection: Collection, field: fields.Field, old: fields.Field | None
) -> dict[str, Any]:
    match field:
        case fields.TextField():
            return _text(field) | (_primary_key(collection, field) if field.primary_key else {})
        case fields.PasswordField():
            return found(
                min=between(field.min, 1, BCRYPT_LENGTH),
                max=between(field.max, field.min, BCRYPT_LENGTH),
                cost=between(field.cost, 4, 31),
                pattern=limits.regular_expression(field.pattern),
            )
        case fields.NumberField():
            reversed_range = (
                field.min is not None and field.max is not None and field.max < field.min
            )
            return found(
                min=_whole(field, field.min),
                max=_whole(field, field.max) or (below(field.min or 0) if reversed_range else None),
            )
        case fields.EmailField() | fields.URLField():
            return found(
                exceptDomains=_domains(field.except_domains, field.only_domains),
                onlyDomains=_domains(field.only_domains, field.except_domains),
            )
        case fields.EditorField() | fields.JSONField():
            return found(maxSize=between(field.max_size))
        case fields.AutodateField():
            never = unless(
                field.on_create or field.on_update,
                "required",
                "Either onCreate or onUpdate must be enabled.",
            )
            return found(onCreate=never, onUpdate=never)
        case fields.SelectField():
            most = len(field.values) or 1
            return found(
                values=required(field.values), maxSelect=between(field.max_select, 0, most)
            )
        case fields.FileField():
            return found(
                maxSelect=between(field.max_select),
                maxSize=between(field.max_size),
                thumbs=limits.each(field.thumbs, _thumb_size),
            )
        case fields.RelationField():
            return found(
                collectionId=required(field.collection_id)
                or _target(source, collection, field, old),
                minSelect=between(field.min_select),
                maxSelect=required(field.max_select or field.min_select <= 0)
                or between(field.max_select, field.min_select),
            )
    return {}


def _text(field: fields.TextField) -> dict[str, Any]:
    return found(
        min=between(field.min),
        max=between(field.max, field.min),
        pattern=limits.regular_expression(field.pattern),
        autogeneratePattern=_generator(field),
    )


def _primary_key(collection: Collection, field: fields.TextField) -> dict[str, Any]:
    keys = sum(
        isinstance(each, fields.TextField) and each.primary_key for each in collection.fields
    )
    return found(
        name=unless(field.name == "id", "in_invalid", 'The primary key must be named "id".'),
        primaryKey=unless(
            keys == 1,
            "unsupported_composite_pk",
            "Composite PKs are not supported and the collection must have only 1 PK.",
        ),
        pattern=required(field.pattern),
        required=required(field.required),
    )


def _generator(field: fields.TextField) -> FieldError | None:
    if malformed := limits.regular_expression(field.autogenerate_pattern):
        return malformed
    for _ in range(10 if field.autogenerate_pattern else 0):
        try:
            sample = patterns.generate(field.autogenerate_pattern)
        except ValueError as error:
            return FieldError("validation_invalid_autogenerate_pattern", str(error))
        try:
            field.validate(sample)
        except FieldError:
            return FieldError(
                "validation_invalid_autogenerate_pattern_value",
                "The provided autogenerate pattern could produce invalid field values, "
                f'ex.: "{sample[:100]}"',
            )
    return None


def _whole(field: fields.NumberField, bound: float | None) -> FieldError | None:
    return not_whole() if field.only_int and bound is not None and bound % 1 else None


def _domains(domains: list[str], opposite: list[str]) -> Problem:
    if opposite:
        return unless(not domains, "empty", "Must be blank.")
    return limits.each(
        domains,
        lambda name: unless(
            not name or formats.is_domain(name), "is_domain", "Must be a valid domain."
        ),
    )


def _thumb_size(size: str) -> Problem:
    return limits.not_among(size, ("0x0", "0x0t", "0x0b", "0x0f")) or limits.shaped(
        size, THUMB_SIZE
    )


def _target(
    source: RecordSource,
    collection: Collection,
    field: fields.RelationField,
    old: fields.Field | None,
) -> FieldError | None:
    if isinstance(old, fields.RelationField) and old.collection_id != field.collection_id:
        return FieldError(
            "validation_field_relation_change", "The relation collection cannot be changed."
        )
    own = field.collection_id == collection.id
    target = collection if own else source.collections.get(field.collection_id)
    if target is None or target.id != field.collection_id:
        return FieldError(
            "validation_field_relation_missing_collection", "The relation collection doesn't exist."
        )
    return unless(
        collection.is_view or not target.is_view,
        "relation_field_non_view_base_collection",
        "Only view collections are allowed to have relations to other views.",
    )
