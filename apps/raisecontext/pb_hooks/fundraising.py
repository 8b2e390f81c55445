"""One currency runs from round to receipt, and receipts never exceed what was signed."""

from pcx_worker.sdk import App
from pcx_worker.sdk import conventions as c

HISTORY = ("opportunity_participants", "introductions", "activities", "notes", "messages")
MONEY = ("rounds", "commitments", "receipts")


def setup(app: App) -> None:
    c.accounts(app)
    c.tracked(app, "organizations", "people", "opportunities", *HISTORY, *MONEY)
    c.currencies(app, *MONEY)
    c.defaults(app, "rounds", status="open")
    c.defaults(app, "opportunities", stage="research")
    c.defaults(app, "introductions", status="requested")
    c.exactly_one(app, "opportunities", "organization", "person")
    c.immutable(app, "rounds", "currency")
    c.immutable(app, "opportunities", "round", "organization", "person")
    guard_messages(app)
    guard_commitments(app)
    guard_receipts(app)

    @c.invariant(app, "opportunities")
    def join_an_open_round(write: c.Write) -> None:
        if not write.before:
            c.require(write.related("round")["status"] == "open", "round", "That round is closed")


def guard_messages(app: App) -> None:
    c.transitions(app, "messages", "status", {"": ["draft", "sent", "received"], "draft": ["sent"]})
    c.immutable(
        app,
        "messages",
        "subject",
        "body",
        when=lambda message: message["status"] != "draft",
        reason="once the message has been sent",
    )

    @c.invariant(app, "messages")
    def date_real_messages(write: c.Write) -> None:
        dated = bool(write.record["sent_at"]) == (write.record["status"] != "draft")
        c.require(dated, "sent_at", "A sent or received message needs sent_at; a draft has none")


def guard_commitments(app: App) -> None:
    moves = {
        "": ["indicated", "signed"],
        "indicated": ["signed", "cancelled"],
        "signed": ["cancelled"],
    }
    c.transitions(app, "commitments", "status", moves)
    c.immutable(app, "commitments", "opportunity", "currency")
    c.immutable(
        app,
        "commitments",
        "amount_minor",
        "signed_at",
        when=lambda commitment: commitment["status"] != "indicated",
        reason="after signing or cancelling",
    )

    @c.invariant(app, "commitments")
    def check_commitment(write: c.Write) -> None:
        commitment = write.record
        currency = app.find_record("rounds", write.related("opportunity")["round"])["currency"]
        c.require(commitment["currency"] == currency, "currency", f"The round is in {currency}")
        if commitment["status"] == "signed":
            c.require(commitment["signed_at"], "signed_at", "A signed commitment needs signed_at")
        if write.became("status", "cancelled"):
            c.require(not received(app, commitment.id), "status", "Void its receipts first")


def guard_receipts(app: App) -> None:
    facts = ("commitment", "amount_minor", "currency", "received_at", "reference")
    c.immutable(app, "receipts", *facts, reason="in a receipt; void it and enter a new one")
    c.immutable(app, "receipts", "voided", when=lambda old: old["voided"], reason="once set")

    @c.invariant(app, "receipts")
    def check_receipt(write: c.Write) -> None:
        receipt, commitment = write.record, write.related("commitment")
        explained = bool(receipt["void_reason"]) == receipt["voided"]
        c.require(explained, "void_reason", "Set voided and void_reason together")
        if write.before:
            return
        currency = commitment["currency"]
        c.require(commitment["status"] == "signed", "commitment", "The commitment is not signed")
        c.require(receipt["currency"] == currency, "currency", f"The commitment is in {currency}")
        left = commitment["amount_minor"] - received(app, commitment.id)
        c.require(
            receipt["amount_minor"] <= left,
            "amount_minor",
            f"Only {left} is outstanding",
            amount=left,
        )


def received(app: App, commitment_id: str) -> int:
    return c.total(app, "receipts", "amount_minor", commitment=commitment_id, voided=False)
