"""A mail as an app writes it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class Address(NamedTuple):
    """A mail address with an optional display name."""

    address: str
    name: str = ""


@dataclass(kw_only=True, slots=True)
class Message:
    """A mail to send.

    Recipients are plain addresses or `Address` pairs. Without `text`, it is made from `html`.
    """

    to: Sequence[Address | str] = field(default_factory=list)
    subject: str = ""
    text: str = ""
    html: str = ""
    sender: Address | str = ""
    """By default, the sender in the app's settings."""
    cc: Sequence[Address | str] = field(default_factory=list)
    bcc: Sequence[Address | str] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)
    attachments: dict[str, bytes] = field(default_factory=dict)


def as_addresses(recipients: Sequence[Address | str] | Address | str) -> list[Address]:
    items = [recipients] if isinstance(recipients, str | Address) else recipients
    return [Address(item) if isinstance(item, str) else item for item in items]
