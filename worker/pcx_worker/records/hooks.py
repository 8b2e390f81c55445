"""The events and hooks of saving, deleting and showing records and collections."""

from typing import Generic

from pcx_worker.events import A, Event, Hook, WriteHooks
from pcx_worker.records.collection import Collection
from pcx_worker.records.record import Record
from pcx_worker.records.request_info import RequestInfo


class RecordEvent(Event, Generic[A]):
    """A record is being validated, saved or deleted."""

    def __init__(self, app: A, record: Record, action: str) -> None:
        self.app = app
        self.record = record
        self.action = action
        """`create`, `update`, `delete` or `validate`."""

    @property
    def tags(self) -> tuple[str, ...]:
        return self.record.collection.name, self.record.collection.id


class RecordErrorEvent(RecordEvent[A]):
    """A record's write failed or was rolled back."""

    def __init__(self, app: A, record: Record, action: str, error: BaseException) -> None:
        super().__init__(app, record, action)
        self.error = error


class RecordEnrichEvent(RecordEvent[A]):
    """A record is about to be shown to a client."""

    def __init__(self, app: A, record: Record, info: RequestInfo) -> None:
        super().__init__(app, record, "enrich")
        self.info = info


class CollectionEvent(Event, Generic[A]):
    """A collection is being validated, saved or deleted."""

    def __init__(self, app: A, collection: Collection, action: str) -> None:
        self.app = app
        self.collection = collection
        self.action = action

    @property
    def tags(self) -> tuple[str, ...]:
        return self.collection.name, self.collection.id


class CollectionErrorEvent(CollectionEvent[A]):
    """A collection's change failed or was rolled back."""

    def __init__(self, failed: CollectionEvent[A], error: BaseException) -> None:
        super().__init__(failed.app, failed.collection, failed.action)
        self.error = error


class RecordHooks(Generic[A]):
    """The hooks that fire for every write, whether a request, a hook or a migration makes it."""

    def __init__(self) -> None:
        super().__init__()
        self.record_enrich = Hook[RecordEnrichEvent[A]]("record_enrich")
        self.record_validate = Hook[RecordEvent[A]]("record_validate")
        self.record_create = Hook[RecordEvent[A]]("record_create")
        self.record_update = Hook[RecordEvent[A]]("record_update")
        self.record_delete = Hook[RecordEvent[A]]("record_delete")
        self.record_create_execute = Hook[RecordEvent[A]]("record_create_execute")
        self.record_update_execute = Hook[RecordEvent[A]]("record_update_execute")
        self.record_delete_execute = Hook[RecordEvent[A]]("record_delete_execute")
        self.record_after_create_success = Hook[RecordEvent[A]]("record_after_create_success")
        self.record_after_update_success = Hook[RecordEvent[A]]("record_after_update_success")
        self.record_after_delete_success = Hook[RecordEvent[A]]("record_after_delete_success")
        self.record_after_create_error = Hook[RecordErrorEvent[A]]("record_after_create_error")
        self.record_after_update_error = Hook[RecordErrorEvent[A]]("record_after_update_error")
        self.record_after_delete_error = Hook[RecordErrorEvent[A]]("record_after_delete_error")
        self.collection_validate = Hook[CollectionEvent[A]]("collection_validate")
        self.collection_create = Hook[CollectionEvent[A]]("collection_create")
        self.collection_update = Hook[CollectionEvent[A]]("collection_update")
        self.collection_delete = Hook[CollectionEvent[A]]("collection_delete")
        self.collection_create_execute = Hook[CollectionEvent[A]]("collection_create_execute")
        self.collection_update_execute = Hook[CollectionEvent[A]]("collection_update_execute")
        self.collection_delete_execute = Hook[CollectionEvent[A]]("collection_delete_execute")
        self.collection_after_create_success = Hook[CollectionEvent[A]](
            "collection_after_create_success"
        )
        self.collection_after_update_success = Hook[CollectionEvent[A]](
            "collection_after_update_success"
        )
        self.collection_after_delete_success = Hook[CollectionEvent[A]](
            "collection_after_delete_success"
        )
        self.collection_after_create_error = Hook[CollectionErrorEvent[A]](
            "collection_after_create_error"
        )
        self.collection_after_update_error = Hook[CollectionErrorEvent[A]](
            "collection_after_update_error"
        )
        self.collection_after_delete_error = Hook[CollectionErrorEvent[A]](
            "collection_after_delete_error"
        )
        self._of_records = {
            "create": WriteHooks(
                self.record_create,
                self.record_create_execute,
                self.record_after_create_success,
                self.record_after_create_error,
            ),
            "update": WriteHooks(
                self.record_update,
                self.record_update_execute,
                self.record_after_update_success,
                self.record_after_update_error,
            ),
            "delete": WriteHooks(
                self.record_delete,
                self.record_delete_execute,
                self.record_after_delete_success,
                self.record_after_delete_error,
            ),
        }
        self._of_collections = {
            "create": WriteHooks(
                self.collection_create,
                self.collection_create_execute,
                self.collection_after_create_success,
                self.collection_after_create_error,
            ),
            "update": WriteHooks(
                self.collection_update,
                self.collection_update_execute,
                self.collection_after_update_success,
                self.collection_after_update_error,
            ),
            "delete": WriteHooks(
                self.collection_delete,
                self.collection_delete_execute,
                self.collection_after_delete_success,
                self.collection_after_delete_error,
            ),
        }

    def of_record(self, action: str) -> WriteHooks[RecordEvent[A], RecordErrorEvent[A]]:
        return self._of_records[action]

    def of_collection(self, action: str) -> WriteHooks[CollectionEvent[A], CollectionErrorEvent[A]]:
        return self._of_collections[action]
