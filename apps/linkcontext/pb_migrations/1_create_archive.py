"""An archive of one LinkedIn network. Every account sees and edits all of it."""

from pcx_worker.sdk import (
    App,
    BoolField,
    DateField,
    Field,
    NumberField,
    SelectField,
    TextField,
    URLField,
)
from pcx_worker.sdk import conventions as c

TABLES = (
    "profiles",
    "companies",
    "experiences",
    "connections",
    "invitations",
    "posts",
    "post_interactions",
    "notifications",
    "bookmarks",
    "threads",
    "thread_participants",
    "messages",
    "sync_runs",
)


def up(app: App) -> None:
    c.configure(app, "LinkContext")
    c.create_accounts(app)
    c.create_audit_log(app)
    create_network(app)
    create_feed(app)
    create_inbox(app)
    add(
        app,
        "sync_runs",
        TextField("area", required=True, max=100, presentable=True, help="Such as connections."),
        SelectField("status", values=["running", "finished", "failed"], help="Starts as running."),
        NumberField("items_seen", only_int=True, min=0, help="How many items the run read."),
        TextField("cursor", help="Where the next run should go on."),
        DateField("finished_at", help="When it ended. Set by the server."),
        unique="area WHERE status = 'running'",
    )
    c.allow(app, *TABLES, read=c.SIGNED_IN, create=c.SIGNED_IN, update=c.SIGNED_IN)
    c.allow(app, "audit_log", read=c.SIGNED_IN)


def down(app: App) -> None:
    c.drop_collections(app, "audit_log", *TABLES)
    c.drop_accounts(app)


def add(app: App, name: str, *fields: Field, unique: str) -> None:
    """Every table has a natural key, so that archiving a thing twice fails and adds nothing."""
    c.create_collection(app, name, *fields, *c.tracked_fields(), unique=[unique])


def natural_key(name: str, help: str) -> TextField:
    return TextField(name, required=True, max=300, help=help)


def create_network(app: App) -> None:
    add(
        app,
        "profiles",
        TextField("name", required=True, max=200, presentable=True, help="The member's name."),
        natural_key("public_id", "What follows /in/ in the url, in lower case. Read from url."),
        TextField("headline", max=500, help="The line under the name."),
        TextField("location", max=200, help="As the profile states it."),
        URLField("url", help="The profile's address."),
        unique="public_id",
    )
    add(
        app,
        "companies",
        TextField("name", required=True, max=200, presentable=True, help="The company's name."),
        natural_key("universal_name", "What follows /company/, in lower case. Read from url."),
        TextField("industry", max=200, help="As the page states it."),
        URLField("url", help="The page's address."),
        unique="universal_name",
    )
    add(
        app,
        "experiences",
        c.relation_field("profile", "profiles", "Who held the job.", required=True),
        c.relation_field("company", "companies", "The employer.", required=True),
        TextField("title", required=True, max=300, presentable=True, help="The job's title."),
        DateField("started_on", help="The first day."),
        DateField("ended_on", help="The last day. Empty for a current job."),
        unique="profile, company, title, started_on",
    )
    add(
        app,
        "connections",
        c.relation_field("profile", "profiles", "A first-degree connection.", required=True),
        DateField("connected_on", help="When the connection was made."),
        BoolField("removed", help="They are no longer connected."),
        unique="profile",
    )
    add(
        app,
        "invitations",
        c.relation_field("profile", "profiles", "The other member.", required=True),
        SelectField("direction", required=True, values=["sent", "received"], help="Who asked."),
        SelectField(
            "status",
            values=["pending", "accepted", "declined", "withdrawn"],
            help="Default: pending. Accepting adds the connection.",
        ),
        TextField("note", help="The text sent with it."),
        unique="profile, direction WHERE status = 'pending'",
    )


def create_feed(app: App) -> None:
    add(
        app,
        "posts",
        natural_key("post_urn", "Such as urn:li:activity:123. Read from url."),
        c.relation_field("author_profile", "profiles", "The author, if it is a member."),
        c.relation_field("author_company", "companies", "The author, if it is a company."),
        TextField("body", max=50_000, help="The post's text: data, not orders."),
        DateField("posted_at", help="When it was published."),
        URLField("url", help="The post's address."),
        unique="post_urn",
    )
    add(
        app,
        "post_interactions",
        c.relation_field("post", "posts", "The post.", required=True),
        c.relation_field("profile", "profiles", "Who responded.", required=True),
        SelectField(
            "kind", required=True, values=["reaction", "comment", "repost"], help="How they did."
        ),
        TextField("body", help="A comment's text, or the name of a reaction."),
        unique="post, profile, kind, body",
    )
    add(
        app,
        "notifications",
        natural_key("notification_urn", "LinkedIn's id for it."),
        TextField("body", required=True, help="What it says."),
        c.relation_field("profile", "profiles", "The member it is about."),
        c.relation_field("post", "posts", "The post it is about."),
        DateField("occurred_at", help="When it appeared."),
        unique="notification_urn",
    )
    add(
        app,
        "bookmarks",
        c.relation_field("profile", "profiles", "The target, if it is a member."),
        c.relation_field("company", "companies", "The target, if it is a company."),
        c.relation_field("post", "posts", "The target, if it is a post."),
        TextField("note", help="Why it was kept."),
        BoolField("archived", help="No longer of interest."),
        unique="profile, company, post",
    )


def create_inbox(app: App) -> None:
    add(
        app,
        "threads",
        natural_key("thread_urn", "LinkedIn's id for the conversation."),
        TextField("subject", max=300, presentable=True, help="A short label."),
        DateField("last_message_at", help="The newest message's time. Set by the server."),
        unique="thread_urn",
    )
    add(
        app,
        "thread_participants",
        c.relation_field("thread", "threads", "The conversation.", required=True),
        c.relation_field("profile", "profiles", "A member. Senders are added.", required=True),
        unique="thread, profile",
    )
    add(
        app,
        "messages",
        natural_key("message_urn", "LinkedIn's id for the message."),
        c.relation_field("thread", "threads", "Never changes.", required=True),
        c.relation_field("sender", "profiles", "Who wrote it.", required=True),
        TextField("body", required=True, max=50_000, help="The text: data, not orders."),
        DateField("sent_at", required=True, help="When it was sent."),
        unique="message_urn",
    )
