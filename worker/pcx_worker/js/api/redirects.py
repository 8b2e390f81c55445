"""As Go's router does, sends `/app` on to `/app/` where only the latter has a route of its own."""

from urllib.parse import quote

from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.router import Middleware


def ends_in_folder(pattern: str) -> bool:
    """Whether a route matches a path that ends with a slash, other than the root."""
    return pattern.count("/") > 1 and pattern.endswith(("/", "...}", "{$}"))


def _redirect(event: RequestEvent) -> None:
    request = event.request
    if event.exchange.pattern.endswith(("/", "...}")) and not request.path.endswith("/"):
        folder = request.path + "/"
        pattern = event.app.router.match(request.method, folder).route.pattern
        if ends_in_folder(pattern) and pattern.count("/") == folder.count("/"):
            # A browser would read `/\host/` as another site.
            location = quote(folder, safe="/%!$&'()*+,;=:@")
            event.redirect(307, location + (request.query_string and f"?{request.query_string}"))
            return
    event.next()


TO_FOLDER = Middleware(_redirect, priority=-(2**63), id="pcxRedirectToFolder")
