"""The events of saving and deleting a collection."""

from typing import TYPE_CHECKING

from pcx_worker.events import Event, Hook
from pcx_worker.records.collection import Collection

if TYPE_CHECKING:
    from pcx_worker.app import App
    from pcx_worker.routing.schema_events import (
        CollectionsImportRequestEvent,
        CollectionsListRequestEvent,
        SchemaRequestEvent,
    )


class CollectionEvent(Event):
    def __init__(self, app: "App", collection: Collection, action: str) -> None:
        self.app = app
        self.collection = collection
        self.action = action
        """`create`, `update`, `delete` or `validate`."""

    @property
    def tags(self) -> tuple[str, ...]:
        return self.collection.name, self.collection.id


class CollectionErrorEvent(CollectionEvent):
    def __init__(self, failed: CollectionEvent, error: BaseException) -> None:
        super().__init__(failed.app, failed.collection, failed.action)
        self.error = error


Step = Hook[CollectionEvent]
Failure = Hook[CollectionErrorEvent]


class CollectionHooks:
    def __init__(self) -> None:
        super().__init__()
        self.collection_validate: Step = Hook("collection_validate")
        self.collection_create: Step = Hook("collection_create")
        self.collection_update: Step = Hook("collection_update")
        self.collection_delete: Step = Hook("collection_delete")
        self.collection_create_execute: Step = Hook("collection_create_execute")
        self.collection_update_execute: Step = Hook("collection_update_execute")
        self.collection_delete_execute: Step = Hook("collection_delete_execute")
        self.collection_after_create_success: Step = Hook("collection_after_create_success")
        self.collection_after_update_success: Step = Hook("collection_after_update_success")
        self.collection_after_delete_success: Step = Hook("collection_after_delete_success")
        self.collection_after_create_error: Failure = Hook("collection_after_create_error")
        self.collection_after_update_error: Failure = Hook("collection_after_update_error")
        self.collection_after_delete_error: Failure = Hook("collection_after_delete_error")
        self.collection_view_request: Hook[SchemaRequestEvent] = Hook("collection_view_request")
        self.collection_create_request: Hook[SchemaRequestEvent] = Hook("collection_create_request")
        self.collection_update_request: Hook[SchemaRequestEvent] = Hook("collection_update_request")
        self.collection_delete_request: Hook[SchemaRequestEvent] = Hook("collection_delete_request")
        self.collections_list_request: Hook[CollectionsListRequestEvent] = Hook(
            "collections_list_request"
        )
        self.collections_import_request: Hook[CollectionsImportRequestEvent] = Hook(
            "collections_import_request"
        )
