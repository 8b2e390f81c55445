"""The write pipeline: every save and delete of a record passes through here, top to bottom.

    record_<action> hooks
      the collection's stages, if it has any, which open a transaction around the rest
        record_validate hooks, and validation
        record_<action>_execute hooks
          the SQL, and the write listeners
    after the outermost commit: record_after_<action>_success hooks

As in PocketBase, only the SQL is in a transaction unless the caller or a hook opens one around it.
"""

import re
from contextlib import nullcontext
from typing import Any

import apsw

from pcx_worker import memory
from pcx_worker.errors import FieldError, MissingError, OperationError, ValidationError
from pcx_worker.events import Handler, watched
from pcx_worker.records import accounts, attachments, freshness, lookup
from pcx_worker.records.actor import current_actor
from pcx_worker.records.cascade import Cascade
from pcx_worker.records.collection import Collection
from pcx_worker.records.explanations import explained
from pcx_worker.records.fields import FileField, RelationField
from pcx_worker.records.hooks import RecordErrorEvent, RecordEvent, RecordHooks
from pcx_worker.records.origin import CASCADE, HOOK, CausedBy, Origin, origin_of
from pcx_worker.records.record import Record
from pcx_worker.records.repository import Repository, RowWrite
from pcx_worker.records.stages import Stages, Write
from pcx_worker.records.validation import check_fields
from pcx_worker.store.errors import DurabilityError
from pcx_worker.store.sql import quote
from pcx_worker.store.transaction import Transaction
from pcx_worker.values import patterns
from pcx_worker.values.convert import now

_NO_HOOKS: RecordHooks = RecordHooks()


def validate(repo: Repository, record: Record, *, hooks: bool = True) -> None:
    _generate_values(record)
    on = repo.on if hooks else _NO_HOOKS
    on.record_validate.trigger(RecordEvent(repo, record, "validate"), _check_fields)


def save(repo: Repository, record: Record, *, checked: bool = True, hooks: bool = True) -> None:
    event = RecordEvent(repo, record, "create" if record.is_new else "update")
    _generate_values(record)
    # Before any hook can open a transaction: bcrypt would hold up every other write.
    record.hash_passwords()

    def check(event: RecordEvent) -> None:
        if checked:
            validate(repo, event.record, hooks=hooks)

    stages = repo.stages.get(record.collection.name) if hooks else None
    origin = origin_of(record)
    _run(
        event,
        check,
        lambda event: _store(event, origin),
        hooks,
        _StagedSave(stages) if stages else None,
    )


def delete(repo: Repository, record: Record, *, hooks: bool = True) -> None:
    def check(event: RecordEvent) -> None:
        if event.record.is_new:
            raise OperationError("a record that was never saved cannot be deleted")

    event, origin = RecordEvent(repo, record, "delete"), origin_of(record)
    _run(event, check, lambda event: _remove(event, origin, hooks), hooks)


class _StagedSave:
    """Runs a collection's stages for one save."""

    def __init__(self, stages: Stages) -> None:
        self._stages = stages
        self._write: Write
        self._is_requested = False

    def around(self, event: RecordEvent) -> None:
        repo, record, stages = event.app, event.record, self._stages
        record.hash_passwords()
        with repo.db.transaction():
            before = None if record.is_new else self._catch_up(repo, record)
            write = self._write = Write(repo, record, before, current_actor())
            self._is_requested = bool(record.requested)
            is_guarded, record.requested = record.requested == "by a client", ""
            try:
                for step in stages.before_save:
                    step(write)
                for step in stages.guards if is_guarded else ():
                    step(write)
                event.next()
            except ValidationError as failure:
                raise explained(repo.collections, record.collection, failure) from failure
            for step in stages.after_save:
                step(write)

    def check_invariants(self, event: RecordEvent) -> None:
        for step in self._stages.invariants:
            step(self._write)
        if self._is_requested and self._stages.bookkeeping and self._write.before:
            self._undo_idle_bookkeeping(self._write.record, self._write.before)
        event.next()

    def _undo_idle_bookkeeping(self, record: Record, before: Record) -> None:
        """Keep the revision and the like if a client's update changes nothing else.

        A hook's own save always counts, since it may be meant to mark the record as touched.
        """
        kept, extra_keys = self._stages.bookkeeping, self._stages.extra_keys
        if (
            record.new_passwords
            or any(f"_{key}" in record.custom for key in extra_keys - kept)
            or any(record[name] != before[name] for name in record.touched - kept)
        ):
            return
        dates = {field.name for field in record.collection.shape.autodates}
        record.pinned_dates = tuple(dates)
        for name in kept & record.touched:
            record.set_column(name, before.columns[name])

    @staticmethod
    def _catch_up(repo: Repository, record: Record) -> Record:
        """Give `record` the stored values of the fields that it did not set, and return the row."""
        stored = freshness.stored_row(repo, record)
        if record.requested:
            # Its steps, such as the check of `expected_revision`, may have read any field.
            freshness.require_unchanged(record, stored, stored.columns)
        for name, column in stored.columns.items():
            if name not in record.touched and record.columns[name] != column:
                record.set_column(name, column)
        return stored


def _run(
    event: RecordEvent,
    check: Handler[RecordEvent],
    execute: Handler[RecordEvent],
    with_hooks: bool,
    staged: _StagedSave | None = None,
) -> None:
    repo: Repository = event.app
    record, action = event.record, event.action
    if record.collection.is_view:
        raise OperationError(f"records of the view {record.collection.name} cannot be written")
    hooks = (repo.on if with_hooks else _NO_HOOKS).of_record(action)

    def check_and_execute(event: RecordEvent) -> None:
        check(event)
        hooks.execute.trigger(event, execute, stage=staged.check_invariants if staged else None)

    def failed(error: BaseException) -> None:
        if action == "create":
            record.stored_id = ""
        with CausedBy(HOOK):
            hooks.error.trigger(RecordErrorEvent(repo, record, action, error))

    def succeeded() -> None:
        with CausedBy(HOOK):
            hooks.success.trigger(event)

    stage = watched(staged.around, f"stages of {record.collection.name}") if staged else None
    try:
        with CausedBy(HOOK):
            hooks.begin.trigger(event, check_and_execute, stage=stage)
    except DurabilityError:
        raise
    except Exception as error:
        failed(error)
        raise
    # Each callback keeps the record in memory until the transaction ends.
    transaction = repo.db.current
    if transaction and (action == "create" or hooks.error.handlers(event.tags)):
        transaction.after_rollback(failed)
    if hooks.success and hooks.success.handlers(event.tags):
        repo.db.once_committed(succeeded)


def _generate_values(record: Record) -> None:
    if record.is_new:
        for field in record.collection.shape.generated:
            if not record.columns[field.name]:
                record.set_column(field.name, patterns.generate(field.autogenerate_pattern))


def _check_fields(event: RecordEvent) -> None:
    repo, record = event.app, event.record
    accounts.check_owner(repo, record)
    check_fields(repo, record, record.collection.fields)
    if not repo.db.current:
        record.unconfirmed = tuple(
            (field, record.columns[field.name])
            for field in record.collection.fields
            if isinstance(field, RelationField | FileField) and field.name in record.touched
        )


def _confirm_references(repo: Repository, record: Record) -> None:
    """Recheck the relations and files validated outside the transaction: they may be gone."""
    found, record.unconfirmed = record.unconfirmed, ()
    check_fields(repo, record, [each for each, was in found if record.columns[each.name] == was])


def _store(event: RecordEvent, origin: Origin) -> None:
    repo: Repository = event.app
    record = event.record
    shape, creating = record.collection.shape, record.is_new
    if not record.id or not (creating or record.id == record.stored_id):
        raise OperationError("a record's id cannot be blank or change")
    record.hash_passwords()
    uploads = attachments.uploading(repo, record) if record.new_files else nullcontext()
    with uploads, repo.db.transaction() as transaction:
        if record.unconfirmed:
            _confirm_references(repo, record)
        _stamp(record)
        before = None if creating else lookup.by_id(repo, record.collection, record.stored_id)
        if record.collection.is_auth:
            accounts.before_save(repo, record, before)
        if creating:
            _execute(transaction.connection, record, shape.insert, list(record.columns.values()))
        else:
            if before and shape.files:
                attachments.release_replaced(repo, before)
            _update_row(transaction.connection, record)
        record.stored_id = record.id
        if record.new_passwords:
            transaction.after_commit(record.note_commit)
        write = RowWrite(event.action, record, before, origin)
        for listener in repo.write_listeners:
            listener(transaction, write)


def _stamp(record: Record) -> None:
    """Set the autodates, except those given through `set_raw` since the last save."""
    moment = now()
    for field in record.collection.shape.autodates:
        due = field.on_create if record.is_new else field.on_update
        if due and field.name not in record.pinned_dates:
            record.set_column(field.name, moment)
    record.pinned_dates = ()


def _update_row(connection: apsw.Connection, record: Record) -> None:
    # Only the fields that were set: writing the others would undo a concurrent update.
    shape = record.collection.shape
    names = [name for name in shape.names if name in record.touched and name != "id"] or ["id"]
    assignments = ", ".join(f"{quote(name)} = ?" for name in names)
    values = [*(record.columns[name] for name in names), record.stored_id]
    _execute(connection, record, f"UPDATE {shape.table} SET {assignments} WHERE id = ?", values)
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


def _remove(event: RecordEvent, origin: Origin, hooks: bool) -> None:
    repo: Repository = event.app
    record = event.record
    with repo.db.transaction() as transaction:
        before = lookup.by_id(repo, record.collection, record.stored_id)
        _delete_row(repo, transaction, RowWrite("delete", record, before, origin), hooks)


def _delete_row(repo: Repository, transaction: Transaction, write: RowWrite, hooks: bool) -> None:
    record, shape = write.record, write.record.collection.shape
    for listener in repo.write_listeners:
        listener(transaction, write)
    if record.collection.is_auth:
        accounts.before_delete(repo, record)
    if write.before and shape.files:
        attachments.release_replaced(repo, write.before)
    statement = f"DELETE FROM {shape.table} WHERE id = ?"
    _execute(transaction.connection, record, statement, [record.stored_id])
    if repo.collections.references(record.collection):
        if (cascade := transaction.state.get(Cascade)) is None:
            cascade = Cascade(transaction.connection, repo.cascade_seconds)
            transaction.state[Cascade] = cascade
        if cascade.defers:
            lookup.reserve_for(record)
        cascade.run(lambda: _release_references(repo, transaction, record, hooks))


def _release_references(
    repo: Repository, transaction: Transaction, deleted: Record, hooks: bool
) -> None:
    """Delete or unlink the records that point at `deleted`, as their relation fields ask."""
    cascade: Cascade = transaction.state[Cascade]
    for collection, field, record_id in lookup.referrers(repo, deleted):
        cascade.check_time()
        # An earlier step of the cascade may have changed or deleted it.
        if (record := lookup.by_id(repo, collection, record_id)) is None:
            continue
        emptied = {*record.get_list(field.name)} <= {deleted.stored_id}
        action = "delete" if emptied and field.cascade_delete else "update"
        is_hooked = hooks and has_hooks(repo, collection, action)
        reserve_row(record, until_commit=is_hooked)
        if action == "delete" and not is_hooked:
            _delete_row(repo, transaction, RowWrite(action, record, record, CASCADE), hooks)
            continue
        with CausedBy(CASCADE):
            if action == "delete":
                delete(repo, record)
            elif emptied and field.required:
                raise OperationError(f"{deleted!r} is required by {record!r}")
            else:
                record.set(f"{field.name}-", deleted.stored_id)
                save(repo, record, checked=False, hooks=hooks)


def has_hooks(repo: Repository, collection: Collection, action: str) -> bool:
    """Whether any of the app's code runs for such a write."""
    if action == "update" and collection.name in repo.stages:
        return True
    return repo.on.of_record(action).has_handlers((collection.name, collection.id))


def reserve_row(record: Record, *, until_commit: bool) -> None:
    """Reserve for a row of a cascade. Only hooks, accounts and files leave work for the commit."""
    shape = record.collection.shape
    if until_commit or record.collection.is_auth or attachments.file_names(record):
        lookup.reserve_for(record)
    elif shape.large:
        with memory.temporarily():
            lookup.reserve_for(record)
