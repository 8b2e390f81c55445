"""The policy in pocketcontext.json decides who sees what, so the rules no longer repeat it."""

from importlib import import_module

from pcx_worker.sdk import App
from pcx_worker.sdk import conventions as c

first = import_module(".1_create_books", __package__)


def up(app: App) -> None:
    finance = c.having("finance")
    c.allow(app, *first.BOOKS, "claim_reimbursements", create=finance, update=finance)
    c.allow(app, "documents", "claims", create=c.BY_POLICY, update=c.BY_POLICY)
    c.allow(app, "audit_log", "user_directory")


def down(app: App) -> None:
    finance, own = first.FINANCE, f"owner = @request.auth.id || {first.FINANCE}"
    c.allow(app, *first.BOOKS, read=finance, create=finance, update=finance)
    c.allow(app, "documents", "claims", read=own, create=c.SIGNED_IN, update=own)
    c.allow(app, "claim_reimbursements", read=own, create=finance, update=finance)
    c.allow(app, "audit_log", read=f"scope = @request.auth.id || {finance}")
    c.allow(app, "user_directory", read=f"id = @request.auth.id || {finance}")
