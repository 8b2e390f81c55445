"""What a recipient does with a notification, and each account's status and preferences."""

from pcx_worker.sdk import App, RecordRequestEvent, now
from pcx_worker.sdk import conventions as c

DELIVERIES = "notification_recipients"
ABOUT_ONE = ("conversation_states", "feedback")
PERSONAL = (*ABOUT_ONE, "user_status", "preferences")
# The times that each action sets (True) or clears (False).
ACTIONS = {
    "read": {"read_at": True},
    "unread": {"read_at": False},
    "acknowledge": {"read_at": True, "acknowledged_at": True},
    "archive": {"archived_at": True},
    "unarchive": {"archived_at": False},
}


def setup(app: App) -> None:
    revised = (DELIVERIES, *PERSONAL)
    c.strict(app, "comments", *revised)
    c.attribution(app, "comments", *revised)
    c.revisions(app, *revised)
    c.no_deletes(app, *revised)
    c.append_only(app, "comments", "notification_events")
    for name in PERSONAL:
        c.owned(app, name)
    for name in ABOUT_ONE:
        c.immutable(app, name, "notification")
    times = ("read_at", "acknowledged_at", "archived_at")
    c.server_set(app, DELIVERIES, "notification", "recipient", "email", "sender", *times)

    @app.on.record_update_request(DELIVERIES)
    def apply_the_action(e: RecordRequestEvent) -> None:
        action = e.payload.values.get("action", "")
        known = isinstance(action, str) and action in ACTIONS
        c.require(known, "action", f"Give an action: {', '.join(ACTIONS)}")
        for name, is_set in ACTIONS[action].items():
            e.record[name] = (e.record[name] or now()) if is_set else ""
        e.next()

    @c.after_save(app, DELIVERIES)
    def keep_the_history(write: c.Write) -> None:
        if write.record["action"] and write.changed(*times):
            facts = ("notification", "action", "recipient", "sender")
            app.create("notification_events", {name: write.record[name] for name in facts})
