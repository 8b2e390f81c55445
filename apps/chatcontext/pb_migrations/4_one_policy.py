"""The policy in pocketcontext.json decides who sees what, so the rules no longer repeat it.

A membership that has ended is hidden, so whoever returns to a channel gets a new one.
"""

from importlib import import_module

from pcx_worker.sdk import App
from pcx_worker.sdk import conventions as c

first = import_module(".1_create_chat", __package__)
WRITTEN = ("messages", "reactions")
FORGET_THE_INVITED_WHO_LEFT = """
    UPDATE conversations SET invited = (
        SELECT json_group_array(value) FROM json_each(invited) WHERE value IN (
            SELECT account FROM memberships WHERE conversation = conversations.id AND active
        )
    ) WHERE id IN (SELECT conversation FROM memberships WHERE NOT active)
"""
KEEP_THE_LAST_MEMBERSHIPS = """
    DELETE FROM memberships
    WHERE rowid NOT IN (SELECT max(rowid) FROM memberships GROUP BY conversation, account)
"""


def up(app: App) -> None:
    staff, admin, anyone = c.having("staff"), c.having("admin"), c.BY_POLICY
    c.allow(app, "team_members", read=staff, create=admin, update=admin, delete=admin)
    c.allow(app, "conversations", create=anyone, update=staff)
    c.allow(app, "memberships", *WRITTEN, "read_receipts", create=anyone, update=anyone)
    c.allow(app, "attachments", create=anyone)
    c.allow(app, "inbox", update=anyone)
    c.allow(app, "changes", "user_directory")

    messages, memberships = app.find_collection("messages"), app.find_collection("memberships")
    messages.add_index("idx_messages_deleted", "id", where="deleted")
    memberships.add_index("idx_memberships_1", "conversation, account", unique=True, where="active")
    memberships.add_index("idx_memberships_conversation", "conversation")
    app.save(messages)
    app.save(memberships)
    app.sql(FORGET_THE_INVITED_WHO_LEFT)


def down(app: App) -> None:
    app.sql(KEEP_THE_LAST_MEMBERSHIPS)
    messages, memberships = app.find_collection("messages"), app.find_collection("memberships")
    messages.remove_index("idx_messages_deleted")
    memberships.add_index("idx_memberships_1", "conversation, account", unique=True)
    memberships.remove_index("idx_memberships_conversation")
    app.save(messages)
    app.save(memberships)

    me, staff, admin, anyone = first.ME, first.STAFF, first.ADMIN, c.SIGNED_IN
    this, inside = first.sees(""), first.sees("conversation.")
    said, own = f"{inside} && (internal = false || {staff})", f"owner = {me} && {inside}"
    staff_inside, wrote = f"{staff} && {inside}", "messages_via_author"
    wrote_to_me = f"{wrote}.conversation.visitor ?= {me} && {wrote}.internal ?= false"
    c.allow(app, "team_members", read=staff, create=admin, update=admin, delete=admin)
    c.allow(app, "conversations", read=this, create=anyone, update=f"{staff} && {this}")
    c.allow(app, "memberships", read=staff_inside, create=anyone, update=staff_inside)
    c.allow(app, *WRITTEN, read=said, create=anyone, update=said)
    c.allow(app, "attachments", read=f"{said} && message.deleted = false", create=anyone)
    c.allow(app, "changes", read=said)
    c.allow(app, "read_receipts", read=own, create=anyone, update=own)
    c.allow(app, "inbox", read=f"{own} && {staff}", update=f"{own} && {staff}")
    c.allow(app, "user_directory", read=f"id = {me} || {staff} || ({wrote_to_me})")
