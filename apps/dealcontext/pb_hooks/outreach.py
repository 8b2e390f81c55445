"""An outreach link carries a random token, which only the CRM can trace to a person."""

import secrets
from urllib.parse import urlsplit

from pcx_worker.sdk import App
from pcx_worker.sdk import conventions as c

LINKS = "outreach_links"
PARAMETER = "ref"


def setup(app: App) -> None:
    c.server_set(app, LINKS, "token", "share_url")
    reason = "as the link may have been sent; make a new one"
    c.immutable(app, LINKS, "person", "destination", "token", "share_url", reason=reason)

    @c.invariant(app, LINKS)
    def issue_the_token(write: c.Write) -> None:
        if write.before:
            return
        link, token = write.record, secrets.token_hex(16)
        is_web_page = link["destination"].startswith(("https://", "http://"))
        c.require(is_web_page, "destination", "Give an address that starts with https://")
        page = urlsplit(link["destination"])
        # A link copied from another person's would otherwise count for them too.
        kept = [pair for pair in page.query.split("&") if pair.partition("=")[0] != PARAMETER]
        query = "&".join(filter(None, [*kept, f"{PARAMETER}={token}"]))
        link.update({"token": token, "share_url": page._replace(query=query).geturl()})
