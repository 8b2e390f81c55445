"""The policy in pocketcontext.json decides who sees what, so the rules no longer repeat it."""

from importlib import import_module

from pcx_worker.sdk import App
from pcx_worker.sdk import conventions as c

first = import_module(".1_create_trace_store", __package__)
OWN_OPERATION = "operation.owner = @request.auth.id"


def up(app: App) -> None:
    c.allow(app, "operations", create=c.BY_POLICY)
    c.allow(app, "traces", create=OWN_OPERATION)
    c.allow(app, "spans", "user_directory")


def down(app: App) -> None:
    for name, owner, create in (
        ("operations", "owner", c.SIGNED_IN),
        ("traces", "created_by", OWN_OPERATION),
        ("spans", "owner", None),
        ("user_directory", "id", None),
    ):
        c.allow(app, name, read=f"{owner} = @request.auth.id || ({first.SEES_ALL})", create=create)
