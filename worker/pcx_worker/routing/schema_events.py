"""The events of a superuser's requests to `/api/collections`."""

from typing import Any

from pcx_worker.records.collection import Collection
from pcx_worker.records.query.paging import Page
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.hooks import CollectionRequestEvent


class SchemaRequestEvent(CollectionRequestEvent):
    """Its collection is the request's own copy, which a hook may change."""


class CollectionsListRequestEvent(RequestEvent):
    def __init__(self, parent: RequestEvent, page: Page[Collection]) -> None:
        super().__init__(parent.exchange)
        self.page = page

    @property
    def collections(self) -> list[Collection]:
        return self.page.items


class CollectionsImportRequestEvent(RequestEvent):
    def __init__(
        self, parent: RequestEvent, definitions: list[dict[str, Any]], *, delete_missing: bool
    ) -> None:
        super().__init__(parent.exchange)
        self.definitions = definitions
        self.delete_missing = delete_missing
