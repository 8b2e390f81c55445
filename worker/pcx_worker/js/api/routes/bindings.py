"""Adds a script's handlers to the route table."""

from collections.abc import Iterable
from urllib.parse import quote

from pcx_worker.events import watched
from pcx_worker.js.api.app import AppView
from pcx_worker.js.api.events import event_view
from pcx_worker.js.api.routes.middleware import Link
from pcx_worker.js.engine.vm import Function, Handler, as_handler
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.router import DEFAULT_BODY_LIMIT, Middleware, RouteHandler, custom_action

_NO_BODY_LIMIT = 2**62


class Routes:
    def __init__(self, view: AppView) -> None:
        self.view = view
        self._body_limit = DEFAULT_BODY_LIMIT

    @classmethod
    def of(cls, view: AppView) -> "Routes":
        """Returns the app's one instance, which the global functions and `e.router` share."""
        routes: Routes = vars(view.app).setdefault(__name__, cls(view))
        return routes

    def add(
        self,
        method: str,
        pattern: str,
        handler: Function | Link | str,
        middleware: Iterable[Function | Link | str],
    ) -> None:
        links = [_as_link(item) for item in middleware]
        limits = [_body_limit(link) for link in links if _body_limit(link)]
        self.view.app.router.add(
            method,
            pattern,
            self._action(f"route {method} {pattern}", _as_link(handler)),
            *map(self._middleware, links),
            body_limit=limits[-1] if limits else lambda _: self._body_limit,
            action=custom_action(method),
            custom=True,
        )
        if _ends_in_folder(pattern):
            self.view.app.router.use(_TO_FOLDER)

    def use(self, middleware: Function | Link | str) -> None:
        link = _as_link(middleware)
        self._body_limit = _body_limit(link) or self._body_limit
        self.view.app.router.use(self._middleware(link))

    def _middleware(self, link: Link) -> Middleware:
        return Middleware(self._action("middleware", link), link.priority, link.id)

    def _action(self, what: str, link: Link) -> RouteHandler:
        action, _ = link.js_parts()
        if not isinstance(action, Handler):
            return action
        name = f"{what} at {action.source}"
        view = self.view
        return watched(lambda event: view.pool.run(name, action, [event_view(event, view)]), name)


def _as_link(given: Function | Link | str) -> Link:
    return given if isinstance(given, Link) else Link(as_handler(given))


def _body_limit(link: Link) -> int:
    """The bytes that `$apis.bodyLimit` allows, and 0 for any other middleware."""
    _, limit = link.js_parts()
    return 0 if limit is None else limit if limit > 0 else _NO_BODY_LIMIT


def _ends_in_folder(pattern: str) -> bool:
    """Whether a route matches a path that ends with a slash, other than the root."""
    return pattern.count("/") > 1 and pattern.endswith(("/", "...}", "{$}"))


def _redirect(event: RequestEvent) -> None:
    """Redirects `/app` to `/app/` if only the latter has a route, as Go's router does."""
    request = event.request
    if event.exchange.pattern.endswith(("/", "...}")) and not request.path.endswith("/"):
        folder = request.path + "/"
        pattern = event.app.router.match(request.method, folder).route.pattern
        if _ends_in_folder(pattern) and pattern.count("/") == folder.count("/"):
            # A browser would read `/\host/` as another site.
            location = quote(folder, safe="/%!$&'()*+,;=:@")
            event.redirect(307, location + (request.query_string and f"?{request.query_string}"))
            return
    event.next()


_TO_FOLDER = Middleware(_redirect, priority=-(2**63), id="pcxRedirectToFolder")
