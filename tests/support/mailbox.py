"""A real SMTP server on loopback that keeps what it is sent."""

import email
import email.policy
import re
import threading
from contextlib import contextmanager

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from support.ports import free_port

USERNAME = "mailer"
PASSWORD = "smtp-secret-4821"
UNKNOWN = "gone@example.com"
WAIT_SECONDS = 60


class Mailbox:
    def __init__(self, port):
        self.port = port
        self.environment = {
            "SMTP_ADDRESS": "127.0.0.1",
            "SMTP_PORT": str(port),
            "SMTP_USERNAME": USERNAME,
            "SMTP_PASSWORD": PASSWORD,
        }
        self._unread = []
        self._arrived = threading.Condition()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address == UNKNOWN:
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        message.recipients = envelope.rcpt_tos
        with self._arrived:
            self._unread.append(message)
            self._arrived.notify_all()
        return "250 OK"

    def unread(self, address):
        return [message for message in self._unread if address in message.recipients]

    def take(self, address):
        """Waits for the next mail to `address`."""
        with self._arrived:
            found = self._arrived.wait_for(lambda: self.unread(address), WAIT_SECONDS)
            assert found, f"no mail reached {address}"
            self._unread.remove(found[0])
            return found[0]

    def take_link(self, address):
        return re.search(r"http[^\s)]+", body_of(self.take(address)))[0]

    def take_token(self, address):
        return self.take_link(address).rpartition("/")[2]

    def take_code(self, address):
        return re.search(r"\b\d{8}\b", body_of(self.take(address)))[0]


def body_of(message, kind="plain"):
    return message.get_body((kind,)).get_content()


def _authenticate(server, session, envelope, mechanism, login):
    is_right = (login.login.decode(), login.password.decode()) == (USERNAME, PASSWORD)
    return AuthResult(success=is_right, handled=False)


@contextmanager
def mailbox(**options):
    """Takes mail only after a login. `options` are aiosmtpd's, such as `tls_context`."""
    box = Mailbox(free_port())
    options = {"auth_required": True, "auth_require_tls": False, **options}
    controller = Controller(
        box,
        "127.0.0.1",
        box.port,
        ready_timeout=WAIT_SECONDS,
        server_hostname="localhost",
        authenticator=_authenticate,
        **options,
    )
    controller.start()
    try:
        yield box
    finally:
        controller.stop()
