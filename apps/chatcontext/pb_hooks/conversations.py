"""The team, its conversations and their members."""

from collections.abc import Iterator

from pcx_worker.sdk import App, ConflictError, Record, RecordEvent
from pcx_worker.sdk import conventions as c

CLOSED_KINDS = ("private", "dm")
WORKING_ADMIN = "is_admin = true && account.disabled = false"


def setup(app: App) -> None:
    c.accounts(app)
    guard_the_team(app)
    guard_conversations(app)
    guard_memberships(app)


def guard_the_team(app: App) -> None:
    c.strict(app, "team_members")
    c.audit(app, "team_members")
    c.by_address(app, "team_members")
    c.immutable(app, "team_members", "account")

    @app.on.record_update("team_members")
    @app.on.record_delete("team_members")
    def keep_an_admin(e: RecordEvent) -> None:
        with app.transaction():
            had_one = app.count_records("team_members", WORKING_ADMIN)
            e.next()
            has_one = app.count_records("team_members", WORKING_ADMIN)
            c.require(has_one or not had_one, "is_admin", "The last admin cannot be removed")

    @c.handover(app)
    def team_without_an_admin(account: Record) -> Iterator[str]:
        was_admin = app.find_by("team_members", account=account.id, is_admin=True)
        if was_admin and not app.count_records("team_members", WORKING_ADMIN):
            yield "They were the only admin. As a superuser, set is_admin on a row of team_members."


def guard_conversations(app: App) -> None:
    c.tracked(app, "conversations", scope=lambda conversation: conversation.id)
    c.defaults(app, "conversations", status="open")
    c.immutable(app, "conversations", "kind", "visitor")
    c.immutable(app, "conversations", "invited", when=lambda old: old["kind"] != "private")

    @c.guard(app, "conversations")
    def visitors_only_ask(write: c.Write) -> None:
        conversation = write.record
        if write.before:
            c.require(not write.changed("invited"), "invited", "Add a row to memberships instead")
        elif not app.policy.has(write.actor, "staff"):
            c.permit(conversation["kind"] == "support", "A visitor can only open a support thread")
            for_self = conversation["visitor"] in ("", write.actor) and not conversation["assignee"]
            c.permit(for_self, "Only staff choose the visitor or the assignee")
            conversation["visitor"] = write.actor

    @c.invariant(app, "conversations")
    def check_conversation(write: c.Write) -> None:
        conversation, kind = write.record, write.record["kind"]
        c.require(conversation["title"] or kind == "dm", "title", "Give it a title")
        has_visitor = bool(conversation["visitor"]) == (kind == "support")
        c.require(has_visitor, "visitor", "A support thread, and no other kind, has a visitor")
        if conversation["assignee"] and write.changed("assignee"):
            fits = kind == "support" and app.policy.has(conversation["assignee"], "staff")
            c.require(fits, "assignee", "Only a support thread is assigned, and only to staff")
        if conversation["invited"] and not write.before:
            c.require(kind in CLOSED_KINDS, "invited", "Only a private channel or dm has members")
            all_staff = all(app.policy.has(each, "staff") for each in conversation["invited"])
            c.require(all_staff, "invited", "Members must be staff")
        if kind == "dm" and not write.before:
            conversation["pair"] = unused_pair(app, founders(write))
            names = (app.find_record("user_directory", each)["name"] for each in founders(write))
            conversation["title"] = conversation["title"] or ", ".join(name[:90] for name in names)

    @c.after_save(app, "conversations")
    def add_the_founders(write: c.Write) -> None:
        for account in founders(write):
            app.create("memberships", {"conversation": write.record.id, "account": account})


def founders(write: c.Write) -> list[str]:
    """The first members of a new private channel or dm."""
    if write.before or write.record["kind"] not in CLOSED_KINDS:
        return []
    return sorted({write.actor, *write.record["invited"]} - {""})


def unused_pair(app: App, members: list[str]) -> str:
    c.require(len(members) == 2, "invited", "A dm has you and exactly one other member")
    pair = " ".join(members)
    if existing := app.find_by("conversations", pair=pair):
        raise ConflictError(f"That dm exists already: {existing.id}")
    return pair


def guard_memberships(app: App) -> None:
    c.tracked(app, "memberships", scope=lambda membership: membership["conversation"])
    c.defaults(app, "memberships", active=True)
    c.immutable(app, "memberships", "conversation", "account")

    @c.guard(app, "memberships")
    def members_invite(write: c.Write) -> None:
        conversation, membership = write.related("conversation"), write.record
        c.permit(conversation["kind"] == "private", "Only a private channel's members can change")
        if not membership["active"] and membership["account"] != write.actor:
            allowed = moderates(app, write.actor, conversation)
            c.permit(allowed, "Only the channel's creator or an admin removes someone else")

    @c.invariant(app, "memberships")
    def staff_only(write: c.Write) -> None:
        if write.record["active"]:
            c.require(
                app.policy.has(write.record["account"], "staff"), "account", "Members must be staff"
            )

    @c.after_save(app, "memberships")
    def forget_who_left(write: c.Write) -> None:
        conversation, account = write.related("conversation"), write.record["account"]
        is_listed = conversation["kind"] == "private" and account in conversation["invited"]
        if is_listed and not write.record["active"]:
            conversation["invited-"] = account
            app.save(conversation)


def moderates(app: App, account_id: str, conversation: Record) -> bool:
    return app.policy.has(account_id, "admin") or conversation["created_by"] == account_id
