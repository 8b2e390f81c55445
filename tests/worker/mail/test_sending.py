import smtplib

import pytest

from pcx_worker import outbound
from pcx_worker.errors import OperationError
from pcx_worker.mail import Message, can_send, send, send_later, smtp
from pcx_worker.mail.sending import outbox
from support import mailbox, tls

ADDRESS = "ada@example.com"


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return tls.write_certificate(tmp_path_factory.mktemp("tls"))


def configure(app, **changes):
    settings = app.settings.copy()
    settings.update({"smtp": {"enabled": True, **changes}})
    app.save(settings)


def use(app, box, **changes):
    login = {"username": mailbox.USERNAME, "password": mailbox.PASSWORD}
    configure(app, host="127.0.0.1", port=box.port, **login | changes)


def hello(subject="Hello"):
    return Message(to=[ADDRESS], subject=subject, text="Hello")


@pytest.mark.parametrize("option", ["tls_context", "ssl_context"], ids=["STARTTLS", "TLS"])
def test_only_a_server_on_this_machine_needs_no_trusted_certificate(
    app, certificate, monkeypatch, option
):
    monkeypatch.setattr(outbound, "tls_context", outbound.tls_context.__wrapped__)
    with mailbox.mailbox(**{option: tls.server_context(certificate)}) as box:
        use(app, box, tls=option == "ssl_context")
        send(app, hello())
        monkeypatch.setattr(smtp, "_LOOPBACK", frozenset())
        with pytest.raises(OperationError, match=r"not trusted .self.signed.*SSL_CERT_FILE"):
            send(app, hello())
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        send(app, hello())
        assert len(box.unread(ADDRESS)) == 2


@pytest.mark.parametrize("excluded", ["PLAIN", "LOGIN"])
def test_a_password_may_have_any_letters(app, monkeypatch, excluded):
    monkeypatch.setattr(mailbox, "PASSWORD", "pässwörd-密码")
    with mailbox.mailbox(auth_exclude_mechanism=[excluded]) as box:
        use(app, box)
        send(app, hello())
        assert len(box.unread(ADDRESS)) == 1
        use(app, box, password="wröng")
        with pytest.raises(OperationError, match="login was refused: 535"):
            send(app, hello())


def test_a_refused_recipient_is_named(app):
    with mailbox.mailbox() as box:
        use(app, box)
        with pytest.raises(OperationError, match=r"refused gone@example.com \(550 No such user\)$"):
            send(app, Message(to=[mailbox.UNKNOWN], text="Hello"))
        with pytest.raises(OperationError, match=r"refused gone@.*the other recipients get"):
            send(app, Message(to=[ADDRESS], cc=[mailbox.UNKNOWN], text="Hello"))
        assert len(box.unread(ADDRESS)) == 1


def test_an_international_domain_stays_the_same_domain(app):
    domains = {"Straße.example": "xn--strae-oqa.example", "भारत.example": "xn--h2brj9c.example"}
    with mailbox.mailbox() as box:
        use(app, box)
        for written, encoded in domains.items():
            send(app, Message(to=[f"ada@{written}"], text="Hello"))
            assert box.take(f"ada@{encoded}")["To"] == f"ada@{encoded}"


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
