import email
import email.policy

import pytest

from pcx_worker.errors import OperationError
from pcx_worker.mail import Address, Message
from pcx_worker.mail.mime import compose, html_to_text

SENDER = "desk@example.com"


def received(message):
    mime, _, recipients = compose(message)
    return email.message_from_bytes(mime.as_bytes(), policy=email.policy.default), recipients


@pytest.mark.parametrize(
    "text",
    [
        "Hi\r\nBcc: eve@example.com",
        "Hi\u2028Bcc: eve@example.com",
        "=?utf-8?q?Hi=0D=0ABcc:_eve@example.com?=",
        '", eve@example.com, "',
    ],
)
def test_text_cannot_add_a_header_or_a_recipient(text):
    message = Message(
        sender=Address(SENDER, text),
        to=[Address("ada@example.com", text)],
        subject=text,
        headers={"X-Note": text},
        attachments={text: b"data"},
    )
    mail, recipients = received(message)
    assert recipients == ["ada@example.com"]
    assert [each.addr_spec for each in mail["To"].addresses] == recipients
    assert not any(part["Bcc"] for part in mail.walk())
    assert "\n" not in mail["Subject"]


@pytest.mark.parametrize("address", ["", "ada", "a@b.c, e@f.g", "a@b.c\r\nRCPT TO:<e@f.g>"])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(OperationError, match="not a mail address"):
        compose(Message(sender=SENDER, to=[address]))


def test_blind_copies_are_only_on_the_envelope():
    message = Message(sender=SENDER, to=["a@example.com"], bcc=["b@example.com"], subject="Grüße")
    mail, recipients = received(message)
    assert recipients == ["a@example.com", "b@example.com"]
    assert "b@example.com" not in mail.as_string()
    assert mail["Subject"] == "Grüße"


def test_the_plain_part_keeps_links_and_drops_styles():
    markup = '<style>p{}</style><p>A &amp;\n B</p><p><a href="http://x/?a=1&amp;b">Go</a></p>'
    assert html_to_text(markup) == "A & B\n\nGo: http://x/?a=1&b"
