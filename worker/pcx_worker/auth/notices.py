"""The built-in mails, made from the templates of an account's collection."""

import html
import re
from collections.abc import Callable

from pcx_worker.access import tokens
from pcx_worker.app import App
from pcx_worker.mail.hooks import MailerRecordEvent
from pcx_worker.mail.message import Address, Message
from pcx_worker.mail.sending import send
from pcx_worker.records.auth_options import EmailTemplate
from pcx_worker.records.record import Record
from pcx_worker.values.convert import to_text

_PLACEHOLDER = re.compile(r"\{([A-Z_]+|RECORD:\w+)\}")


def send_verification(app: App, record: Record) -> None:
    token = tokens.verification_token(record)
    message = _fill(app, record, record.collection.verification_template, TOKEN=token)
    event = MailerRecordEvent(app, message, record, {"token": token})
    app.on.mailer_record_verification_send.trigger(event, _send)


def send_password_reset(app: App, record: Record) -> None:
    token = tokens.password_reset_token(record)
    message = _fill(app, record, record.collection.reset_password_template, TOKEN=token)
    event = MailerRecordEvent(app, message, record, {"token": token})
    app.on.mailer_record_password_reset_send.trigger(event, _send)


def send_email_change(app: App, record: Record, new_email: str) -> None:
    token = tokens.email_change_token(record, new_email)
    message = _fill(app, record, record.collection.confirm_email_change_template, TOKEN=token)
    message.to = [Address(new_email)]
    event = MailerRecordEvent(app, message, record, {"token": token, "newEmail": new_email})
    app.on.mailer_record_email_change_send.trigger(event, _send)


def send_login_alert(app: App, record: Record, info: str) -> None:
    message = _fill(app, record, record.collection.auth_alert.email_template, ALERT_INFO=info)
    event = MailerRecordEvent(app, message, record, {"info": info})
    app.on.mailer_record_auth_alert_send.trigger(event, _send)


def send_code(
    app: App,
    record: Record,
    otp_id: str,
    code: str,
    before_sending: Callable[[Message], object] | None = None,
) -> None:
    def deliver(event: MailerRecordEvent) -> None:
        if before_sending:
            before_sending(event.message)
        _send(event)

    message = _fill(app, record, record.collection.otp.email_template, OTP=code, OTP_ID=otp_id)
    event = MailerRecordEvent(app, message, record, {"otpId": otp_id, "password": code})
    app.on.mailer_record_otp_send.trigger(event, deliver)


def _send(event: MailerRecordEvent) -> None:
    send(event.app, event.message)


def _fill(app: App, record: Record, template: EmailTemplate, **values: str) -> Message:
    meta = app.settings.meta
    values |= {"APP_NAME": meta.app_name, "APP_URL": meta.app_url.rstrip("/")}
    for field in record.collection.fields:
        if not field.hidden:
            values[f"RECORD:{field.name}"] = to_text(record.get(field.name))

    def expand(text: str, escape: Callable[[str], str]) -> str:
        # One pass, so that a name such as "{TOKEN}" is never taken for a placeholder.
        return _PLACEHOLDER.sub(lambda found: escape(values.get(found[1], found[0])), text)

    return Message(
        sender=Address(meta.sender_address, meta.sender_name),
        to=[Address(record.get("email"))],
        subject=expand(template.subject, str),
        html=f"<!doctype html>\n<html><body>\n{expand(template.body, html.escape)}\n</body></html>",
    )
