"""Sending mail, for the built-in flows and for hooks."""

from pcx_worker.mail.message import Address, Message
from pcx_worker.mail.sending import can_send, send, send_later

__all__ = ["Address", "Message", "can_send", "send", "send_later"]
