"""Who sees a conversation, for the guards. pocketcontext.json says the same for reads."""

from pcx_worker.sdk import App, Record


def is_staff(app: App, account_id: str) -> bool:
    return app.find_by("team_members", account=account_id) is not None


def sees(app: App, account_id: str, conversation: Record, *, internal: bool = False) -> bool:
    if not is_staff(app, account_id):
        return conversation["visitor"] == account_id and not internal
    if conversation["kind"] in ("public", "support"):
        return True
    membership = {"conversation": conversation.id, "account": account_id, "active": True}
    return app.find_by("memberships", **membership) is not None
