"""Sends every mail through the `mailer_send` hook to SMTP, at once or from a queue."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Protocol

from pcx_worker.errors import OperationError
from pcx_worker.log import log
from pcx_worker.mail.hooks import MailerEvent, MailHooks
from pcx_worker.mail.message import Address, Message
from pcx_worker.settings.model import SMTP, Settings
from pcx_worker.store.database import Database

MAX_QUEUED = 1000
MAX_SENDERS = 4


class Sender(Protocol):
    """The parts of an app that sending mail needs."""

    @property
    def db(self) -> Database: ...

    @property
    def settings(self) -> Settings: ...

    @property
    def rehearsal(self) -> bool: ...

    @property
    def on(self) -> MailHooks: ...


def can_send(app: Sender) -> bool:
    """Whether SMTP or a hook is set up to deliver mail."""
    return _is_set_up(app.settings.smtp) or bool(app.on.mailer_send)


def send(app: Sender, message: Message) -> None:
    """Return when the server has taken the mail, or raise OperationError.

    A rehearsal sends nothing.
    """
    if app.rehearsal:
        return
    meta = app.settings.meta
    message.sender = message.sender or Address(meta.sender_address, meta.sender_name)
    app.on.mailer_send.trigger(MailerEvent(app, message), _deliver)


def send_later(app: Sender, message: Message) -> None:
    """Send in the background, once the current transaction has committed. A failure is logged."""
    outbox.add(app, lambda: send(app, message))


def _is_set_up(smtp: SMTP) -> bool:
    """Whether the SMTP host is real. The default, a placeholder, must get no mail or password."""
    return smtp.enabled and smtp.host != SMTP().host


def _deliver(event: MailerEvent) -> None:
    settings = event.app.settings
    if not _is_set_up(settings.smtp):
        raise OperationError("mail is not set up: set SMTP_ADDRESS, or smtp in the settings")
    from pcx_worker.mail.smtp import deliver

    deliver(settings, event.message)


class Outbox:
    """Runs sending jobs on threads that exist only while there is work."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._jobs: deque[Callable[[], object]] = deque()
        self._senders = 0

    def add(self, app: Sender, job: Callable[[], object]) -> None:
        app.db.once_committed(lambda: self._enqueue(job))

    def drain(self, seconds: float) -> None:
        with self._changed:
            if not self._changed.wait_for(lambda: not self._senders, seconds):
                log.warning("mail left unsent", count=len(self._jobs) + self._senders)

    def _enqueue(self, job: Callable[[], object]) -> None:
        with self._changed:
            if len(self._jobs) >= MAX_QUEUED:
                log.error("mail not sent", error=f"{MAX_QUEUED} mails are already waiting")
                return
            self._jobs.append(job)
            if self._senders < MAX_SENDERS:
                threading.Thread(target=self._work, name="mail", daemon=True).start()
                self._senders += 1

    def _work(self) -> None:
        while job := self._next_job():
            try:
                job()
            except OperationError as error:
                log.error("mail not sent", error=str(error))
            except BaseException:
                # Even the signal that hands a write to another worker must not strand the queue.
                log.exception("mail not sent")

    def _next_job(self) -> Callable[[], object] | None:
        with self._changed:
            if self._jobs:
                return self._jobs.popleft()
            self._senders -= 1
            self._changed.notify_all()
            return None


outbox = Outbox()
