"""The steps after an undo has made a deleted record again, which hooks took for a new one."""

from typing import Any

from pcx_worker.app import App
from pcx_worker.history import entries
from pcx_worker.history.change import current_change
from pcx_worker.history.entries import Entry
from pcx_worker.records.actor import DIRECTORY
from pcx_worker.records.fields import AutodateField, Field, RelationField
from pcx_worker.records.origin import HOOK, CausedBy
from pcx_worker.records.record import Record
from pcx_worker.routing.event import RequestEvent

_RENEWED = ("id", "revision", "updated_by")


def altered_fields(record: Record, deletion: Entry) -> list[Field]:
    """The fields in which the record differs from the one that was deleted."""
    former = _former_columns(record, deletion)
    return [
        field
        for field in record.collection.fields
        if not (isinstance(field, AutodateField) or field.name in _RENEWED)
        and not entries.is_same(field, record.columns[field.name], former[field.name])
    ]


def restore_accounts(
    event: RequestEvent, record: Record, deletion: Entry, altered: list[Field]
) -> None:
    """Put back the record's author or owner, where a hook has put the caller."""

    def names_account(field: Field) -> bool:
        if isinstance(field, RelationField):
            target = event.app.collections.require(field.collection_id)
            return target.is_auth or target.name == DIRECTORY
        return event.auth is not None and record[field.name] == event.auth.id

    if stamped := list(filter(names_account, altered)):
        former = _former_columns(record, deletion)
        record.update({field.name: field.read(former[field.name]) for field in stamped})
        with CausedBy(HOOK):
            event.app.save(record, hooks=False)


def withhold_values(app: App, deletion: Entry) -> None:
    """Note the record's return as the app's own write, whose values history does not show."""
    change = current_change()
    assert change
    with app.transaction() as transaction:
        transaction.connection.execute(
            f"UPDATE {entries.TABLE} SET origin = 'code' "
            "WHERE origin = 'request' AND record = ? AND collection = ? AND change = ?",
            (deletion.record, deletion.collection, change.id),
        )


def _former_columns(record: Record, deletion: Entry) -> dict[str, Any]:
    before, collection = deletion.before, record.collection
    blank = collection.shape.blank
    return {field.name: before.get(field.id, blank[field.name]) for field in collection.fields}
