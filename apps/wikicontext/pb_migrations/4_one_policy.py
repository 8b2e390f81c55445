"""The policy in pocketcontext.json decides who sees what, so the rules no longer repeat it."""

from importlib import import_module

from pcx_worker.sdk import App
from pcx_worker.sdk import conventions as c

first = import_module(".1_create_wiki", __package__)
REVISED = ("space_members", "ingestion_runs")


def up(app: App) -> None:
    c.allow(app, "spaces", *REVISED, create=c.BY_POLICY, update=c.BY_POLICY)
    c.allow(app, *first.CONTENT, create=c.BY_POLICY)
    c.allow(app, *first.DERIVED, "audit_log", "user_directory")


def down(app: App) -> None:
    member, of_this = first.member_of("space"), first.member_of("id")
    c.allow(app, "spaces", read=of_this, create=c.SIGNED_IN, update=of_this)
    c.allow(app, *REVISED, read=member, create=c.SIGNED_IN, update=member)
    c.allow(app, *first.CONTENT, read=member, create=c.SIGNED_IN)
    c.allow(app, *first.DERIVED, read=member)
    c.allow(app, "audit_log", read=first.member_of("scope"))
    c.allow(app, "user_directory", read=c.SIGNED_IN)
