"""The events of requests to the record, batch and file routes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pcx_worker.events import Hook
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import FileField
from pcx_worker.records.record import Record
from pcx_worker.routing.event import RequestEvent

if TYPE_CHECKING:
    from pcx_worker.records.query.listing import Page


class CollectionRequestEvent(RequestEvent):
    def __init__(self, parent: RequestEvent, collection: Collection) -> None:
        super().__init__(parent.exchange)
        self.collection = collection

    @property
    def tags(self) -> tuple[str, ...]:
        return self.collection.name, self.collection.id


class RecordRequestEvent(CollectionRequestEvent):
    def __init__(self, parent: RequestEvent, record: Record) -> None:
        super().__init__(parent, record.collection)
        self.record = record


class RecordsListRequestEvent(CollectionRequestEvent):
    def __init__(self, parent: RequestEvent, collection: Collection, page: "Page[Record]") -> None:
        super().__init__(parent, collection)
        self.page = page

    @property
    def records(self) -> list[Record]:
        return self.page.items


class FileTokenRequestEvent(RecordRequestEvent):
    def __init__(self, parent: RequestEvent, record: Record, token: str) -> None:
        super().__init__(parent, record)
        self.token = token


class FileDownloadRequestEvent(RecordRequestEvent):
    def __init__(self, parent: RequestEvent, record: Record, field: FileField, path: Path) -> None:
        super().__init__(parent, record)
        self.file_field = field
        self.served_path = path
        self.served_name = path.name


@dataclass(slots=True)
class BatchItem:
    method: str = ""
    url: str = ""
    body: dict[str, Any] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)


class BatchRequestEvent(RequestEvent):
    def __init__(self, parent: RequestEvent, batch: list[BatchItem]) -> None:
        super().__init__(parent.exchange)
        self.batch = batch


class RequestHooks:
    """These fire after the collection's rule has admitted the request."""

    def __init__(self) -> None:
        super().__init__()
        self.records_list_request: Hook[RecordsListRequestEvent] = Hook("records_list_request")
        self.record_view_request: Hook[RecordRequestEvent] = Hook("record_view_request")
        self.record_create_request: Hook[RecordRequestEvent] = Hook("record_create_request")
        self.record_update_request: Hook[RecordRequestEvent] = Hook("record_update_request")
        self.record_delete_request: Hook[RecordRequestEvent] = Hook("record_delete_request")
        self.batch_request: Hook[BatchRequestEvent] = Hook("batch_request")
        self.file_token_request: Hook[FileTokenRequestEvent] = Hook("file_token_request")
        self.file_download_request: Hook[FileDownloadRequestEvent] = Hook("file_download_request")
