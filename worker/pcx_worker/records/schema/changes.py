"""Saving, deleting and importing collections. Each is one transaction."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import apsw

from pcx_worker.errors import BadRequestError, FieldError, OperationError, ValidationError
from pcx_worker.events import Handler
from pcx_worker.log import log
from pcx_worker.records import accounts, attachments
from pcx_worker.records.collection import SUPERUSERS, Collection
from pcx_worker.records.fields import DateField, NumberField, RelationField
from pcx_worker.records.fields.base import blank
from pcx_worker.records.hooks import CollectionErrorEvent, CollectionEvent
from pcx_worker.records.repository import Repository
from pcx_worker.records.schema import tables, views
from pcx_worker.records.schema.checks import check_collection, invalid_view_query
from pcx_worker.records.schema.indexes import parse_index
from pcx_worker.store.sql import quote
from pcx_worker.values.convert import now, random_string, to_date, to_number


def resolve_relation_names(repo: Repository, collection: Collection) -> None:
    """Replace collection names in relation fields with ids, so that migrations can use names."""
    if collection.is_new:
        _choose_id(repo, collection)
    for field in collection.fields:
        if isinstance(field, RelationField):
            own = field.collection_id == collection.name
            if target := collection if own else repo.collections.get(field.collection_id):
                field.collection_id = target.id


def validate_collection(repo: Repository, collection: Collection) -> None:
    def check(_: CollectionEvent) -> None:
        with _changing(repo):
            old = _stored(repo, collection)
            _normalise(repo, collection, old)
            check_collection(repo, collection, old)

    repo.on.collection_validate.trigger(CollectionEvent(repo, collection, "validate"), check)


def save_collection(repo: Repository, collection: Collection, *, checked: bool = True) -> None:
    def check(_: CollectionEvent) -> None:
        if checked:
            validate_collection(repo, collection)

    event = CollectionEvent(repo, collection, "create" if collection.is_new else "update")
    _run(event, check, lambda _: _store(repo, collection))


def delete_collection(repo: Repository, collection: Collection, *, checked: bool = True) -> None:
    event = CollectionEvent(repo, collection.copy(), "delete")
    _run(event, lambda _: None, lambda _: _drop(repo, collection, checked=checked))


def _run(
    event: CollectionEvent, check: Handler[CollectionEvent], execute: Handler[CollectionEvent]
) -> None:
    """Run a change through hooks like those of a record's write, but all in one transaction."""
    repo: Repository = event.app
    hooks = repo.on.of_collection(event.action)
    error: BaseException | None = None

    def check_and_execute(_: CollectionEvent) -> None:
        check(event)
        hooks.execute.trigger(event, execute)

    def report(rollback: BaseException | None = None) -> None:
        # The caller may have caught the error, and committed.
        if failure := error or rollback:
            hooks.error.trigger(CollectionErrorEvent(event, failure))
        else:
            hooks.success.trigger(event)

    with repo.db.transaction() as transaction:
        transaction.after_commit(report)
        transaction.after_rollback(report)
        try:
            hooks.begin.trigger(event, check_and_execute)
        except Exception as raised:
            error = raised
            raise


def _stored(repo: Repository, collection: Collection) -> Collection | None:
    return None if collection.is_new else repo.collections.require(collection.stored_id)


def _store(repo: Repository, collection: Collection) -> None:
    with _changing(repo) as connection:
        old = _stored(repo, collection)
        # Validation may have been skipped, and a hook may have changed the collection since.
        _normalise(repo, collection, old)
        if collection.is_view:
            if old:
                connection.execute(f"DROP VIEW IF EXISTS {quote(old.name)}")
            views.create_view(connection, collection)
        elif old:
            tables.alter_table(connection, old, collection)
        else:
            tables.create_table(connection, collection)
        repo.collections.store(connection, collection)
        collection.stored_id = collection.id
        if old:
            for problem in _refresh_views(repo, connection, collection):
                log.warning("a view no longer matches its collections", error=problem)


def _drop(repo: Repository, collection: Collection, *, checked: bool) -> None:
    with _changing(repo) as connection:
        stored = repo.collections.require(collection)
        if stored.system:
            raise OperationError(f"the system collection {stored.name} cannot be deleted")
        if checked and (users := referring_names(repo, stored)):
            raise OperationError(f"{stored.name} is referred to by {', '.join(users)}")
        connection.execute(f"DROP {'VIEW' if stored.is_view else 'TABLE'} {quote(stored.name)}")
        connection.execute("DELETE FROM _collections WHERE id = ?", (stored.id,))
        repo.collections.invalidate()
        if stored.is_auth:
            accounts.forget_collection(repo, stored.id)
        if checked and (problems := _refresh_views(repo, connection, stored)):
            raise OperationError(f"{stored.name} is used by a view: {problems[0]}")

        def remove_files() -> None:
            if not repo.collections.get(stored.id):
                attachments.remove_collection(repo, stored)

        with repo.db.transaction() as transaction:
            transaction.after_commit(remove_files)


def referring_names(repo: Repository, target: Collection) -> list[str]:
    referring = (each for each, _ in repo.collections.references(target) if each.id != target.id)
    return list(dict.fromkeys(each.name for each in referring))


def import_collections(
    repo: Repository, definitions: list[Mapping[str, Any]], *, delete_missing: bool
) -> None:
    """Import collections. They may refer to one another, so all are saved, then checked."""
    if not definitions:
        raise OperationError("there are no collections to import")
    with repo.db.transaction():
        before = {each.id: each for each in repo.collections.all()}
        imported = [_imported(repo, definition, delete_missing) for definition in definitions]
        wanted = {collection.id for collection in imported}
        for each in sorted(before.values(), key=lambda each: not each.is_view):
            if delete_missing and not each.system and each.id not in wanted:
                delete_collection(repo, each, checked=False)
        for collection in sorted(imported, key=lambda each: (each.is_view, each.created)):
            save_collection(repo, collection, checked=False)
        for collection in imported:
            try:
                check_collection(repo, collection, before.get(collection.id, collection))
            except ValidationError as error:
                details = json.dumps(BadRequestError(data=error).data, indent=2)
                failure = FieldError(
                    "validation_collections_import_failure",
                    f'Data validations failed for collection "{collection.name}" '
                    f"({collection.id}):\n{details}",
                )
                raise ValidationError({"collections": failure}) from error


def _imported(repo: Repository, definition: Mapping[str, Any], delete_missing: bool) -> Collection:
    try:
        stored = repo.collections.get(str(definition.get("id") or definition.get("name")))
        if stored is None:
            return Collection.from_json(definition)
        collection = stored.copy()
        collection.update({"fields": [], **definition} if delete_missing else definition)
    except ValueError as error:
        raise OperationError(str(error)) from error
    for field in stored.copy().fields:
        if (field.system or not delete_missing) and not collection.field_by_id(field.id):
            namesake = collection.field(field.name)
            if namesake and namesake.type == field.type:
                namesake.id = field.id
            else:
                collection.add_fields(field)
    return collection


@contextmanager
def _changing(repo: Repository) -> Iterator[apsw.Connection]:
    try:
        with repo.db.transaction() as transaction:
            yield transaction.connection
    except (apsw.SQLError, apsw.ConstraintError) as error:
        raise OperationError(str(error)) from error


def _normalise(repo: Repository, collection: Collection, old: Collection | None) -> None:
    collection.updated = now()
    collection.created = old.created if old else collection.updated
    if old is None:
        _choose_id(repo, collection)
    if collection.is_view:
        try:
            if not collection.view_query:
                raise ValidationError({"viewQuery": blank(), "fields": blank()})
            collection.fields = views.view_fields(repo, collection.view_query)
        except ValueError as error:
            invalid = invalid_view_query(error)
            raise ValidationError({"viewQuery": invalid, "fields": blank()}) from error
    collection.fill_defaults()
    for position, statement in enumerate(collection.indexes):
        if (index := parse_index(statement)) and index.table != collection.name:
            collection.indexes[position] = index.on(collection.name).sql()
    for field in collection.fields:
        if isinstance(field, DateField):
            field.min, field.max = to_date(field.min), to_date(field.max)
        elif isinstance(field, NumberField):
            field.min, field.max = (
                None if bound is None else to_number(bound) for bound in (field.min, field.max)
            )
    if collection.is_auth:
        _normalise_auth(collection, old)


def _normalise_auth(collection: Collection, old: Collection | None) -> None:
    mapped = collection.oauth2.mapped_fields
    for attribute in mapped.__struct_fields__:
        if not collection.field(getattr(mapped, attribute)):
            setattr(mapped, attribute, "")
    # Tokens issued under the old rule could belong to accounts that the new one keeps out.
    if old and old.auth_rule != collection.auth_rule:
        collection.auth_token.secret = random_string(50)
    if collection.name == SUPERUSERS:
        collection.oauth2.enabled, collection.oauth2.providers = False, []
        collection.password_auth.enabled = True


def _choose_id(repo: Repository, collection: Collection) -> None:
    """Derive a generated id from the final name, adding a number if that id is taken."""
    if collection.id != collection.generated_id:
        return
    candidate, number = collection.default_id(), 2
    while repo.collections.get(candidate):
        candidate, number = f"{collection.default_id()}{number}", number + 1
    collection.indexes[:] = [text.replace(collection.id, candidate) for text in collection.indexes]
    collection.id = collection.generated_id = candidate


def _refresh_views(repo: Repository, connection: apsw.Connection, changed: Collection) -> list[str]:
    """Update the views' copies of fields, hidden flags included. Returns the broken views."""
    problems, stale = [], False
    for view in [each for each in repo.collections.all() if each.is_view and each.id != changed.id]:
        try:
            fields = views.view_fields(repo, view.view_query)
        except ValueError as error:
            problems.append(f"{view.name}: {error}")
            continue
        if _without_ids(fields) != _without_ids(view.fields):
            refreshed = view.copy()
            refreshed.fields = fields
            refreshed.fill_defaults()
            repo.collections.store(connection, refreshed)
            stale = True
    # A view that was checked earlier may select from one that has just changed.
    return _refresh_views(repo, connection, changed) if stale else problems


def _without_ids(fields: list[Any]) -> list[dict[str, Any]]:
    return [field.export() | {"id": ""} for field in fields]
