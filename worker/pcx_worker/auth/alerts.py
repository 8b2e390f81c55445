"""Telling an account's owner of a login from a new address or program."""

import hashlib

import apsw

from pcx_worker.access.windows import Windows
from pcx_worker.app import App
from pcx_worker.auth import notices
from pcx_worker.errors import OperationError
from pcx_worker.log import log
from pcx_worker.mail.sending import can_send, outbox
from pcx_worker.records.record import Record
from pcx_worker.values.convert import now

ORIGINS = "_authOrigins"
MAX_ORIGINS = 5
MAX_AGENT_LENGTH = 200
# Whoever registers a stranger's address could otherwise flood it, one login at a time.
ALERTS_PER_HOUR = 10

_alerted = Windows()


def note_login(app: App, record: Record, ip: str, user_agent: str) -> None:
    """Record a login, and alert the owner if its origin is new.

    Never fails or holds up the login: under the maintenance lock it does nothing.
    """
    if len(user_agent) > MAX_AGENT_LENGTH:
        user_agent = user_agent[:MAX_AGENT_LENGTH] + "..."
    origin = (ip + user_agent).encode(errors="replace")
    fingerprint = hashlib.md5(origin, usedforsecurity=False).hexdigest()
    owner = {"collectionRef": record.collection.id, "recordRef": record.id}
    if app.find_by(ORIGINS, **owner, fingerprint=fingerprint) or not app.db.gate.try_pass():
        return
    try:
        with app.transaction():
            known = sorted(app.find_all_by(ORIGINS, **owner), key=lambda each: str(each["created"]))
            if any(each["fingerprint"] == fingerprint for each in known):
                return
            for oldest in known[: 1 - MAX_ORIGINS]:
                app.delete(oldest)
            app.create(ORIGINS, owner | {"fingerprint": fingerprint})
    except (OperationError, apsw.Error, OSError) as error:
        log.warning("login origin not recorded", error=str(error))
        return
    is_due = known and record.get("email") and can_send(app)
    if is_due and not _alerted.take((record.collection.id, record.id), ALERTS_PER_HOUR, 3600):
        info = f"{now()} - {ip} {user_agent}"
        outbox.add(app, lambda: notices.send_login_alert(app, record, info))
