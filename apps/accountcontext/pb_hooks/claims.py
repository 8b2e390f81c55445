"""A claim is written by its owner, freezes when submitted, and is decided by someone else."""

from pcx_worker.sdk import App
from pcx_worker.sdk import conventions as c

FACTS = ("title", "amount_minor", "currency", "spent_on", "document")
DECISIONS = ("approved", "rejected")
PAYABLE = ("submitted", "approved")
MOVES = {
    "": ["draft", "submitted"],
    "draft": ["submitted", "withdrawn"],
    "submitted": [*DECISIONS, "withdrawn"],
    "rejected": ["draft"],
}


def setup(app: App) -> None:
    c.owned(app, "claims")
    c.server_set(app, "claims", "decided_by")
    c.transitions(app, "claims", "status", MOVES)
    c.immutable(
        app,
        "claims",
        *FACTS,
        when=lambda claim: claim["status"] != "draft",
        reason="unless the claim is a draft",
    )

    @c.guard(app, "claims")
    def separate_claimant_and_approver(write: c.Write) -> None:
        claim, own = write.record, write.record["owner"] == write.actor
        if write.before and write.changed("status") and claim["status"] in DECISIONS:
            approver = app.find_by("finance_members", account=write.actor, can_approve=True)
            c.permit(approver, "Only an approver in finance decides a claim")
            c.permit(not own, "Nobody decides their own claim")
        else:
            c.permit(own, "Only the claimant edits a claim")
            c.permit(not claim.changed("decision_note"), "Only an approver writes decision_note")

    @c.invariant(app, "claims")
    def check_claim(write: c.Write) -> None:
        claim = write.record
        if claim["document"] and write.changed("document"):
            own = write.related("document")["owner"] == claim["owner"]
            c.require(own, "document", "The receipt must be the claimant's own upload")
        if not write.changed("status"):
            return
        if claim["status"] == "submitted":
            c.require(claim["document"], "document", "A submitted claim needs its receipt")
            others = app.find_all_by("claims", document=claim["document"])
            taken = any(other.id != claim.id and other["status"] in PAYABLE for other in others)
            c.require(not taken, "document", "Another submitted or approved claim has this receipt")
            claim["decision_note"] = ""
        if claim["status"] == "rejected":
            c.require(claim["decision_note"], "decision_note", "Say why the claim is rejected")
        claim["decided_by"] = write.actor if claim["status"] in DECISIONS else ""
