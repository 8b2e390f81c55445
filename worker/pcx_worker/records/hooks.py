"""The events of saving, deleting and showing a record."""

from typing import TYPE_CHECKING

from pcx_worker.events import Event, Hook
from pcx_worker.records.record import Record
from pcx_worker.records.request_info import RequestInfo
from pcx_worker.records.schema.hooks import CollectionHooks

if TYPE_CHECKING:
    from pcx_worker.app import App


class RecordEvent(Event):
    def __init__(self, app: "App", record: Record, action: str) -> None:
        self.app = app
        self.record = record
        self.action = action
        """`create`, `update`, `delete` or `validate`."""

    @property
    def tags(self) -> tuple[str, ...]:
        return self.record.collection.name, self.record.collection.id


class RecordErrorEvent(RecordEvent):
    def __init__(self, app: "App", record: Record, action: str, error: BaseException) -> None:
        super().__init__(app, record, action)
        self.error = error


class RecordEnrichEvent(RecordEvent):
    """A record is about to be shown to a client."""

    def __init__(self, app: "App", record: Record, info: RequestInfo) -> None:
        super().__init__(app, record, "enrich")
        self.info = info


class RecordHooks(CollectionHooks):
    """These fire for every write, whether a request, a hook or a migration makes it."""

    def __init__(self) -> None:
        super().__init__()
        self.record_enrich: Hook[RecordEnrichEvent] = Hook("record_enrich")
        self.record_validate: Hook[RecordEvent] = Hook("record_validate")
        self.record_create: Hook[RecordEvent] = Hook("record_create")
        self.record_update: Hook[RecordEvent] = Hook("record_update")
        self.record_delete: Hook[RecordEvent] = Hook("record_delete")
        self.record_create_execute: Hook[RecordEvent] = Hook("record_create_execute")
        self.record_update_execute: Hook[RecordEvent] = Hook("record_update_execute")
        self.record_delete_execute: Hook[RecordEvent] = Hook("record_delete_execute")
        self.record_after_create_success: Hook[RecordEvent] = Hook("record_after_create_success")
        self.record_after_update_success: Hook[RecordEvent] = Hook("record_after_update_success")
        self.record_after_delete_success: Hook[RecordEvent] = Hook("record_after_delete_success")
        self.record_after_create_error: Hook[RecordErrorEvent] = Hook("record_after_create_error")
        self.record_after_update_error: Hook[RecordErrorEvent] = Hook("record_after_update_error")
        self.record_after_delete_error: Hook[RecordErrorEvent] = Hook("record_after_delete_error")
