"""Handing one message to the SMTP server."""

import smtplib
import ssl

from pcx_worker.errors import OperationError
from pcx_worker.mail.message import Message
from pcx_worker.mail.mime import compose
from pcx_worker.settings import environment
from pcx_worker.settings.model import Settings

TIMEOUT_SECONDS = 15
_LOOPBACK = frozenset({"localhost", "127.0.0.1", "::1"})


def deliver(settings: Settings, message: Message) -> None:
    smtp = settings.smtp
    server = environment.current().mail_server
    password = server.password if server else smtp.password
    try:
        mime, sender, recipients = compose(message)
        with _connect(smtp.host, smtp.port, smtp.tls, smtp.local_name or "localhost") as client:
            client.ehlo_or_helo_if_needed()
            if not smtp.tls and client.has_extn("starttls"):
                client.starttls(context=ssl.create_default_context())
                client.ehlo()
            if smtp.username or password:
                if not isinstance(client.sock, ssl.SSLSocket) and smtp.host not in _LOOPBACK:
                    raise OperationError("the server offers no TLS, so the password is withheld")
                client.login(smtp.username, password)
            client.send_message(mime, sender, recipients)
    except (OSError, ValueError, OperationError) as error:
        # The text of an encoding error quotes part of what was encoded: here, the password.
        cause = "a name or password is not ASCII" if isinstance(error, UnicodeError) else error
        raise OperationError(f"cannot send mail through {smtp.host}:{smtp.port}: {cause}") from None


def _connect(host: str, port: int, tls: bool, local_name: str) -> smtplib.SMTP:
    if tls:
        context = ssl.create_default_context()
        return smtplib.SMTP_SSL(host, port, local_name, timeout=TIMEOUT_SECONDS, context=context)
    return smtplib.SMTP(host, port, local_name, timeout=TIMEOUT_SECONDS)
