"""The hooks around logins and mail, and the events they receive."""

from typing import TYPE_CHECKING, Any

from pcx_worker.events import Event, Hook
from pcx_worker.records.collection import Collection
from pcx_worker.records.record import Record
from pcx_worker.routing.event import RequestEvent

if TYPE_CHECKING:
    from pcx_worker.app import App
    from pcx_worker.auth.oauth2.identity import OAuth2User
    from pcx_worker.mail import Message
    from pcx_worker.settings.model import Settings


class AuthCollectionEvent(RequestEvent):
    """A request to one of an auth collection's routes."""

    def __init__(self, request: RequestEvent, collection: Collection) -> None:
        super().__init__(request.exchange)
        self.collection = collection

    @property
    def tags(self) -> tuple[str, ...]:
        return self.collection.name, self.collection.id


class AccountEvent(AuthCollectionEvent):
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
    def __init__(self, request: RequestEvent, record: Record, new_email: str) -> None:
        super().__init__(request, record)
        self.new_email = new_email


class OTPLoginEvent(AccountEvent):
    """The code is right. `otp` is its record in `_otps`."""

    def __init__(self, request: RequestEvent, record: Record, otp: Record) -> None:
        super().__init__(request, record)
        self.otp = otp


class OTPRequestEvent(AuthCollectionEvent):
    """`record` is None for an unknown address; a hook may set it. `password` is the new code."""

    def __init__(
        self, request: RequestEvent, collection: Collection, record: Record | None, password: str
    ) -> None:
        super().__init__(request, collection)
        self.record = record
        self.password = password


class PasswordLoginEvent(AuthCollectionEvent):
    """The password is not checked yet. `record` is None for an unknown identity."""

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


class OAuth2LoginEvent(AuthCollectionEvent):
    """The provider has vouched for `oauth2_user`. A new account has no `record` until `next`."""

    def __init__(
        self,
        request: RequestEvent,
        collection: Collection,
        record: Record | None,
        provider_name: str,
        oauth2_user: "OAuth2User",
        create_data: dict[str, Any],
    ) -> None:
        super().__init__(request, collection)
        self.record = record
        self.provider_name = provider_name
        self.oauth2_user = oauth2_user
        self.create_data = create_data
        self.is_new_record = record is None


class SettingsListEvent(RequestEvent):
    def __init__(self, request: RequestEvent, settings: "Settings") -> None:
        super().__init__(request.exchange)
        self.settings = settings


class SettingsUpdateEvent(RequestEvent):
    def __init__(
        self, request: RequestEvent, old_settings: "Settings", new_settings: "Settings"
    ) -> None:
        super().__init__(request.exchange)
        self.old_settings = old_settings
        self.new_settings = new_settings


class MailerEvent(Event):
    """A message is about to leave. A hook that skips `next` has taken over its delivery."""

    def __init__(self, app: "App", message: "Message") -> None:
        self.app = app
        self.message = message


class MailerRecordEvent(MailerEvent):
    """One of the built-in mails. `meta` holds its token or code."""

    def __init__(
        self, app: "App", message: "Message", record: Record, meta: dict[str, Any]
    ) -> None:
        super().__init__(app, message)
        self.record = record
        self.meta = meta

    @property
    def tags(self) -> tuple[str, ...]:
        return self.record.collection.name, self.record.collection.id


class AuthHooks:
    def __init__(self) -> None:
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
        self.mailer_send = Hook[MailerEvent]("mailer_send")
        self.mailer_record_auth_alert_send = Hook[MailerRecordEvent](
            "mailer_record_auth_alert_send"
        )
        self.mailer_record_otp_send = Hook[MailerRecordEvent]("mailer_record_otp_send")
        self.mailer_record_verification_send = Hook[MailerRecordEvent](
            "mailer_record_verification_send"
        )
        self.mailer_record_password_reset_send = Hook[MailerRecordEvent](
            "mailer_record_password_reset_send"
        )
        self.mailer_record_email_change_send = Hook[MailerRecordEvent](
            "mailer_record_email_change_send"
        )
