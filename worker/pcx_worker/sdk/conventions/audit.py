"""The audit log. An entry shares its write's transaction, so neither exists without the other."""

from collections.abc import Callable, Collection
from typing import Any

from pcx_worker.app import App
from pcx_worker.events import STAGE_PRIORITY
from pcx_worker.records.actor import current_actor
from pcx_worker.records.fields import AutodateField, JSONField, NumberField, SelectField, TextField
from pcx_worker.records.hooks import RecordEvent
from pcx_worker.records.record import Record
from pcx_worker.sdk.conventions.integrity import append_only
from pcx_worker.sdk.conventions.schema import account_field, create_collection
from pcx_worker.sdk.conventions.writes import Write, stages

AUDIT_LOG = "audit_log"
Scope = Callable[[Record], str]

_ON_THE_ENTRY_ITSELF = frozenset({"id", "revision", "created", "updated", "updated_by"})
_VALUES_BYTES = 16 * 1024 * 1024
_INSTALLED = f"{__name__}.installed"


def create_audit_log(app: App) -> None:
    """Create `audit_log`. It is closed to the record API until `allow` gives it a `read` rule."""
    create_collection(
        app,
        AUDIT_LOG,
        SelectField("action", values=["create", "update", "delete"], help="What was done."),
        TextField("collection", help="The table that was written."),
        TextField("record", help="The id of the row that was written."),
        NumberField("record_revision", help="The row's revision afterwards, or 0 if it has none."),
        account_field("actor", "Who did it. Empty for the operator or the server."),
        TextField("scope", help="In a filtered app, the id that decides who sees this entry."),
        JSONField("old_values", max_size=_VALUES_BYTES, help="The changed fields, as they were."),
        JSONField("new_values", max_size=_VALUES_BYTES, help="The changed fields, afterwards."),
        AutodateField("created", on_create=True),
        index=["record, created", "scope", "created"],
    )


def audit(
    app: App, *collections: str, scope: Scope | None = None, omit: Collection[str] = ()
) -> None:
    """Log every create, update and delete. Hidden fields and those in `omit` are left out."""
    if not app.store.get(_INSTALLED):
        app.store[_INSTALLED] = True
        append_only(app, AUDIT_LOG)

    def log(action: str, record: Record, old: Record | None, new: Record | None) -> None:
        old_values, new_values = _values(old, omit), _values(new, omit)
        if old_values is not None and new_values is not None:
            changed = [name for name in new_values if new_values[name] != old_values[name]]
            old_values = {name: old_values[name] for name in changed}
            new_values = {name: new_values[name] for name in changed}
        entry = {
            "action": action,
            "collection": record.collection.name,
            "record": record.id,
            "record_revision": record.get("revision"),
            "actor": current_actor(),
            "scope": scope(record) if scope else "",
            "old_values": old_values,
            "new_values": new_values,
        }
        app.create(AUDIT_LOG, entry)

    def log_save(write: Write) -> None:
        log("update" if write.before else "create", write.record, write.before, write.record)

    def log_delete(e: RecordEvent) -> None:
        with app.transaction():
            if stored := app.get_record(e.record.collection, e.record.id):
                log("delete", stored, stored, None)
            e.next()

    for name in collections:
        # First, so that a write is logged before the writes that follow from it.
        stages(app, name).after_save.insert(0, log_save)
        app.on.record_delete.bind(log_delete, name, priority=STAGE_PRIORITY)


def _values(record: Record | None, omit: Collection[str]) -> dict[str, Any] | None:
    if record is None:
        return None
    return {
        field.name: record[field.name]
        for field in record.collection.fields
        if not (field.hidden or field.name in omit or field.name in _ON_THE_ENTRY_ITSELF)
    }
