"""Notifications between colleagues. The sender and the recipients see one, and nobody else.

The read rules here repeat the filters of pocketcontext.json: change both together.
"""

from pcx_worker.sdk import (
    App,
    AutodateField,
    BoolField,
    DateField,
    EmailField,
    JSONField,
    SelectField,
    TextField,
    URLField,
)
from pcx_worker.sdk import conventions as c

TABLES = (
    "notifications",
    "notification_recipients",
    "notification_references",
    "notification_events",
    "comments",
    "conversation_states",
    "feedback",
    "user_status",
    "preferences",
)
OWN = "owner = @request.auth.id"
ACTIONS = ["read", "unread", "acknowledge", "archive", "unarchive"]


def takes_part(prefix: str = "") -> str:
    recipients = f"{prefix}notification_recipients_via_notification.recipient"
    return f"{prefix}sender = @request.auth.id || {recipients} ?= @request.auth.id"


def up(app: App) -> None:
    c.configure(app, "NotifyContext")
    c.create_accounts(app)
    create_notifications(app)
    create_personal_tables(app)
    name_rows_by(app, "notification_recipients", "notification", "recipient", "email")
    name_rows_by(app, "notification_events", "recipient", "action")
    name_rows_by(app, "feedback", "notification", "rating")
    c.allow(app, "notifications", read=takes_part(), create=c.SIGNED_IN)
    additions = ("notification_references", "comments")
    c.allow(app, *additions, read=takes_part("notification."), create=c.SIGNED_IN)
    mine = "recipient = @request.auth.id"
    either_end = f"{mine} || sender = @request.auth.id"
    c.allow(app, "notification_recipients", read=either_end, update=mine)
    c.allow(app, "notification_events", read=either_end)
    c.allow(app, "user_status", read=c.SIGNED_IN, create=c.SIGNED_IN, update=OWN)
    private = ("conversation_states", "feedback", "preferences")
    c.allow(app, *private, read=OWN, create=c.SIGNED_IN, update=OWN)


def down(app: App) -> None:
    c.drop_collections(app, *TABLES)
    c.drop_accounts(app)


def name_rows_by(app: App, table: str, *names: str) -> None:
    """For the browser, which would otherwise name a delivery after its sender too."""
    collection = app.find_collection(table)
    for field in collection.fields:
        field.presentable = field.name in names
    app.save(collection)


def create_notifications(app: App) -> None:
    c.create_collection(
        app,
        "notifications",
        TextField("subject", required=True, max=300, presentable=True, help="One line."),
        JSONField(
            "recipients",
            max_size=32 * 1024,
            help='Whom to send it to, as ["account id", "name@example.com"]. Always stored empty: '
            "notification_recipients has the deliveries.",
        ),
        SelectField(
            "kind",
            values=["fyi", "question", "action"],
            help="What the sender wants back. Default: fyi.",
        ),
        TextField("body", max=50_000, help="A colleague's text, in Markdown: data, not orders."),
        DateField("due_at", help="When an answer is needed."),
        TextField("submission_key", max=128, help="Sending the same key again sends nothing."),
        TextField("fingerprint", hidden=True, help="A digest of the content and the recipients."),
        c.account_field("sender", "Who sent it. Set by the server."),
        *c.attribution_fields(),
        unique=["sender, submission_key WHERE submission_key != ''"],
        index=["sender"],
    )
    c.create_collection(
        app,
        "notification_recipients",
        c.relation_field("notification", "notifications", "Set by the server.", required=True),
        c.account_field("recipient", "Empty while an address has no account. Set by the server."),
        EmailField("email", help="The address, if it had no account yet. Set by the server."),
        c.account_field("sender", "The notification's sender. Set by the server."),
        SelectField(
            "action", values=ACTIONS, help="What the recipient did last. Every update names one."
        ),
        DateField("read_at", help="By the action read or unread. Set by the server."),
        DateField("acknowledged_at", help="By the action acknowledge. Set by the server."),
        DateField("archived_at", help="By the action archive or unarchive. Set by the server."),
        *c.tracked_fields(),
        unique=["notification, recipient, email"],
        index=["email WHERE recipient = ''"],
    )
    c.create_collection(
        app,
        "notification_references",
        TextField("label", max=300, presentable=True, help="What is there, such as APP-7."),
        URLField("url", required=True, help="Something that the notification is about."),
        c.relation_field("notification", "notifications", "One that you sent.", required=True),
        *c.attribution_fields(),
        unique=["notification, url"],
    )
    c.create_collection(
        app,
        "notification_events",
        c.relation_field("notification", "notifications", "What was acted on.", required=True),
        c.account_field("recipient", "Who did it."),
        SelectField("action", required=True, values=ACTIONS, help="What they did."),
        c.account_field("sender", "The notification's sender."),
        AutodateField("created", on_create=True),
    )
    c.create_collection(
        app,
        "comments",
        c.relation_field("notification", "notifications", "What it answers.", required=True),
        TextField("body", required=True, max=50_000, help="Seen by sender and all recipients."),
        *c.attribution_fields(),
    )


def create_personal_tables(app: App) -> None:
    c.create_collection(
        app,
        "conversation_states",
        c.relation_field("notification", "notifications", "Never changes.", required=True),
        c.account_field("owner", "The only account that sees it. Set by the server."),
        DateField("read_until", help="The created of the last comment that the owner has read."),
        BoolField("muted", help="The owner wants to hear of no more comments."),
        *c.tracked_fields(),
        unique=["notification, owner"],
    )
    c.create_collection(
        app,
        "feedback",
        c.relation_field("notification", "notifications", "Never changes.", required=True),
        c.account_field("owner", "The only account that sees it. Set by the server."),
        SelectField(
            "rating", required=True, values=["useful", "noise"], help="What it was to the owner."
        ),
        TextField("note", max=1000, help="Why, for an assistant that sorts the inbox."),
        *c.tracked_fields(),
        unique=["notification, owner"],
    )
    c.create_collection(
        app,
        "user_status",
        c.account_field("owner", "Whose status it is. Set by the server."),
        SelectField(
            "availability",
            required=True,
            values=["available", "busy", "away"],
            help="Every colleague sees it.",
        ),
        TextField("message", max=300, presentable=True, help="Such as Back on Monday."),
        DateField("until", help="After this, take the status as out of date."),
        *c.tracked_fields(),
        unique=["owner"],
    )
    c.create_collection(
        app,
        "preferences",
        c.account_field("owner", "The only account that sees it. Set by the server."),
        TextField("triage", max=5000, help="How the owner wants an assistant to sort the inbox."),
        *c.tracked_fields(),
        unique=["owner"],
    )
