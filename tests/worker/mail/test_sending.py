import datetime
import ipaddress
import smtplib
import ssl

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from pcx_worker.errors import OperationError
from pcx_worker.mail import Message, can_send, send, send_later, smtp
from pcx_worker.mail.sending import outbox
from support import mailbox

ADDRESS = "ada@example.com"


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """A file with a key and its self-signed certificate for 127.0.0.1."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(days=1)
    address = x509.IPAddress(ipaddress.ip_address("127.0.0.1"))
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([address]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, path = serialization.Encoding.PEM, tmp_path_factory.mktemp("tls") / "server.pem"
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.write_bytes(private + signed.public_bytes(pem))
    return path


def configure(app, **changes):
    settings = app.settings.copy()
    settings.update({"smtp": {"enabled": True, **changes}})
    app.save(settings)


def use(app, box, **changes):
    login = {"username": mailbox.USERNAME, "password": mailbox.PASSWORD}
    configure(app, host="127.0.0.1", port=box.port, **login, **changes)


def hello(subject="Hello"):
    return Message(to=[ADDRESS], subject=subject, text="Hello")


@pytest.mark.parametrize("option", ["tls_context", "ssl_context"], ids=["STARTTLS", "TLS"])
def test_mail_goes_only_to_a_server_whose_certificate_is_trusted(
    app, certificate, monkeypatch, option
):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    with mailbox.mailbox(**{option: context}) as box:
        use(app, box, tls=option == "ssl_context")
        with pytest.raises(OperationError, match="CERTIFICATE_VERIFY_FAILED"):
            send(app, hello())
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        send(app, hello())
        assert len(box.unread(ADDRESS)) == 1


def test_a_password_does_not_leave_the_machine_without_tls(app, monkeypatch):
    monkeypatch.setattr(smtp, "_LOOPBACK", frozenset())
    with mailbox.mailbox() as box:
        use(app, box)
        with pytest.raises(OperationError, match="password is withheld"):
            send(app, hello())


def test_the_placeholder_host_is_never_contacted(app, monkeypatch):
    monkeypatch.setattr(smtplib.SMTP, "connect", lambda *_: pytest.fail("it tried to connect"))
    configure(app)
    assert not can_send(app)
    with pytest.raises(OperationError, match="mail is not set up"):
        send(app, hello())


def test_queued_mail_follows_its_transaction(app):
    sent = []
    app.on.mailer_send.bind(lambda event: sent.append(event.message.subject))
    with pytest.raises(OperationError), app.transaction():
        send_later(app, hello("undone"))
        raise OperationError
    with app.transaction():
        send_later(app, hello("committed"))
        outbox.drain(60)
        assert not sent
    outbox.drain(60)
    assert sent == ["committed"]


def test_a_rehearsal_sends_nothing(app):
    app.on.mailer_send.bind(lambda _: pytest.fail("a mail left"))
    app.rehearsal = True
    send(app, hello())
