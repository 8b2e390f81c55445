"""Messages, what hangs on them, and what follows from them: inbox entries and the change feed."""

from pcx_worker.sdk import App
from pcx_worker.sdk import conventions as c

PERSONAL = ("read_receipts", "inbox")
FOLLOWED = ("conversations", "memberships", "messages", "attachments", "reactions")


def setup(app: App) -> None:
    c.tracked(app, "messages", "reactions", scope=lambda row: row["conversation"])
    c.audit(app, "attachments", scope=lambda row: row["conversation"])
    c.strict(app, "attachments", *PERSONAL)
    c.attribution(app, "attachments", *PERSONAL)
    c.revisions(app, *PERSONAL)
    c.append_only(app, "attachments", "changes")
    c.hashed_file(app, "attachments")
    c.owned(app, "messages", "author")
    for name in ("reactions", "read_receipts"):
        c.owned(app, name)
    for name in ("attachments", "reactions", "inbox"):
        c.inherited(app, name, "conversation", "internal", through="message")
    c.server_set(app, "inbox", "owner")
    c.immutable(app, "reactions", "emoji")
    c.immutable(app, "read_receipts", "conversation")
    guard_writers(app)
    record_changes(app)
    guard_messages(app)


def guard_writers(app: App) -> None:
    """The policy has refused any write into a conversation that its writer does not see."""

    @c.guard(app, "messages")
    def authors_only(write: c.Write) -> None:
        message, staff = write.record, app.policy.has(write.actor, "staff")
        c.permit(message["author"] == write.actor, "Only its author edits or deletes a message")
        c.permit(staff or not message["internal"], "Only staff write internal notes")
        c.permit(staff or not message["mentions"], "Only staff mention people")

    @c.guard(app, "attachments")
    def attach_to_own_messages(write: c.Write) -> None:
        own = write.related("message")["author"] == write.actor
        c.permit(own, "Only its author attaches a file to a message")

    @c.guard(app, "reactions")
    def change_own_reactions(write: c.Write) -> None:
        c.permit(write.record["owner"] == write.actor, "That reaction is someone else's")


def guard_messages(app: App) -> None:
    c.immutable(app, "messages", "conversation", "parent", "internal")
    frozen = ("deleted", "body", "mentions")
    c.immutable(
        app, "messages", *frozen, when=lambda row: row["deleted"], reason="in a deleted message"
    )

    @c.invariant(app, "messages")
    def check_message(write: c.Write) -> None:
        message, conversation = write.record, write.related("conversation")
        if message["deleted"]:
            c.require(write.before, "deleted", "A message cannot start out deleted")
            message.update({"body": "", "mentions": []})
            return
        c.require(message["body"].strip(), "body", "A message needs a body")
        for account in newly_mentioned(write):
            inside = app.policy.has(account, "staff") and app.policy.sees(account, conversation)
            c.require(inside, "mentions", f"Mention staff who see this conversation, not {account}")
        if write.before:
            return
        support = conversation["kind"] == "support"
        c.require(support or not message["internal"], "internal", "Only support has internal notes")
        c.require(support or conversation["status"] == "open", "conversation", "It is closed")
        if message["parent"]:
            parent = write.related("parent")
            fits = parent["conversation"] == conversation.id and not parent["parent"]
            c.require(
                fits and parent["internal"] <= message["internal"],
                "parent",
                "Reply to a top-level message of the same conversation; to a note, with a note",
            )

    @c.invariant(app, "attachments", "reactions")
    def need_a_live_message(write: c.Write) -> None:
        if not write.before:
            c.require(not write.related("message")["deleted"], "message", "The message is deleted")

    @c.after_save(app, "messages")
    def fill_inboxes(write: c.Write) -> None:
        for account in newly_mentioned(write):
            entry = {"message": write.record.id, "owner": account}
            if not app.find_by("inbox", **entry):
                app.create("inbox", entry)

    @c.after_save(app, "messages")
    def reopen_when_the_visitor_returns(write: c.Write) -> None:
        conversation = write.related("conversation")
        returns = not write.before and write.record["author"] == conversation["visitor"] != ""
        if returns and conversation["status"] == "closed":
            conversation["status"] = "open"
            app.save(conversation)


def newly_mentioned(write: c.Write) -> list[str]:
    known = write.before["mentions"] if write.before else []
    return [account for account in write.record["mentions"] if account not in known]


def record_changes(app: App) -> None:
    @c.after_save(app, *FOLLOWED)
    def append_to_the_feed(write: c.Write) -> None:
        row = write.record
        # There is one writer, so a lower number can never commit after a higher one.
        [last] = app.sql("SELECT max(seq) AS seq FROM changes")
        change = {
            "seq": (last["seq"] or 0) + 1,
            "conversation": row.get("conversation") or row.id,
            "collection": row.collection.name,
            "record": row.id,
            "action": "update" if write.before else "create",
            "internal": bool(row.get("internal")),
        }
        app.create("changes", change)
