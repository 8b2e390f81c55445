"""Bills add up and freeze once reviewed, and no payment is spent or debt settled twice."""

from pcx_worker.sdk import App, Record
from pcx_worker.sdk import conventions as c

SUPPLIERS = ("parties", "billing_accounts")
BOOKS = (*SUPPLIERS, "bills", "bill_lines", "subscriptions", "payments", "payment_allocations")
BILL_FACTS = ("number", "party", "net_minor", "tax_minor", "gross_minor", "currency", "issued_on")
# For each kind of allocation: the debt's relation, the status it must have, and its amount.
DEBTS = {
    "payment_allocations": ("bill", "reviewed", "gross_minor"),
    "claim_reimbursements": ("claim", "approved", "amount_minor"),
}


def setup(app: App) -> None:
    c.accounts(app)
    c.tracked(app, *BOOKS)
    c.tracked(app, "documents", "claims", "claim_reimbursements", scope=lambda row: row["owner"])
    c.strict(app, "finance_members")
    c.audit(app, "finance_members")
    c.by_address(app, "finance_members")
    c.currencies(app, "bills", "subscriptions", "payments", "claims")
    c.owned(app, "documents")
    c.hashed_file(app, "documents")
    guard_billing_accounts(app)
    guard_bills(app)
    guard_payments(app)


def guard_billing_accounts(app: App) -> None:
    c.immutable(app, "billing_accounts", "party")

    @c.invariant(app, "bills", "subscriptions")
    def match_the_party(write: c.Write) -> None:
        if write.record["billing_account"]:
            same = write.related("billing_account")["party"] == write.record["party"]
            c.require(same, "billing_account", "That billing account is with another party")


def guard_bills(app: App) -> None:
    moves = {"": ["draft", "reviewed"], "draft": ["reviewed", "void"], "reviewed": ["void"]}
    c.transitions(app, "bills", "status", moves)
    c.immutable(
        app,
        "bills",
        *BILL_FACTS,
        "billing_account",
        "due_on",
        "document",
        when=lambda bill: bill["status"] != "draft",
        reason="after review; void the bill and enter it again",
    )
    c.immutable(app, "bill_lines", "bill")

    @c.invariant(app, "bills")
    def check_bill(write: c.Write) -> None:
        bill = write.record
        gross = bill["net_minor"] + bill["tax_minor"]
        c.require(
            bill["gross_minor"] == gross, "gross_minor", f"Net plus tax is {gross}", amount=gross
        )
        if write.became("status", "reviewed"):
            lines = c.total(app, "bill_lines", "net_minor", bill=bill.id)
            c.require(
                lines in (0, bill["net_minor"]),
                "net_minor",
                f"The lines add up to {lines}",
                amount=lines,
            )
        if write.became("status", "void"):
            paid = app.find_by("payment_allocations", bill=bill.id, voided=False)
            c.require(not paid, "status", "Void the bill's allocations first")

    @c.invariant(app, "bill_lines")
    def check_line(write: c.Write) -> None:
        c.require(write.related("bill")["status"] == "draft", "bill", "The bill is not a draft")


def guard_payments(app: App) -> None:
    enter_again = "once entered; void the row and enter a new one"
    c.immutable(app, "payments", "amount_minor", "currency", "paid_on", reason=enter_again)
    c.inherited(app, "claim_reimbursements", "owner", through="claim")
    for name, (debt, _, _) in DEBTS.items():
        facts = (debt, "payment", "payment_minor", "settled_minor", "rate_evidence")
        c.immutable(app, name, *facts, reason=enter_again)
    for name in ("payments", *DEBTS):
        c.immutable(app, name, "voided", when=lambda old: old["voided"], reason="once set")

    @c.invariant(app, "payments")
    def void_only_unused(write: c.Write) -> None:
        if write.became("voided", True):
            c.require(not spent(app, write.record), "voided", "Void its allocations first")

    @c.invariant(app, *DEBTS)
    def fit_both_sides(write: c.Write) -> None:
        if write.before:
            return
        row, table = write.record, write.record.collection.name
        kind, status, amount = DEBTS[table]
        payment, debt = write.related("payment"), write.related(kind)
        c.require(not payment["voided"], "payment", "The payment is void")
        c.require(debt["status"] == status, kind, f"The {kind} is not {status}")
        if payment["currency"] == debt["currency"]:
            equal = row["payment_minor"] == row["settled_minor"]
            c.require(equal, "settled_minor", "In one currency, both amounts must be equal")
        else:
            c.require(row["rate_evidence"], "rate_evidence", "Say where the rate comes from")
        left = payment["amount_minor"] - spent(app, payment)
        c.require(
            row["payment_minor"] <= left,
            "payment_minor",
            f"The payment has {left} left",
            amount=left,
        )
        owed = debt[amount] - c.total(app, table, "settled_minor", voided=False, **{kind: debt.id})
        c.require(
            row["settled_minor"] <= owed,
            "settled_minor",
            f"Only {owed} is outstanding",
            amount=owed,
        )


def spent(app: App, payment: Record) -> int:
    return sum(
        c.total(app, table, "payment_minor", payment=payment.id, voided=False) for table in DEBTS
    )
