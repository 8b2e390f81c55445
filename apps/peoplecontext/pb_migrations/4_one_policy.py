"""The policy in pocketcontext.json decides who sees what, so the rules no longer repeat it."""

from importlib import import_module

from pcx_worker.sdk import App
from pcx_worker.sdk import conventions as c

first = import_module(".1_create_hr", __package__)
LINKS = ("reporting_lines", "account_links")


def up(app: App) -> None:
    hr = c.having("hr")
    c.allow(app, "employees", create=hr, update=hr)
    c.allow(app, *first.PRIVATE, *LINKS, create=hr, update=hr, delete=hr)
    c.allow(app, "user_directory")


def down(app: App) -> None:
    hr = first.HR
    c.allow(app, "employees", read=c.SIGNED_IN, create=hr, update=hr)
    c.allow(app, *first.PRIVATE, create=hr, update=hr, delete=hr)
    for name, read in zip(LINKS, (hr, f"account = @request.auth.id || {hr}"), strict=True):
        c.allow(app, name, read=read, create=hr, update=hr, delete=hr)
    c.allow(app, "user_directory", read=c.SIGNED_IN)
