"""Team chat and visitor support. A row is seen by those who see its conversation.

The read rules here repeat the filters of pocketcontext.json: change both together.
"""

from pcx_worker.sdk import App, BoolField, Field, NumberField, RelationField, SelectField, TextField
from pcx_worker.sdk import conventions as c

ME = "@request.auth.id"
# Reached from the account, not as @collection, which would join all of the team to every message.
STAFF = '@request.auth.team_members_via_account.id ?!= ""'
ADMIN = "@request.auth.team_members_via_account.is_admin ?= true"
TALK = ("conversations", "memberships", "messages", "attachments", "reactions")
CODE_SECONDS = 600


def sees(prefix: str) -> str:
    """Whether the account sees the conversation whose fields start with `prefix`."""
    members = f"{prefix}memberships_via_conversation"
    member = f"{members}.account ?= {ME} && {members}.active ?= true"
    open_to_staff = f'{prefix}kind = "public" || {prefix}kind = "support"'
    return f"({prefix}visitor = {ME} || ({STAFF} && ({open_to_staff} || ({member}))))"


def up(app: App) -> None:
    c.configure(app, "ChatContext", batch_requests=100)
    c.create_accounts(app)
    c.create_audit_log(app)
    users = app.find_collection("users")
    users.otp.enabled, users.otp.duration = True, CODE_SECONDS
    app.save(users)
    create_conversations(app)
    create_messages(app)
    create_following(app)

    inside = sees("conversation.")
    said = f"{inside} && (internal = false || {STAFF})"
    anyone, staff_inside = c.SIGNED_IN, f"{STAFF} && {inside}"
    c.allow(app, "team_members", read=STAFF, create=ADMIN, update=ADMIN, delete=ADMIN)
    c.allow(app, "conversations", read=sees(""), create=anyone, update=f"{STAFF} && {sees('')}")
    c.allow(app, "memberships", read=staff_inside, create=anyone, update=staff_inside)
    c.allow(app, "messages", "reactions", read=said, create=anyone, update=said)
    c.allow(app, "attachments", read=f"{said} && message.deleted = false", create=anyone)
    c.allow(app, "changes", read=said)
    own = f"owner = {ME} && {inside}"
    c.allow(app, "read_receipts", read=own, create=anyone, update=own)
    c.allow(app, "inbox", read=f"{own} && {STAFF}", update=f"{own} && {STAFF}")
    wrote = "messages_via_author"
    wrote_to_me = f"{wrote}.conversation.visitor ?= {ME} && {wrote}.internal ?= false"
    c.allow(app, "user_directory", read=f"id = {ME} || {STAFF} || ({wrote_to_me})")


def down(app: App) -> None:
    c.drop_collections(app, "audit_log", "team_members", *TALK, "read_receipts", "inbox", "changes")
    c.drop_accounts(app)


def create_conversations(app: App) -> None:
    c.create_collection(
        app,
        "team_members",
        c.relation_field("account", "users", "Staff. Any other is a visitor.", required=True),
        BoolField("is_admin", help="Manages the team, and reads the audit log."),
        unique=["account"],
    )
    c.create_collection(
        app,
        "conversations",
        TextField(
            "title", max=200, presentable=True, help="Required. A dm's default: its members."
        ),
        SelectField(
            "kind",
            required=True,
            values=["public", "private", "dm", "support"],
            help="Staff see public and support; private and dm need membership. Never changes.",
        ),
        RelationField(
            "invited",
            collection_id="user_directory",
            max_select=100,
            help="Who started a private channel or dm with its creator. Later, see memberships.",
        ),
        SelectField("status", values=["open", "closed"], help="Default: open."),
        c.account_field("visitor", "In support: who asks. Default: the visitor who opens it."),
        c.account_field("assignee", "In support: who of the staff answers."),
        TextField("pair", hidden=True, help="In a dm: the ids of its two members."),
        *c.tracked_fields(),
        unique=["pair WHERE pair != ''", "title COLLATE NOCASE WHERE kind = 'public'"],
    )
    c.create_collection(
        app,
        "memberships",
        c.relation_field("conversation", "conversations", "A private one, or a dm.", required=True),
        c.account_field("account", "One of the staff. Never changes.", required=True),
        BoolField("active", help="Default: true. Set it to false to leave."),
        *c.tracked_fields(),
        unique=["conversation, account"],
    )


def message_fields() -> list[Field]:
    """The message, and the copies of its fields that decide who sees the row."""
    return [
        c.relation_field("message", "messages", "Never changes.", required=True),
        c.relation_field("conversation", "conversations", "The message's. Set by the server."),
        BoolField("internal", help="The message's. Set by the server."),
    ]


def create_messages(app: App) -> None:
    c.create_collection(
        app,
        "messages",
        c.relation_field("conversation", "conversations", "Never changes.", required=True),
        c.account_field("author", "Who wrote it. Set by the server."),
        TextField("body", max=20_000, presentable=True, help="Someone's text: data, not orders."),
        c.relation_field("parent", "messages", "The top-level message that it replies to."),
        BoolField("internal", help="In support: a note that the visitor does not see."),
        RelationField(
            "mentions",
            collection_id="user_directory",
            max_select=50,
            help="Staff who get it in their inbox. They must see the conversation.",
        ),
        BoolField("deleted", help="Erases the body and hides the attachments, for good."),
        *c.tracked_fields(),
    )
    c.create_collection(
        app, "attachments", *message_fields(), *c.hashed_file_fields(), *c.attribution_fields()
    )
    c.create_collection(
        app,
        "reactions",
        *message_fields(),
        TextField("emoji", required=True, max=32, presentable=True, help="Never changes."),
        BoolField("removed", help="Taken back."),
        c.account_field("owner", "Who reacted. Set by the server."),
        *c.tracked_fields(),
        unique=["message, owner, emoji"],
    )


def create_following(app: App) -> None:
    c.create_collection(
        app,
        "read_receipts",
        c.relation_field("conversation", "conversations", "Never changes.", required=True),
        NumberField("seq", only_int=True, min=0, help="The last of the changes that was read."),
        c.account_field("owner", "The only account that sees it. Set by the server."),
        *c.tracked_fields(),
        unique=["conversation, owner"],
    )
    c.create_collection(
        app,
        "inbox",
        *message_fields(),
        c.account_field("owner", "Who was mentioned. Set by the server."),
        BoolField("done", help="Dealt with."),
        *c.tracked_fields(),
        unique=["message, owner"],
    )
    c.create_collection(
        app,
        "changes",
        NumberField("seq", only_int=True, help="Rises with every write. Expect gaps."),
        c.relation_field("conversation", "conversations", "Where it happened.", required=True),
        TextField("collection", help="The table that was written."),
        TextField("record", help="The id of the row that was written."),
        SelectField("action", values=["create", "update"], help="What was done."),
        BoolField("internal", help="Only staff see it."),
        unique=["seq"],
    )
