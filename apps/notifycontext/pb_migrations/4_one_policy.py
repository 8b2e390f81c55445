"""The policy in pocketcontext.json decides who sees what, so the rules no longer repeat it."""

from importlib import import_module

from pcx_worker.sdk import App
from pcx_worker.sdk import conventions as c

first = import_module(".1_create_inbox", __package__)
ADDITIONS = ("notification_references", "comments")
PRIVATE = ("conversation_states", "feedback", "preferences")
MINE = "recipient = @request.auth.id"


def up(app: App) -> None:
    c.allow(app, "notifications", *ADDITIONS, create=c.BY_POLICY)
    c.allow(app, "notification_recipients", update=MINE)
    c.allow(app, "user_status", create=c.BY_POLICY, update=first.OWN)
    c.allow(app, *PRIVATE, create=c.BY_POLICY, update=c.BY_POLICY)
    c.allow(app, "notification_events", "user_directory")


def down(app: App) -> None:
    anyone, either_end = c.SIGNED_IN, f"{MINE} || sender = @request.auth.id"
    c.allow(app, "notifications", read=first.takes_part(), create=anyone)
    c.allow(app, *ADDITIONS, read=first.takes_part("notification."), create=anyone)
    c.allow(app, "notification_recipients", read=either_end, update=MINE)
    c.allow(app, "notification_events", read=either_end)
    c.allow(app, "user_status", read=anyone, create=anyone, update=first.OWN)
    c.allow(app, *PRIVATE, read=first.OWN, create=anyone, update=first.OWN)
    c.allow(app, "user_directory", read=anyone)
