"""A notification is delivered in the transaction that stores it, and at most once."""

import hashlib
import json
import re

from pcx_worker.sdk import App, ConflictError, Record, RecordRequestEvent, ValidationError
from pcx_worker.sdk import conventions as c

CONTENT = ("subject", "body", "due_at")
ADDRESS = re.compile(r"[^@\s]+@[^@\s.]+(\.[^@\s.]+)+")
REFERENCES = "notification_references"
MOST_RECIPIENTS = 100
MOST_REFERENCES = 20
WAITING_DAYS = 30
WAITING = """
    SELECT id FROM notification_recipients
    WHERE recipient = '' AND email = ? AND created > datetime('now', ?)
"""


def setup(app: App) -> None:
    c.accounts(app)
    c.strict(app, "notifications", REFERENCES)
    c.attribution(app, "notifications", REFERENCES)
    c.append_only(app, "notifications", REFERENCES)
    c.accept(app, "notifications", "references")
    c.owned(app, "notifications", "sender")
    c.defaults(app, "notifications", kind="fyi")

    @app.on.record_create_request("notifications")
    def answer_a_repeat_with_the_original(e: RecordRequestEvent) -> None:
        key, sender = e.record["submission_key"], e.auth.id if e.auth else ""
        with app.transaction():
            first = key and app.find_by("notifications", sender=sender, submission_key=key)
            if not first:
                e.next()
            elif first["fingerprint"] == fingerprint(e.record):
                e.json(200, first)
            else:
                raise ConflictError(f"That submission_key was used for other content: {first.id}")

    @c.before_save(app, "notifications")
    def keep_the_recipients_off_the_row(write: c.Write) -> None:
        """Every recipient reads the row, and none may learn of the others from it."""
        row = write.record
        row.update({"fingerprint": fingerprint(row), "_to": recipients(row), "recipients": None})

    @c.after_save(app, "notifications")
    def deliver(write: c.Write) -> None:
        origin = {"notification": write.record.id, "sender": write.record["sender"]}
        for account, email in sorted({resolve(app, each) for each in write.record["_to"]}):
            app.create("notification_recipients", origin | {"recipient": account, "email": email})

    @c.after_save(app, "notifications")
    def attach_the_references(write: c.Write) -> None:
        for number, reference in enumerate(references(write.record), 1):
            try:
                app.create(REFERENCES, reference | {"notification": write.record.id})
            except ValidationError as error:
                c.require(False, "references", f"Reference {number}: {error}")

    @c.guard(app, REFERENCES)
    def sender_only(write: c.Write) -> None:
        is_sender = write.related("notification")["sender"] == write.actor
        c.permit(is_sender, "Only the sender adds a reference; put yours in a comment")

    @c.after_save(app, "users")
    def hand_over_waiting_deliveries(write: c.Write) -> None:
        account = write.record
        if account["verified"] and write.changed("verified", "email"):
            for row in app.sql(WAITING, [account["email"].lower(), f"-{WAITING_DAYS} days"]):
                delivery = app.find_record("notification_recipients", row["id"])
                delivery["recipient"] = account.id
                app.save(delivery)


def recipients(notification: Record) -> list[str]:
    given = notification["recipients"]
    c.require(
        isinstance(given, list)
        and 0 < len(given) <= MOST_RECIPIENTS
        and all(isinstance(each, str) for each in given),
        "recipients",
        f"Give recipients as a list of 1 to {MOST_RECIPIENTS} account ids or email addresses",
    )
    return sorted({each.strip().lower() for each in given})


def references(notification: Record) -> list[dict[str, str]]:
    given = notification.get("_references") or []
    c.require(
        isinstance(given, list) and len(given) <= MOST_REFERENCES and all(map(is_reference, given)),
        "references",
        f'Give references as a list of up to {MOST_REFERENCES} objects with "url" and "label"',
    )
    return [{"label": "", "url": ""} | each for each in given]


def is_reference(value: object) -> bool:
    return isinstance(value, dict) and all(
        key in ("url", "label") and isinstance(text, str) for key, text in value.items()
    )


def fingerprint(notification: Record) -> str:
    content = [notification[name] for name in CONTENT]
    whole = [
        *content,
        notification["kind"] or "fyi",
        recipients(notification),
        references(notification),
    ]
    return hashlib.sha256(json.dumps(whole).encode()).hexdigest()


def resolve(app: App, recipient: str) -> tuple[str, str]:
    """An account's id, or else the address that the delivery waits for."""
    if "@" in recipient:
        if not (found := c.verified_account(app, recipient)):
            c.require(ADDRESS.fullmatch(recipient), "recipients", f"Bad address: {recipient[:100]}")
            return "", recipient
        recipient = found
    account = app.get_record("user_directory", recipient)
    c.require(account, "recipients", f"{recipient[:100]} is no account id or address")
    assert account
    c.require(not account["disabled"], "recipients", f"{account['name']}'s account is disabled")
    return account.id, ""
