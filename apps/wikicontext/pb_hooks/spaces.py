"""Who may write in a space, and who manages it."""

import json
from collections.abc import Iterator

from pcx_worker.sdk import App, Record, RequestEvent, require_auth
from pcx_worker.sdk import conventions as c

EDITED = (
    "sources",
    "renditions",
    "passages",
    "ingestion_runs",
    "pages",
    "page_revisions",
    "citations",
)
OWNERS = 'space = {:space} && role = "owner" && active = true && account.disabled = false'


def setup(app: App) -> None:
    c.accounts(app)
    c.tracked(app, "spaces", scope=lambda space: space.id)
    c.tracked(app, "space_members", "ingestion_runs", scope=lambda row: row["space"])
    c.server_set(app, "spaces", "personal_for")
    c.defaults(app, "space_members", active=True)
    c.by_address(app, "space_members")
    c.immutable(app, "space_members", "space", "account")

    @c.guard(app, *EDITED)
    def editors_only(write: c.Write) -> None:
        edits = app.policy.has(write.actor, "edited_spaces", write.record["space"])
        c.permit(edits, "Only an editor or owner of the space writes in it")

    @c.guard(app, "spaces")
    def owners_rename(write: c.Write) -> None:
        if write.before:
            owns = app.policy.has(write.actor, "owned_spaces", write.record.id)
            c.permit(owns, "Only an owner renames a space")

    @c.guard(app, "space_members")
    def owners_manage_members(write: c.Write) -> None:
        member = write.record
        own_row = write.before and member["account"] == write.actor
        leaves = own_row and not member["active"] and not write.changed("role")
        owns = app.policy.has(write.actor, "owned_spaces", member["space"])
        c.permit(owns or leaves, "Only an owner of the space manages its members")

    @c.invariant(app, "space_members")
    def keep_personal_spaces_personal(write: c.Write) -> None:
        only = write.related("space")["personal_for"]
        c.require(only in ("", write.record["account"]), "space", "A personal space has one member")

    @c.after_save(app, "space_members")
    def keep_an_owner(write: c.Write) -> None:
        if write.before and write.before["role"] == "owner":
            owners = app.count_records("space_members", OWNERS, {"space": write.record["space"]})
            c.require(owners, "role", "A space needs an active owner")

    @c.after_save(app, "spaces")
    def make_the_creator_its_owner(write: c.Write) -> None:
        if write.actor and not write.before:
            owner = {"space": write.record.id, "account": write.actor, "role": "owner"}
            app.create("space_members", owner)

    @c.handover(app)
    def spaces_without_an_owner(account: Record) -> Iterator[str]:
        for row in app.find_all_by("space_members", account=account.id, role="owner", active=True):
            space = app.find_record("spaces", row["space"])
            if space["personal_for"]:
                yield "Their personal space stays closed: it can have no other member."
            elif not app.count_records("space_members", OWNERS, {"space": space.id}):
                heir = json.dumps({"space": space.id, "account": "ADDRESS", "role": "owner"})
                yield (
                    f'They alone owned the space "{space["name"]}". As a superuser, set a member\'s'
                    f" role to owner, or add one: pcx create space_members '{heir}'"
                )

    @app.route("POST", "/api/wiki/spaces/personal", require_auth("users"))
    def personal_space(e: RequestEvent) -> None:
        assert e.auth
        with app.transaction(), c.acting_as(e.auth):
            mine = {"personal_for": e.auth.id}
            space = app.find_by("spaces", **mine) or app.create(
                "spaces", {"name": "Personal", **mine}
            )
        e.json(200, space)
