"""Turning a message into MIME. No text of a message can add a header or a recipient."""

import mimetypes
import re
from email.headerregistry import Address as HeaderAddress
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, make_msgid
from html.parser import HTMLParser

import idna

from pcx_worker.errors import OperationError
from pcx_worker.mail.message import Address, Message, as_addresses

_MAILBOX = re.compile(r'([^\s\x00-\x1f\x7f@<>(),;:"\\\[\]]+)@((?:[\w.-]|[^\x00-\x7f])+)')
_HEADER_NAME = re.compile(r"[A-Za-z0-9-]+")
_LINE_BREAKING_TAGS = frozenset({"br", "div", "li", "p", "tr", "h1", "h2", "h3", "h4"})
_UNSEEN_TAGS = frozenset({"head", "script", "style"})


def compose(message: Message) -> tuple[EmailMessage, str, list[str]]:
    """The MIME document, and the sender and recipients of its envelope."""
    sender = _mailbox(as_addresses(message.sender)[0])
    to, cc, bcc = (
        [_mailbox(item) for item in as_addresses(group)]
        for group in (message.to, message.cc, message.bcc)
    )
    if not (to or cc or bcc):
        raise OperationError("the mail has no recipient")
    mime = EmailMessage(SMTP.clone(cte_type="7bit"))
    mime["From"] = sender
    for name, group in (("To", to), ("Cc", cc)):
        if group:
            mime[name] = group
    mime["Subject"] = _one_line(message.subject)
    mime["Date"] = formatdate()
    mime["Message-ID"] = make_msgid(domain=sender.domain)
    mime.set_content(message.text or html_to_text(message.html))
    if message.html:
        mime.add_alternative(message.html, subtype="html")
    for name, content in message.attachments.items():
        kind = mimetypes.guess_type(name)[0] or "application/octet-stream"
        maintype, subtype = kind.split("/")
        mime.add_attachment(content, maintype=maintype, subtype=subtype, filename=_one_line(name))
    for name, value in message.headers.items():
        if not _HEADER_NAME.fullmatch(name):
            raise OperationError(f"{name!r} is not the name of a mail header")
        del mime[name]
        mime[name] = _one_line(value)
    return mime, sender.addr_spec, [item.addr_spec for item in (*to, *cc, *bcc)]


def html_to_text(markup: str) -> str:
    extractor = _TextExtractor()
    extractor.feed(markup)
    extractor.close()
    lines = (" ".join(line.split()) for line in "".join(extractor.parts).split("\n"))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()


def _mailbox(item: Address) -> HeaderAddress:
    match = _MAILBOX.fullmatch(item.address)
    if not match or "=?" in item.address:
        raise OperationError(f"{item.address!r} is not a mail address")
    return HeaderAddress(_one_line(item.name), match[1], _ascii_domain(match[2]))


def _ascii_domain(domain: str) -> str:
    """Python's own codec follows IDNA 2003, which turns `straße` into another domain, `strasse`."""
    try:
        return domain if domain.isascii() else idna.encode(domain, uts46=True).decode()
    except idna.IDNAError as error:
        raise OperationError(f"{domain!r} is not a mail domain: {error}") from None


def _one_line(text: str) -> str:
    # The email package decodes `=?...?=` in a value, which would let line breaks back in.
    return " ".join(re.sub(r"[\x00-\x1f\x7f]", " ", text).split()).replace("=?", "= ?")


class _TextExtractor(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._link = ""
        self._unseen = 0

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._unseen += tag in _UNSEEN_TAGS
        if tag in _LINE_BREAKING_TAGS:
            self.parts.append("\n")
        elif tag == "a":
            self._link = dict(attrs).get("href") or ""

    def handle_endtag(self, tag: str) -> None:
        if tag in _UNSEEN_TAGS:
            self._unseen = max(0, self._unseen - 1)
        elif tag == "p":
            self.parts.append("\n")
        elif tag == "a" and self._link:
            self.parts.append(f": {self._link} ")
            self._link = ""

    def handle_data(self, data: str) -> None:
        if not self._unseen:
            self.parts.append(data.replace("\n", " "))
