"""Bills, payments and expense claims. Finance sees everything, and others what is their own.

The read rules here repeat the filters of pocketcontext.json: change both together.
"""

from pcx_worker.sdk import App, BoolField, DateField, Field, SelectField, TextField
from pcx_worker.sdk import conventions as c

SUPPLIERS = ("parties", "billing_accounts")
BOOKS = (*SUPPLIERS, "bills", "bill_lines", "subscriptions", "payments", "payment_allocations")
FINANCE = "@collection.finance_members.account ?= @request.auth.id"


def up(app: App) -> None:
    c.configure(app, "AccountContext")
    c.create_accounts(app)
    c.create_audit_log(app)
    c.create_collection(
        app,
        "finance_members",
        c.account_field("account", "A member of finance.", required=True),
        BoolField("can_approve", help="May approve and reject other people's claims."),
        unique=["account"],
    )
    c.create_collection(
        app,
        "documents",
        TextField("title", required=True, max=300, presentable=True, help="What it is."),
        *c.hashed_file_fields(),
        c.account_field("owner", "Who uploaded it. Set by the server."),
        *c.tracked_fields(),
        # Within one owner, or a refused upload would reveal what somebody else holds.
        unique=["owner, sha256"],
    )
    create_bills(app)
    create_payments(app)
    create_claims(app)
    own = f"owner = @request.auth.id || {FINANCE}"
    c.allow(app, *BOOKS, read=FINANCE, create=FINANCE, update=FINANCE)
    c.allow(app, "documents", "claims", read=own, create=c.SIGNED_IN, update=own)
    c.allow(app, "claim_reimbursements", read=own, create=FINANCE, update=FINANCE)
    c.allow(app, "finance_members", read="account = @request.auth.id")
    c.allow(app, "audit_log", read=f"scope = @request.auth.id || {FINANCE}")
    c.allow(app, "user_directory", read=f"id = @request.auth.id || {FINANCE}")


def down(app: App) -> None:
    c.drop_collections(
        app, "audit_log", "finance_members", "documents", *BOOKS, "claims", "claim_reimbursements"
    )
    c.drop_accounts(app)


def create_bills(app: App) -> None:
    c.create_collection(
        app,
        "parties",
        TextField("name", required=True, max=200, presentable=True, help="A supplier."),
        TextField("tax_id", max=50, help="Its VAT or tax number."),
        *c.tracked_fields(),
        unique=["name COLLATE NOCASE"],
    )
    c.create_collection(
        app,
        "billing_accounts",
        TextField("name", required=True, max=200, presentable=True, help="What we use it for."),
        c.relation_field("party", "parties", "The supplier. Never changes.", required=True),
        TextField("customer_number", max=100, help="What the supplier calls it on its bills."),
        *c.tracked_fields(),
        unique=["party, name COLLATE NOCASE", "party, customer_number WHERE customer_number != ''"],
    )
    c.create_collection(
        app,
        "bills",
        TextField("number", required=True, max=100, presentable=True, help="The supplier's."),
        c.relation_field("party", "parties", "Who sent it.", required=True),
        c.relation_field("billing_account", "billing_accounts", "Our account with that party."),
        SelectField(
            "status",
            values=["draft", "reviewed", "void"],
            help="Default: draft. A reviewed bill is frozen, and can be paid or voided.",
        ),
        c.amount_field("net_minor", "Before tax"),
        c.amount_field("tax_minor", "The tax"),
        c.amount_field("gross_minor", "Net plus tax", required=True),
        c.currency_field(),
        DateField("issued_on", required=True, help="The date on the bill."),
        DateField("due_on", help="When it must be paid."),
        c.relation_field("document", "documents", "The original."),
        *c.tracked_fields(),
        unique=["party, number WHERE status != 'void'"],
    )
    c.create_collection(
        app,
        "bill_lines",
        c.relation_field("bill", "bills", "A draft bill. Never changes.", required=True),
        TextField("description", required=True, max=300, presentable=True, help="What was bought."),
        TextField("category", max=100, help="Such as hosting or travel."),
        c.amount_field("net_minor", "Before tax; 0 strikes the line out"),
        *c.tracked_fields(),
    )
    c.create_collection(
        app,
        "subscriptions",
        TextField("name", required=True, max=200, presentable=True, help="What recurs."),
        c.relation_field("party", "parties", "Who bills for it.", required=True),
        c.relation_field("billing_account", "billing_accounts", "Our account with that party."),
        c.amount_field("amount_minor", "The price of one period", required=True),
        c.currency_field(),
        SelectField("period", required=True, values=["month", "year"], help="How often it renews."),
        DateField("renews_on", help="The next renewal."),
        BoolField("cancelled", help="It will not renew."),
        *c.tracked_fields(),
    )


def allocation_fields(debt: str) -> list[Field]:
    return [
        c.relation_field("payment", "payments", "Where the money came from.", required=True),
        c.amount_field("payment_minor", "The part of the payment that is used", required=True),
        c.amount_field("settled_minor", f"The part of the {debt} that it settles", required=True),
        TextField("rate_evidence", max=1000, help="If the currencies differ: the rate's source."),
        BoolField("voided", help="Entered in error. Leave voided rows out of sums."),
    ]


def create_payments(app: App) -> None:
    c.create_collection(
        app,
        "payments",
        TextField("reference", required=True, max=200, presentable=True, help="The bank's."),
        c.amount_field("amount_minor", "What left the bank", required=True),
        c.currency_field(),
        DateField("paid_on", required=True, help="When it did."),
        BoolField("voided", help="Entered in error. Leave voided payments out of sums."),
        *c.tracked_fields(),
        unique=["reference WHERE NOT voided"],
    )
    c.create_collection(
        app,
        "payment_allocations",
        c.relation_field("bill", "bills", "A reviewed bill.", required=True),
        *allocation_fields("bill"),
        *c.tracked_fields(),
    )


def create_claims(app: App) -> None:
    c.create_collection(
        app,
        "claims",
        TextField("title", required=True, max=300, presentable=True, help="What was paid for."),
        c.amount_field("amount_minor", "What the claimant paid", required=True),
        c.currency_field(),
        DateField("spent_on", required=True, help="When it was paid."),
        c.relation_field("document", "documents", "The claimant's receipt. Required to submit."),
        SelectField(
            "status",
            values=["draft", "submitted", "approved", "rejected", "withdrawn"],
            help="Default: draft. Only a draft can be edited; a rejected claim can be one again.",
        ),
        TextField("decision_note", max=1000, help="The approver's reason. Required to reject."),
        c.account_field("decided_by", "Who approved or rejected it. Set by the server."),
        c.account_field("owner", "The claimant. Set by the server."),
        *c.tracked_fields(),
    )
    c.create_collection(
        app,
        "claim_reimbursements",
        c.relation_field("claim", "claims", "An approved claim.", required=True),
        *allocation_fields("claim"),
        c.account_field("owner", "The claimant. Set by the server."),
        *c.tracked_fields(),
    )
