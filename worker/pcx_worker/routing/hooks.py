"""The events and hooks of requests to the built-in routes."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pcx_worker.access.oauth2.identity import OAuth2User
from pcx_worker.events import Hook
from pcx_worker.files.local import LocalStore
from pcx_worker.files.store import FileStore
from pcx_worker.realtime.client import Client, Message
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import FileField
from pcx_worker.records.query.paging import Page
from pcx_worker.records.record import Record
from pcx_worker.routing.event import RequestEvent
from pcx_worker.settings.model import Settings


class CollectionRequestEvent(RequestEvent):
    """A request about one collection."""

    def __init__(self, parent: RequestEvent, collection: Collection) -> None:
        super().__init__(parent.exchange)
        self.collection = collection

    @property
    def tags(self) -> tuple[str, ...]:
        return self.collection.name, self.collection.id


class RecordRequestEvent(CollectionRequestEvent):
    """A request about one record."""

    def __init__(self, parent: RequestEvent, record: Record) -> None:
        super().__init__(parent, record.collection)
        self.record = record


class RecordsListRequestEvent(CollectionRequestEvent):
    """A request for a page of records."""

    def __init__(self, parent: RequestEvent, collection: Collection, page: Page[Record]) -> None:
        super().__init__(parent, collection)
        self.page = page

    @property
    def records(self) -> list[Record]:
        return self.page.items


class FileTokenRequestEvent(RecordRequestEvent):
    """A request for a file token."""

    def __init__(self, parent: RequestEvent, record: Record, token: str) -> None:
        super().__init__(parent, record)
        self.token = token


class FileDownloadRequestEvent(RecordRequestEvent):
    """A request to download a record's file."""

    def __init__(self, parent: RequestEvent, record: Record, field: FileField, key: str) -> None:
        super().__init__(parent, record)
        self.file_field = field
        self.served_name = key.rpartition("/")[2]
        self.source: tuple[FileStore, str] = self.app.files, key
        """Internal. The store and the key of what is sent."""

    @property
    def served_path(self) -> Path:
        return self.source[0].path(self.source[1])

    @served_path.setter
    def served_path(self, path: Path) -> None:
        self.source = LocalStore(path.parent), path.name


@dataclass(slots=True)
class BatchItem:
    """One request of a batch."""

    method: str = ""
    url: str = ""
    body: dict[str, Any] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)


class BatchRequestEvent(RequestEvent):
    """A request to run a batch."""

    def __init__(self, parent: RequestEvent, batch: list[BatchItem]) -> None:
        super().__init__(parent.exchange)
        self.batch = batch


class SchemaRequestEvent(CollectionRequestEvent):
    """A request that reads or changes a collection's definition.

    Its collection is the request's own copy, which a hook may change.
    """


class CollectionsListRequestEvent(RequestEvent):
    """A request for a page of collections."""

    def __init__(self, parent: RequestEvent, page: Page[Collection]) -> None:
        super().__init__(parent.exchange)
        self.page = page

    @property
    def collections(self) -> list[Collection]:
        return self.page.items


class CollectionsImportRequestEvent(RequestEvent):
    """A request to import collections."""

    def __init__(
        self, parent: RequestEvent, definitions: list[dict[str, Any]], *, delete_missing: bool
    ) -> None:
        super().__init__(parent.exchange)
        self.definitions = definitions
        self.delete_missing = delete_missing


class RealtimeConnectRequestEvent(RequestEvent):
    """A request to open a realtime connection."""

    def __init__(self, parent: RequestEvent, client: Client) -> None:
        super().__init__(parent.exchange)
        self.client = client


class RealtimeSubscribeRequestEvent(RealtimeConnectRequestEvent):
    """A request to set a realtime client's topics."""

    def __init__(self, parent: RequestEvent, client: Client, subscriptions: list[str]) -> None:
        super().__init__(parent, client)
        self.subscriptions = subscriptions


class RealtimeMessageEvent(RealtimeConnectRequestEvent):
    """A realtime message is about to be sent. A handler that does not call `next` withholds it."""

    def __init__(self, parent: RequestEvent, client: Client, message: Message) -> None:
        super().__init__(parent, client)
        self.message = message


class AccountEvent(CollectionRequestEvent):
    """A request about a known account."""

    def __init__(self, request: RequestEvent, record: Record) -> None:
        super().__init__(request, record.collection)
        self.record = record


class AuthEvent(AccountEvent):
    """A token is about to be handed out. `auth_method` is empty for refresh and impersonation."""

    def __init__(
        self, request: RequestEvent, record: Record, token: str, auth_method: str, meta: Any
    ) -> None:
        super().__init__(request, record)
        self.token = token
        self.auth_method = auth_method
        self.meta = meta


class EmailChangeEvent(AccountEvent):
    """A request to change an account's address."""

    def __init__(self, request: RequestEvent, record: Record, new_email: str) -> None:
        super().__init__(request, record)
        self.new_email = new_email


class OTPLoginEvent(AccountEvent):
    """A login with a one-time code that is right. `otp` is the code's record in `_otps`."""

    def __init__(self, request: RequestEvent, record: Record, otp: Record) -> None:
        super().__init__(request, record)
        self.otp = otp


class OTPRequestEvent(CollectionRequestEvent):
    """A request for a one-time code.

    `record` is None for an unknown address; a hook may set it. `password` is the new code.
    """

    def __init__(
        self, request: RequestEvent, collection: Collection, record: Record | None, password: str
    ) -> None:
        super().__init__(request, collection)
        self.record = record
        self.password = password


class PasswordLoginEvent(CollectionRequestEvent):
    """A login with a password.

    The password is not checked yet. `record` is None for an unknown identity.
    """

    def __init__(
        self,
        request: RequestEvent,
        collection: Collection,
        record: Record | None,
        identity: str,
        identity_field: str,
        password: str,
    ) -> None:
        super().__init__(request, collection)
        self.record = record
        self.identity = identity
        self.identity_field = identity_field
        self.password = password


class OAuth2LoginEvent(CollectionRequestEvent):
    """The provider has vouched for `oauth2_user`. A new account has no `record` until `next`."""

    def __init__(
        self,
        request: RequestEvent,
        collection: Collection,
        record: Record | None,
        provider_name: str,
        oauth2_user: OAuth2User,
        create_data: dict[str, Any],
    ) -> None:
        super().__init__(request, collection)
        self.record = record
        self.provider_name = provider_name
        self.oauth2_user = oauth2_user
        self.create_data = create_data
        self.is_new_record = record is None


class SettingsListEvent(RequestEvent):
    """A request to read the settings."""

    def __init__(self, request: RequestEvent, settings: Settings) -> None:
        super().__init__(request.exchange)
        self.settings = settings


class SettingsUpdateEvent(RequestEvent):
    """A request to change the settings."""

    def __init__(
        self, request: RequestEvent, old_settings: Settings, new_settings: Settings
    ) -> None:
        super().__init__(request.exchange)
        self.old_settings = old_settings
        self.new_settings = new_settings


class RequestHooks:
    """The hooks of requests. Those of a collection fire once its rule has allowed the request."""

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
        self.collection_view_request = Hook[SchemaRequestEvent]("collection_view_request")
        self.collection_create_request = Hook[SchemaRequestEvent]("collection_create_request")
        self.collection_update_request = Hook[SchemaRequestEvent]("collection_update_request")
        self.collection_delete_request = Hook[SchemaRequestEvent]("collection_delete_request")
        self.collections_list_request = Hook[CollectionsListRequestEvent](
            "collections_list_request"
        )
        self.collections_import_request = Hook[CollectionsImportRequestEvent](
            "collections_import_request"
        )
        self.realtime_connect_request = Hook[RealtimeConnectRequestEvent](
            "realtime_connect_request"
        )
        self.realtime_subscribe_request = Hook[RealtimeSubscribeRequestEvent](
            "realtime_subscribe_request"
        )
        self.realtime_message_send = Hook[RealtimeMessageEvent]("realtime_message_send")
        self.record_auth_request = Hook[AuthEvent]("record_auth_request")
        self.record_auth_refresh_request = Hook[AccountEvent]("record_auth_refresh_request")
        self.record_auth_with_password_request = Hook[PasswordLoginEvent](
            "record_auth_with_password_request"
        )
        self.record_auth_with_oauth2_request = Hook[OAuth2LoginEvent](
            "record_auth_with_oauth2_request"
        )
        self.record_request_otp_request = Hook[OTPRequestEvent]("record_request_otp_request")
        self.record_auth_with_otp_request = Hook[OTPLoginEvent]("record_auth_with_otp_request")
        self.record_request_verification_request = Hook[AccountEvent](
            "record_request_verification_request"
        )
        self.record_confirm_verification_request = Hook[AccountEvent](
            "record_confirm_verification_request"
        )
        self.record_request_password_reset_request = Hook[AccountEvent](
            "record_request_password_reset_request"
        )
        self.record_confirm_password_reset_request = Hook[AccountEvent](
            "record_confirm_password_reset_request"
        )
        self.record_request_email_change_request = Hook[EmailChangeEvent](
            "record_request_email_change_request"
        )
        self.record_confirm_email_change_request = Hook[EmailChangeEvent](
            "record_confirm_email_change_request"
        )
        self.settings_list_request = Hook[SettingsListEvent]("settings_list_request")
        self.settings_update_request = Hook[SettingsUpdateEvent]("settings_update_request")
