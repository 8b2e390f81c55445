"""Handing one message to the SMTP server."""

import base64
import smtplib
import ssl

from pcx_worker import outbound
from pcx_worker.errors import OperationError
from pcx_worker.mail.message import Message
from pcx_worker.mail.mime import compose
from pcx_worker.settings import environment
from pcx_worker.settings.model import SMTP, Settings

TIMEOUT_SECONDS = 15
_LOOPBACK = frozenset({"localhost", "127.0.0.1", "::1"})
_GO_ON, _LOGGED_IN = 334, 235


def deliver(settings: Settings, message: Message) -> None:
    smtp = settings.smtp
    server = environment.current().mail_server
    password = server.password if server else smtp.password
    try:
        mime, sender, recipients = compose(message)
        with _connect(smtp) as client:
            client.ehlo_or_helo_if_needed()
            if not smtp.tls and client.has_extn("starttls"):
                client.starttls(context=_tls_context(smtp.host))
                client.ehlo()
            if smtp.username or password:
                if not isinstance(client.sock, ssl.SSLSocket) and smtp.host not in _LOOPBACK:
                    raise OperationError("the server offers no TLS, so the password is withheld")
                _log_in(client, smtp, password)
            try:
                # It raises only if the server refuses every recipient.
                refused = client.send_message(mime, sender, recipients)
            except smtplib.SMTPRecipientsRefused as error:
                refused = error.recipients
            if refused:
                raise OperationError(_describe_refusals(refused, recipients))
    except (OSError, ValueError, OperationError) as error:
        # The text of an encoding error quotes part of what was encoded: here, the password.
        is_encoding = isinstance(error, UnicodeError)
        cause = "a name or password cannot be encoded" if is_encoding else outbound.explain(error)
        raise OperationError(f"cannot send mail through {smtp.host}:{smtp.port}: {cause}") from None


def _connect(smtp: SMTP) -> smtplib.SMTP:
    address = smtp.host, smtp.port, smtp.local_name or "localhost"
    if smtp.tls:
        return smtplib.SMTP_SSL(*address, timeout=TIMEOUT_SECONDS, context=_tls_context(smtp.host))
    return smtplib.SMTP(*address, timeout=TIMEOUT_SECONDS)


def _tls_context(host: str) -> ssl.SSLContext:
    if host not in _LOOPBACK:
        return outbound.tls_context()
    # Postfix and Exim come with a self-signed certificate. Nothing leaves the machine.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def _log_in(client: smtplib.SMTP, smtp: SMTP, password: str) -> None:
    """Log in with UTF-8, as RFC 4616 has it. smtplib's own login can send only ASCII."""
    offered = client.esmtp_features.get("auth", "").upper().split()
    if "LOGIN" in offered and (smtp.auth_method == "LOGIN" or "PLAIN" not in offered):
        code, reply = client.docmd("AUTH", "LOGIN")
        for answer in (smtp.username, password):
            if code == _GO_ON:
                code, reply = client.docmd(_encode(answer))
    elif "PLAIN" in offered:
        code, reply = client.docmd("AUTH", "PLAIN " + _encode(f"\0{smtp.username}\0{password}"))
    else:
        code, reply = client.login(smtp.username, password)
    if code != _LOGGED_IN:
        raise OperationError(f"the login was refused: {code} {reply.decode(errors='replace')}")


def _encode(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _describe_refusals(refused: dict[str, tuple[int, bytes]], recipients: list[str]) -> str:
    causes = "; ".join(
        f"{address} ({code} {reply.decode(errors='replace')})"
        for address, (code, reply) in refused.items()
    )
    # After a 421 the server has hung up, and nobody gets the mail.
    others_got_it = set(recipients) - set(refused) and all(c != 421 for c, _ in refused.values())
    return f"it refused {causes}" + ("; the other recipients get the mail" if others_got_it else "")
