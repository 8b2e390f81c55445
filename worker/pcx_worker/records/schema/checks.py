"""Checking a collection before it is saved, with PocketBase's error codes."""

from typing import Any

from pcx_worker.errors import FieldError, ValidationError
from pcx_worker.records import raw_sql
from pcx_worker.records.catalog import RecordSource
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import Field
from pcx_worker.records.filters.syntax import FilterError
from pcx_worker.records.query.access import check_rule
from pcx_worker.records.schema import limits, views
from pcx_worker.records.schema.auth_checks import auth_problems
from pcx_worker.records.schema.field_checks import field_problems
from pcx_worker.records.schema.indexes import Index, parse_index
from pcx_worker.records.schema.limits import Problem, found, required, unless

_READ_RULES = {"listRule": "list_rule", "viewRule": "view_rule"}
_WRITE_RULES = {
    "createRule": "create_rule",
    "updateRule": "update_rule",
    "deleteRule": "delete_rule",
}
_AUTH_RULES = {"authRule": "auth_rule", "manageRule": "manage_rule"}


def check_collection(source: RecordSource, new: Collection, old: Collection | None) -> None:
    """Raise ValidationError if `new` is invalid. `old` is its stored version, if any."""
    problems = found(
        id=_id(source, new, old),
        system=unless(
            not old or old.system == new.system,
            "collection_system_flag_change",
            "System collection state cannot be changed.",
        ),
        type=unless(new.type in ("base", "auth", "view"), "in_invalid", "Must be a valid value.")
        or unless(
            not old or old.type == new.type,
            "collection_type_change",
            "Collection type cannot be changed.",
        ),
        name=_name(source, new, old),
        fields=_fields(source, new, old),
        indexes=_indexes(source, new, old),
        viewQuery=_view_query(source, new) if new.is_view else None,
    )
    problems |= _rules(source, new, old)
    if new.is_auth:
        problems |= auth_problems(new)
    if problems:
        error = ValidationError(problems)
        # PocketBase's errors give only a field's position, which means nothing in a migration.
        positions = problems["fields"] if isinstance(problems.get("fields"), dict) else ()
        fields = [f", field {at} is {new.fields[int(at)].name}" for at in positions if at.isdigit()]
        error.add_note(f"in the collection {new.name}{''.join(fields)}")
        raise error


def _id(source: RecordSource, new: Collection, old: Collection | None) -> Problem:
    if old:
        return unless(new.id == old.id, "values_mismatch", "Values don't match.")
    return (
        limits.length(new.id, 1, 100)
        or limits.shaped(new.id, r"\w+")
        or unless(
            all(each.id != new.id for each in source.collections.all()),
            "invalid_or_existing_id",
            "The model id is invalid or already exists.",
        )
    )


def _name(source: RecordSource, new: Collection, old: Collection | None) -> Problem:
    name = new.name
    others = [each for each in source.collections.all() if not old or each.id != old.id]
    return (
        required(name)
        or limits.length(name, 1, 255)
        or limits.without_via(name)
        or limits.shaped(name, r"\w+")
        or unless(
            not old or not old.system or old.name == name,
            "collection_system_name_change",
            "System collection name cannot be changed.",
        )
        or unless(
            all(each.name.lower() != name.lower() for each in others),
            "collection_name_exists",
            "Collection name must be unique (case insensitive).",
        )
        or unless(
            all(each.id != name for each in others),
            "collection_name_id_duplicate",
            "The name must not match an existing collection id.",
        )
        or unless(
            name.lower() == _table(source, old).lower()
            or not raw_sql.run(
                source.db, "SELECT 1 FROM sqlite_schema WHERE name = ? COLLATE NOCASE", [name]
            ),
            "collection_name_invalid",
            "The name shouldn't match with an existing internal table.",
        )
    )


def _table(source: RecordSource, old: Collection | None) -> str:
    """The table's name at this moment: an import renames it before it is checked."""
    stored = source.collections.get(old.id) if old else None
    return stored.name if stored else ""


def _fields(source: RecordSource, new: Collection, old: Collection | None) -> Problem:
    def before(field: Field) -> Field | None:
        return old.field_by_id(field.id) if old and not new.is_view else None

    def unique_name(field: Field) -> Problem:
        first = next(each for each in new.fields if each.name.lower() == field.name.lower())
        message = f"Duplicated or invalid field name {field.name}"
        return found(
            name=unless(first is field, "duplicated_field_name", message, fieldName=field.name)
        )

    def same_type(field: Field) -> Problem:
        unchanged = (before(field) or field).type == field.type
        return unless(unchanged, "field_type_change", "Field type cannot be changed.")

    def unreserved(field: Field) -> Problem:
        free = not new.is_auth or field.name not in ("passwordConfirm", "oldPassword")
        message = "The field name is reserved and cannot be used."
        return found(name=unless(free, "reserved_field_name", message))

    present = {(field.id, field.name) for field in new.fields}
    system = [field for field in old.fields if field.system] if old and not new.is_view else []
    return (
        required(new.fields)
        or limits.each(new.fields, unique_name)
        or unless(
            all((field.id, field.name) in present for field in system),
            "system_field_change",
            "System fields cannot be deleted or renamed.",
        )
        or limits.each(new.fields, same_type)
        or limits.each(new.fields, unreserved)
        or limits.each(new.fields, lambda field: field_problems(source, new, field, before(field)))
    )


def _view_query(source: RecordSource, view: Collection) -> Problem:
    try:
        views.sample(source, view)
    except ValueError as error:
        return invalid_view_query(error)
    return None


def invalid_view_query(cause: ValueError) -> FieldError:
    return FieldError("validation_invalid_view_query", f"Invalid query - {cause}"[:500])


def _rule_attributes(collection: Collection) -> dict[str, str]:
    return _READ_RULES | _WRITE_RULES | (_AUTH_RULES if collection.is_auth else {})


def broken_rules(source: RecordSource, collection: Collection) -> dict[str, FilterError]:
    """Return the error of each rule that cannot be compiled, by the rule's key."""
    broken = {}
    for key, attribute in _rule_attributes(collection).items():
        try:
            check_rule(source, collection, getattr(collection, attribute))
        except FilterError as error:
            broken[key] = error
    return broken


def _rules(source: RecordSource, new: Collection, old: Collection | None) -> dict[str, Any]:
    problems: dict[str, Problem] = {}
    broken = broken_rules(source, new)
    for key, attribute in _rule_attributes(new).items():
        rule = getattr(new, attribute)
        if new.is_view and key in _WRITE_RULES and rule is not None:
            problems[key] = FieldError("validation_nil", "Must be blank.")
        elif key in broken:
            message = f"Invalid rule. Raw error: {broken[key]}"
            problems[key] = FieldError("validation_invalid_rule", message)
        else:
            problems[key] = unless(
                not old or not old.system or getattr(old, attribute) == rule,
                "collection_system_rule_change",
                "System collection API rule cannot be changed.",
            )
    return found(**problems)


def _indexes(source: RecordSource, new: Collection, old: Collection | None) -> Problem:
    if new.is_view and new.indexes:
        message = "View collections don't support indexes."
        return FieldError("validation_indexes_not_supported", message)
    seen: list[Index] = []
    for position, statement in enumerate(new.indexes):
        index = parse_index(statement)
        if index is None:
            message = "Invalid CREATE INDEX expression."
            return {str(position): FieldError("validation_invalid_index_expression", message)}
        if problem := _index(source, index, seen, _table(source, old) or new.name):
            return {str(position): problem}
        seen.append(index)
    for statement in old.indexes if old else ():
        index = parse_index(statement)
        guarded = [f.name for f in new.fields if f.system and index and f.name in index.columns]
        if index and index.unique and guarded:
            kept = any(each.unique and each.columns == index.columns for each in seen)
            message = (
                f"Unique index definition on system fields ({guarded[0]}) is invalid or missing."
            )
            if not kept:
                code = "validation_invalid_unique_system_field_index"
                return FieldError(code, message, {"fieldName": guarded[0]})
    return None


def _index(
    source: RecordSource, index: Index, earlier: list[Index], table: str
) -> FieldError | None:
    owners = raw_sql.run(
        source.db,
        "SELECT tbl_name FROM sqlite_schema WHERE type = 'index' "
        "AND name = ? COLLATE NOCASE AND tbl_name != ? COLLATE NOCASE",
        [index.name, table],
    )
    owner = owners[0]["tbl_name"] if owners else ""

    def definition(each: Index) -> object:
        return each.unique, [term.replace("`", "").lower() for term in each.terms], each.where

    return (
        unless(
            all(each.name.lower() != index.name.lower() for each in earlier),
            "duplicated_index_name",
            "The index name already exists.",
        )
        or unless(
            not owner,
            "existing_index_name",
            f"The index name is already used in {owner} collection.",
            usedTableName=owner,
        )
        or unless(
            definition(index) not in map(definition, earlier),
            "duplicated_index_definition",
            "The index definition already exists.",
        )
    )
