"""The audit log. An entry shares its write's transaction, so neither exists without the other."""

from collections.abc import Callable, Collection

from pcx_worker.app import App
from pcx_worker.events import STAGE_PRIORITY
from pcx_worker.history.change import current_change
from pcx_worker.history.entries import changed_fields
from pcx_worker.history.recorder import AUDIT_LOG
from pcx_worker.records.actor import current_actor
from pcx_worker.records.fields import AutodateField, JSONField, NumberField, SelectField, TextField
from pcx_worker.records.hooks import RecordEvent
from pcx_worker.records.record import Record
from pcx_worker.sdk.conventions.integrity import append_only
from pcx_worker.sdk.conventions.schema import account_field, create_collection
from pcx_worker.sdk.conventions.writes import Write, stages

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


def add_grant_to_audit_log(app: App) -> None:
    """Let each entry of `audit_log` name the grant, and so the assistant, that made its write."""
    log = app.find_collection(AUDIT_LOG)
    log.add_fields(
        TextField("grant", help="The assistant's grant. Empty for a person's own login.")
    )
    app.save(log)


def remove_grant_from_audit_log(app: App) -> None:
    log = app.find_collection(AUDIT_LOG)
    log.remove_fields("grant")
    app.save(log)


def audit(
    app: App, *collections: str, scope: Scope | None = None, omit: Collection[str] = ()
) -> None:
    """Log every create, update and delete.

    Left out are hidden fields, those in `omit`, and those that an enforced policy does not list.
    """
    if not app.store.get(_INSTALLED):
        app.store[_INSTALLED] = True
        append_only(app, AUDIT_LOG)

    def log(action: str, record: Record, old: Record | None, new: Record | None) -> None:
        left_out = {*omit, *_ON_THE_ENTRY_ITSELF, *app.policy.withheld_columns(record.collection)}
        fields = [
            field.name
            for field in changed_fields(old, new)
            if not (field.hidden or field.name in left_out)
        ]
        old_values, new_values = (each and {n: each[n] for n in fields} for each in (old, new))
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
        change = current_change()
        if (
            change
            and (caller := change.caller())
            and app.collections.require(AUDIT_LOG).field("grant")
        ):
            entry["grant"] = caller.grant
        app.create(AUDIT_LOG, entry)

    def log_save(write: Write) -> None:
        changed = changed_fields(write.before, write.record)
        if not all(isinstance(field, AutodateField) for field in changed):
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
