"""Saving and deleting a record, with its chain of hooks.

The order is `record_<action>`, `record_validate`, `record_<action>_execute`, the SQL, and after the
outermost commit `record_after_<action>_success`. As in PocketBase, only the SQL is in a transaction
unless the caller or a hook opens one around it.
"""

import re
from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import apsw

from pcx_worker.errors import FieldError, MissingError, OperationError, ValidationError
from pcx_worker.events import Hook
from pcx_worker.records import accounts, attachments, lookup, patterns
from pcx_worker.records.cascade import Cascade
from pcx_worker.records.fields import Field, FileField, RelationField
from pcx_worker.records.hooks import RecordErrorEvent, RecordEvent
from pcx_worker.records.record import Record
from pcx_worker.records.values import now
from pcx_worker.store.errors import DurabilityError
from pcx_worker.store.sql import quote

if TYPE_CHECKING:
    from pcx_worker.app import App

Step = Callable[[RecordEvent], None]
_NO_HOOK: Hook[RecordEvent] = Hook("none")


def validate(app: "App", record: Record, *, hooks: bool = True) -> None:
    _generate_values(record)
    hook = app.on.record_validate if hooks else _NO_HOOK
    hook.trigger(RecordEvent(app, record, "validate"), _check_fields)


def save(app: "App", record: Record, *, checked: bool = True, hooks: bool = True) -> None:
    creating = record.is_new
    _generate_values(record)
    # Before any hook can open a transaction: bcrypt would hold up every other write.
    record.hash_passwords()

    def check(event: RecordEvent) -> None:
        if checked:
            validate(app, event.record, hooks=hooks)

    _run(RecordEvent(app, record, "create" if creating else "update"), check, _store, hooks)


def delete(app: "App", record: Record, *, hooks: bool = True) -> None:
    def check(event: RecordEvent) -> None:
        if event.record.is_new:
            raise OperationError("a record that was never saved cannot be deleted")

    _run(RecordEvent(app, record, "delete"), check, lambda event: _erase(event, hooks), hooks)


def _run(event: RecordEvent, check: Step, execute: Step, hooks: bool) -> None:
    app, record, action = event.app, event.record, event.action
    if record.collection.is_view:
        raise OperationError(f"records of the view {record.collection.name} cannot be written")

    def hook(name: str) -> Hook[RecordEvent]:
        found: Hook[RecordEvent] = getattr(app.on, name) if hooks else _NO_HOOK
        return found

    def check_and_execute(event: RecordEvent) -> None:
        check(event)
        hook(f"record_{action}_execute").trigger(event, execute)

    def failed(error: BaseException) -> None:
        if action == "create":
            record.stored_id = ""
        hook(f"record_after_{action}_error").trigger(RecordErrorEvent(app, record, action, error))

    try:
        hook(f"record_{action}").trigger(event, check_and_execute)
    except DurabilityError:
        raise
    except Exception as error:
        failed(error)
        raise
    succeeded = hook(f"record_after_{action}_success")
    if transaction := app.db.current:
        transaction.after_rollback(failed)
        if succeeded:
            transaction.after_commit(lambda: succeeded.trigger(event))
    else:
        succeeded.trigger(event)


def _generate_values(record: Record) -> None:
    if record.is_new:
        for field in record.collection.layout.generated:
            if not record.columns[field.name]:
                record.set_column(field.name, patterns.generate(field.autogenerate_pattern))


def _check_fields(event: RecordEvent) -> None:
    app, record = event.app, event.record
    accounts.check_owner(app, record)
    _check(app, record, record.collection.fields)
    if not app.db.current:
        record.unconfirmed = tuple(
            (field, record.columns[field.name])
            for field in record.collection.fields
            if isinstance(field, RelationField | FileField) and field.name in record.touched
        )


def _confirm_references(app: "App", record: Record) -> None:
    """A record or file that validation found outside the transaction may be gone by now."""
    found, record.unconfirmed = record.unconfirmed, ()
    _check(app, record, [field for field, column in found if record.columns[field.name] == column])


def _check(app: "App", record: Record, fields: list[Field]) -> None:
    errors = {}
    for field in fields:
        try:
            field.validate(app, record)
        except FieldError as error:
            errors[field.name] = error
    if errors:
        raise ValidationError(errors)


def _store(event: RecordEvent) -> None:
    app, record = event.app, event.record
    layout, creating = record.collection.layout, record.is_new
    if not record.id or not (creating or record.id == record.stored_id):
        raise OperationError("a record's id cannot be blank or change")
    record.hash_passwords()
    uploads = attachments.uploading(app, record) if record.new_files else nullcontext()
    with uploads, app.db.transaction() as transaction:
        if record.unconfirmed:
            _confirm_references(app, record)
        _stamp(record)
        if record.collection.is_auth:
            accounts.before_save(app, record)
        if creating:
            _execute(transaction.connection, record, layout.insert, list(record.columns.values()))
        else:
            if layout.files:
                attachments.release_replaced(app, record)
            _update_row(transaction.connection, record)
        record.stored_id = record.id
        transaction.after_commit(record.note_commit)
        app.realtime.announce(transaction, event.action, record)


def _stamp(record: Record) -> None:
    """Set the autodates, except those given through `set_raw` since the last save."""
    moment = now()
    for field in record.collection.layout.autodates:
        due = field.on_create if record.is_new else field.on_update
        if due and field.name not in record.pinned_dates:
            record.set_column(field.name, moment)
    record.pinned_dates = ()


def _update_row(connection: apsw.Connection, record: Record) -> None:
    # Only the fields that were set: writing the others would undo a concurrent update.
    layout = record.collection.layout
    names = [name for name in layout.names if name in record.touched and name != "id"] or ["id"]
    assignments = ", ".join(f"{quote(name)} = ?" for name in names)
    values = [*(record.columns[name] for name in names), record.stored_id]
    _execute(connection, record, f"UPDATE {layout.table} SET {assignments} WHERE id = ?", values)
    if not connection.changes():
        raise MissingError(f"{record!r} no longer exists")


def _execute(connection: apsw.Connection, record: Record, sql: str, values: list[Any]) -> None:
    try:
        connection.execute(sql, values)
    except (apsw.ConstraintError, apsw.SQLError) as error:
        clashing = re.findall(rf"\b{record.collection.name}\.(\w+)", str(error), re.IGNORECASE)
        if clashing and "UNIQUE constraint failed" in str(error):
            duplicate = FieldError("validation_not_unique", "Value must be unique.")
            raise ValidationError(dict.fromkeys(clashing, duplicate)) from error
        raise OperationError(f"cannot write {record!r}: {error}") from error


def _erase(event: RecordEvent, hooks: bool) -> None:
    app, record = event.app, event.record
    layout = record.collection.layout
    with app.db.transaction() as transaction:
        app.realtime.announce(transaction, "delete", record)
        if record.collection.is_auth:
            accounts.before_delete(app, record)
        if layout.files:
            attachments.release_replaced(app, record)
        statement = f"DELETE FROM {layout.table} WHERE id = ?"
        _execute(transaction.connection, record, statement, [record.stored_id])
        cascade = transaction.state.setdefault(Cascade, Cascade())
        cascade.run(lambda: _release_references(app, record, hooks))


def _release_references(app: "App", deleted: Record, hooks: bool) -> None:
    """Delete or unlink the records that point at `deleted`, as their relation fields ask."""
    for collection, field in app.collections.references(deleted.collection):
        if collection.is_view:
            continue
        column = f"{collection.layout.table}.{quote(field.name)}"
        points = (
            f"? IN (SELECT value FROM json_each(iif(json_valid({column}), {column}, '[]')))"
            if field.multiple
            else f"{column} = ?"
        )
        query = f"SELECT id FROM {collection.layout.table} WHERE {points}"
        for row in app.sql(query, [deleted.stored_id]):
            # An earlier step of the cascade may have changed or deleted it.
            if (record := lookup.by_id(app, collection, row["id"])) is None:
                continue
            record.set(f"{field.name}-", deleted.stored_id)
            emptied = not record.get(field.name)
            if emptied and field.cascade_delete:
                delete(app, record.original(), hooks=hooks)
            elif emptied and field.required:
                raise OperationError(f"{deleted!r} is required by {record!r}")
            else:
                save(app, record, checked=False, hooks=hooks)
