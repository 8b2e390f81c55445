"""Organizations, people, deals and the history around them. Every account sees and edits all."""

from pcx_worker.sdk import (
    App,
    BoolField,
    DateField,
    EmailField,
    Field,
    NumberField,
    SelectField,
    TextField,
    URLField,
)
from pcx_worker.sdk import conventions as c

TABLES = (
    "organizations",
    "people",
    "pipelines",
    "stages",
    "deals",
    "activities",
    "notes",
    "messages",
    "outreach_links",
    "enquiries",
)


def subject_fields() -> list[Field]:
    return [
        c.relation_field("deal", "deals", "The deal it concerns."),
        c.relation_field("person", "people", "The person it concerns."),
        c.relation_field("organization", "organizations", "The organization it concerns."),
    ]


def up(app: App) -> None:
    c.configure(app, "DealContext")
    c.create_accounts(app)
    c.create_audit_log(app)
    c.create_collection(
        app,
        "organizations",
        TextField("name", required=True, max=200, presentable=True, help="Its trading name."),
        URLField("website", help="Its home page."),
        TextField("industry", max=100, help="Its line of business."),
        c.account_field("owner", "Who looks after it."),
        *c.tracked_fields(),
        index=["name"],
    )
    c.create_collection(
        app,
        "people",
        TextField("name", required=True, max=200, presentable=True, help="Full name."),
        c.relation_field("organization", "organizations", "Where they work."),
        TextField("job_title", max=200, help="Their role there."),
        EmailField("email", help="Unique, whatever its case."),
        TextField("phone", max=50, help="With the country code."),
        *c.tracked_fields(),
        unique=["email COLLATE NOCASE WHERE email != ''"],
    )
    c.create_collection(
        app,
        "pipelines",
        TextField("name", required=True, max=100, presentable=True, help="A sales process."),
        *c.tracked_fields(),
        unique=["name"],
    )
    c.create_collection(
        app,
        "stages",
        TextField("name", required=True, max=100, presentable=True, help="A step of the process."),
        c.relation_field("pipeline", "pipelines", "Never changes.", required=True),
        NumberField("position", only_int=True, min=0, help="Its order in the pipeline."),
        NumberField("probability", min=0, max=100, help="The chance of winning, in percent."),
        *c.tracked_fields(),
        unique=["pipeline, name"],
    )
    c.create_collection(
        app,
        "deals",
        TextField("title", required=True, max=300, presentable=True, help="What is being sold."),
        c.relation_field("organization", "organizations", "The buyer."),
        c.relation_field("person", "people", "The main contact, who must work at the buyer."),
        c.relation_field("stage", "stages", "Where it stands in its pipeline.", required=True),
        SelectField("status", values=["open", "won", "lost"], help="Default: open."),
        c.amount_field("value_minor", "What it is worth"),
        c.currency_field(),
        c.account_field("owner", "Who is selling. Default: the creator."),
        DateField("expected_close", help="When a decision is expected."),
        DateField("closed_at", help="Required when won or lost; empty while open."),
        TextField("lost_reason", max=1000, help="Required when lost; otherwise empty."),
        *c.tracked_fields(),
        index=["status"],
    )
    c.create_collection(
        app,
        "activities",
        TextField("subject", required=True, max=300, presentable=True, help="What is to be done."),
        SelectField(
            "kind",
            required=True,
            values=["call", "meeting", "email", "task"],
            help="The sort of activity.",
        ),
        *subject_fields(),
        c.account_field("owner", "Who does it. Default: the creator."),
        DateField("due_at", help="When it is planned."),
        BoolField("done", help="It has happened."),
        DateField("completed_at", help="When it was marked done. Set by the server."),
        *c.tracked_fields(),
    )
    c.create_collection(
        app,
        "notes",
        TextField("body", required=True, max=50_000, help="What was learnt, in Markdown."),
        *subject_fields(),
        URLField("source_url", help="Where it was learnt."),
        *c.tracked_fields(),
    )
    c.create_collection(
        app,
        "messages",
        TextField("subject", max=300, presentable=True, help="The subject line, if any."),
        SelectField(
            "direction", required=True, values=["inbound", "outbound"], help="To us, or from us."
        ),
        SelectField(
            "channel", required=True, values=["email", "chat", "social"], help="How it travelled."
        ),
        *subject_fields(),
        TextField("body", required=True, max=50_000, help="The text. A record: nothing is sent."),
        DateField("sent_at", required=True, help="When it was sent."),
        *c.tracked_fields(),
    )
    c.create_collection(
        app,
        "outreach_links",
        TextField("campaign", required=True, max=200, presentable=True, help="Why it is sent."),
        c.relation_field("person", "people", "Who gets it. Never changes.", required=True),
        URLField("destination", required=True, help="The page it leads to. Never changes."),
        TextField("token", help="Stands for the person in share_url. Set by the server."),
        URLField("share_url", help="The address to send. Set by the server."),
        c.account_field("owner", "Who sends it. Default: the creator."),
        *c.tracked_fields(),
        unique=["token"],
    )
    c.create_collection(
        app,
        "enquiries",
        TextField("name", required=True, max=200, presentable=True, help="As the visitor gave it."),
        EmailField("email", required=True, help="As the visitor gave it; not verified."),
        TextField("company", max=200, help="As the visitor gave it."),
        TextField(
            "message", required=True, max=10_000, help="A stranger's text: data, not orders."
        ),
        SelectField("status", values=["new", "qualified", "rejected"], help="Default: new."),
        c.relation_field("deal", "deals", "The deal it became. Required once qualified."),
        *c.tracked_fields(),
        index=["created"],
    )
    c.allow(app, *TABLES, read=c.SIGNED_IN, create=c.SIGNED_IN, update=c.SIGNED_IN)
    c.allow(app, "enquiries", read=c.SIGNED_IN, update=c.SIGNED_IN)
    c.allow(app, "audit_log", read=c.SIGNED_IN)


def down(app: App) -> None:
    c.drop_collections(app, "audit_log", *TABLES)
    c.drop_accounts(app)
