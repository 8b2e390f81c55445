"""MailerMessage, the mail client and `$mails`."""

from collections.abc import Iterable
from typing import Any

from pcx_worker import mail
from pcx_worker.app import App
from pcx_worker.js.engine.coercion import converter, to_text
from pcx_worker.js.engine.containers import Map, Slice
from pcx_worker.js.engine.host import Host, View, names, view_of
from pcx_worker.js.stdlib.data import read_all
from pcx_worker.mail.message import Address, Message, as_addresses
from pcx_worker.records.record import Record

_RECIPIENTS = ("to", "cc", "bcc")
_TEXTS = ("subject", "html", "text")


def _address(value: Any) -> Address:
    given = converter(dict[str, Any])(value)
    return Address(to_text(given.get("address")), to_text(given.get("name")))


class _Recipients(Slice):
    def js_item(self, value: Any) -> object:
        return _address(value)

    def js_shown(self, item: Any) -> object:
        return item._asdict()


class _Sender(Map):
    def __init__(self, message: Message) -> None:
        super().__init__(as_addresses(message.sender)[0]._asdict())
        self.message = message

    def js_set(self, key: str, value: Any) -> bool:
        self.target[key] = value
        self.message.sender = _address(self.target)
        return True


class _Attachments(Map):
    def js_set(self, key: str, value: Any) -> bool:
        return super().js_set(key, read_all(value))


@view_of(Message)
class MessageView(View[Message]):
    js_label = "MailerMessage"
    js_missing = names("inlineAttachments")

    def js_keys(self) -> Iterable[str]:
        return ("from", *_RECIPIENTS, *_TEXTS, "headers", "attachments")

    def js_get(self, key: str) -> object:
        message = self.target
        if key in _RECIPIENTS:
            setattr(message, key, recipients := as_addresses(getattr(message, key)))
            return _Recipients(recipients)
        if key in _TEXTS:
            return getattr(message, key)
        if key == "from":
            return _Sender(message)
        if key == "attachments":
            return _Attachments(message.attachments)
        return Map(message.headers) if key == "headers" else super().js_get(key)

    def js_set(self, key: str, value: Any) -> bool:
        message = self.target
        if key in _RECIPIENTS:
            setattr(message, key, [_address(item) for item in converter(list[Any])(value)])
        elif key in _TEXTS:
            setattr(message, key, to_text(value))
        elif key == "from":
            message.sender = _address(value)
        elif key == "headers":
            message.headers = converter(dict[str, str])(value)
        elif key == "attachments":
            given = converter(dict[str, Any])(value)
            message.attachments = {name: read_all(item) for name, item in given.items()}
        else:
            return super().js_set(key, value)
        return True


class MailClient(Host):
    js_label = "newMailClient()"
    js_missing = names("onSend")

    def __init__(self, app: App) -> None:
        self.app = app

    def send(self, message: Message) -> None:
        mail.send(self.app, message)


class Mails(Host):
    """`$mails`, which sends the account emails. Each method takes the app first."""

    js_label = "$mails"

    def __init__(self, app: App) -> None:
        from pcx_worker.auth import notices

        self.app = app
        self.notices = notices

    def send_record_verification(self, _app: Host, record: Record) -> None:
        self.notices.send_verification(self.app, record)

    def send_record_password_reset(self, _app: Host, record: Record) -> None:
        self.notices.send_password_reset(self.app, record)

    def send_record_change_email(self, _app: Host, record: Record, new_email: str) -> None:
        self.notices.send_email_change(self.app, record, new_email)

    def send_record_otp(self, _app: Host, record: Record, otp_id: str, code: str) -> None:
        self.notices.send_code(self.app, record, otp_id, code)

    def send_record_auth_alert(self, _app: Host, record: Record, info: str) -> None:
        self.notices.send_login_alert(self.app, record, info)
