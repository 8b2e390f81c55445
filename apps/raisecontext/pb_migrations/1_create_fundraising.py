"""Rounds, investors and money promised and received. Every account sees and edits all of it."""

from pcx_worker.sdk import (
    App,
    BoolField,
    DateField,
    EmailField,
    Field,
    SelectField,
    TextField,
    URLField,
)
from pcx_worker.sdk import conventions as c

TABLES = (
    "organizations",
    "people",
    "rounds",
    "opportunities",
    "opportunity_participants",
    "introductions",
    "activities",
    "notes",
    "messages",
    "commitments",
    "receipts",
)


def up(app: App) -> None:
    c.configure(app, "RaiseContext")
    c.create_accounts(app)
    c.create_audit_log(app)
    create_investors(app)
    create_history(app)
    create_money(app)
    c.allow(app, *TABLES, read=c.SIGNED_IN, create=c.SIGNED_IN, update=c.SIGNED_IN)
    c.allow(app, "audit_log", read=c.SIGNED_IN)


def down(app: App) -> None:
    c.drop_collections(app, "audit_log", *TABLES)
    c.drop_accounts(app)


def create_investors(app: App) -> None:
    c.create_collection(
        app,
        "organizations",
        TextField("name", required=True, max=200, presentable=True, help="A fund or a company."),
        URLField("website", help="Its home page."),
        TextField("thesis", help="What it invests in."),
        *c.tracked_fields(),
    )
    c.create_collection(
        app,
        "people",
        TextField("name", required=True, max=200, presentable=True, help="Full name."),
        c.relation_field("organization", "organizations", "Where they work; empty for an angel."),
        EmailField("email", help="Unique, whatever its case."),
        *c.tracked_fields(),
        unique=["email COLLATE NOCASE WHERE email != ''"],
    )
    c.create_collection(
        app,
        "rounds",
        TextField("name", required=True, max=100, presentable=True, help="Such as Seed."),
        c.amount_field("target_minor", "What the round should raise", required=True),
        c.currency_field(),
        SelectField("status", values=["open", "closed"], help="Closed takes no new opportunities."),
        *c.tracked_fields(),
        unique=["name"],
    )
    c.create_collection(
        app,
        "opportunities",
        c.relation_field("round", "rounds", "Never changes.", required=True),
        c.relation_field("organization", "organizations", "The investor, if it is a fund."),
        c.relation_field("person", "people", "The investor, if it is one person."),
        SelectField(
            "stage",
            values=["research", "contacted", "meeting", "diligence", "committed", "passed"],
            help="Default: research.",
        ),
        c.amount_field("expected_minor", "A guess at the cheque, in the round's currency"),
        c.account_field("owner", "Who leads the conversation."),
        *c.tracked_fields(),
        unique=["round, organization, person"],
    )


def create_history(app: App) -> None:
    def add(name: str, *fields: Field, unique: tuple[str, ...] = ()) -> None:
        about = c.relation_field("opportunity", "opportunities", "What it is about.", required=True)
        c.create_collection(app, name, about, *fields, *c.tracked_fields(), unique=unique)

    add(
        "opportunity_participants",
        c.relation_field("person", "people", "Someone on the investor's side.", required=True),
        TextField("role", max=100, help="Such as partner or counsel."),
        unique=("opportunity, person",),
    )
    add(
        "introductions",
        c.relation_field("introducer", "people", "Who can open the door.", required=True),
        SelectField("status", values=["requested", "made", "declined"], help="Default: requested."),
    )
    add(
        "activities",
        TextField("subject", required=True, max=300, presentable=True, help="What is to be done."),
        DateField("due_at", help="When it is planned."),
        BoolField("done", help="It has happened."),
    )
    add("notes", TextField("body", required=True, max=50_000, help="What was learnt, in Markdown."))
    add(
        "messages",
        SelectField(
            "status",
            values=["draft", "sent", "received"],
            help="Default: draft. Only a draft's text can change. The app sends nothing.",
        ),
        c.relation_field("person", "people", "The other party."),
        TextField("subject", max=300, presentable=True, help="The subject line."),
        TextField("body", required=True, max=50_000, help="The text."),
        DateField("sent_at", help="Required unless it is a draft."),
    )


def create_money(app: App) -> None:
    c.create_collection(
        app,
        "commitments",
        c.relation_field("opportunity", "opportunities", "Never changes.", required=True),
        c.amount_field("amount_minor", "What was promised", required=True),
        c.currency_field(),
        SelectField(
            "status",
            values=["indicated", "signed", "cancelled"],
            help="Default: indicated. Signing fixes the amount.",
        ),
        DateField("signed_at", help="Required once signed."),
        *c.tracked_fields(),
    )
    c.create_collection(
        app,
        "receipts",
        c.relation_field("commitment", "commitments", "A signed commitment.", required=True),
        c.amount_field("amount_minor", "What arrived", required=True),
        c.currency_field(),
        DateField("received_at", required=True, help="When it reached the bank."),
        TextField("reference", max=200, presentable=True, help="The bank's; unique if not void."),
        BoolField("voided", help="Entered in error. Leave voided receipts out of sums."),
        TextField("void_reason", max=1000, help="Required when voiding."),
        *c.tracked_fields(),
        unique=["reference WHERE reference != '' AND NOT voided"],
    )
