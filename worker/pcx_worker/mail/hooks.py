"""The events and hooks of outgoing mail."""

from typing import Any, Generic

from pcx_worker.events import A, Event, Hook
from pcx_worker.mail.message import Message
from pcx_worker.records.record import Record


class MailerEvent(Event, Generic[A]):
    """A message is about to leave. A hook that skips `next` has taken over its delivery."""

    def __init__(self, app: A, message: Message) -> None:
        self.app = app
        self.message = message


class MailerRecordEvent(MailerEvent[A]):
    """A built-in mail is about to be sent. `meta` holds its token or code."""

    def __init__(self, app: A, message: Message, record: Record, meta: dict[str, Any]) -> None:
        super().__init__(app, message)
        self.record = record
        self.meta = meta

    @property
    def tags(self) -> tuple[str, ...]:
        return self.record.collection.name, self.record.collection.id


class MailHooks(Generic[A]):
    """The hooks of outgoing mail."""

    def __init__(self) -> None:
        super().__init__()
        self.mailer_send = Hook[MailerEvent[A]]("mailer_send")
        self.mailer_record_auth_alert_send = Hook[MailerRecordEvent[A]](
            "mailer_record_auth_alert_send"
        )
        self.mailer_record_otp_send = Hook[MailerRecordEvent[A]]("mailer_record_otp_send")
        self.mailer_record_verification_send = Hook[MailerRecordEvent[A]](
            "mailer_record_verification_send"
        )
        self.mailer_record_password_reset_send = Hook[MailerRecordEvent[A]](
            "mailer_record_password_reset_send"
        )
        self.mailer_record_email_change_send = Hook[MailerRecordEvent[A]](
            "mailer_record_email_change_send"
        )
