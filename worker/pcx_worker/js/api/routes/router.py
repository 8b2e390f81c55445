"""`e.router` of `$app.onServe()`: routes and groups, which take middleware after they are made."""

from collections.abc import Callable
from typing import Any

from pcx_worker.events import Event, watched
from pcx_worker.js.api.events import EventView, event_view
from pcx_worker.js.api.hooks import closure_runner
from pcx_worker.js.api.routes.bindings import Routes
from pcx_worker.js.api.routes.middleware import Link
from pcx_worker.js.engine.coercion import converter, to_integer, to_text
from pcx_worker.js.engine.errors import UnsupportedError
from pcx_worker.js.engine.host import Host, names
from pcx_worker.js.engine.vm import Function, as_handler


class _Node(Host):
    """A route or a group, with the middleware that it has so far."""

    js_label = "router"
    js_missing = names("buildMux hasRoute middlewares prefix unbind")

    def __init__(self, routes: Routes, parent: "_Group | None", path: str) -> None:
        self._routes = routes
        self._line: list[_Node] = [*parent._line, self] if parent else [self]
        self._path: str = parent._path + path if parent else path
        self._links: list[Link] = []

    def bind(self, *middleware: Any) -> Host:
        self.js_use([self._as_link(each) for each in middleware])
        return self

    bind_func = bind

    def js_use(self, links: list[Link]) -> None:
        self._links += links
        self.js_update()

    def js_update(self) -> None:
        """Brings the app's route table up to date with the middleware."""
        raise NotImplementedError

    def _as_link(self, given: Any) -> Link:
        if isinstance(given, Link):
            return given
        options = given if isinstance(given, dict) else {"func": given}
        function: Function = converter(Function)(options.get("func"))
        place = to_integer(options.get("priority")), to_text(options.get("id"))
        if function.stands_alone():
            return Link(as_handler(function), *place)
        return Link(self.js_closure(function), *place)

    def js_closure(self, function: Function) -> Callable[[Event], object]:
        view, label = self._routes.view, f"route at {function.source}"
        run = closure_runner(view.app, label, function, lambda event: event_view(event, view))
        return watched(run, label)


class _Route(_Node):
    def __init__(self, group: "_Group", method: str, path: str, handler: Function | Link) -> None:
        super().__init__(group._routes, group, path)
        self._method = method
        self._handler = self._as_link(handler)
        self._add()

    def js_update(self) -> None:
        self._routes.view.app.router.remove(self._method, self._path)
        self._add()

    def _add(self) -> None:
        links = [link for node in self._line for link in node._links]
        self._routes.add(self._method, self._path, self._handler, links)


def _adder(method: str) -> Any:
    def add(self: "_Group", path: str, handler: Function | Link) -> Host:
        return self.route(method, path, handler)

    return add


class _Group(_Node):
    def __init__(self, routes: Routes, parent: "_Group | None", path: str) -> None:
        super().__init__(routes, parent, path)
        self._children: list[_Node] = []

    def group(self, prefix: str) -> Host:
        self._children.append(_Group(self._routes, self, prefix))
        return self._children[-1]

    def route(self, method: str, path: str, handler: Function | Link) -> Host:
        self._children.append(_Route(self, method, path, handler))
        return self._children[-1]

    get, head, options, search = map(_adder, ("GET", "HEAD", "OPTIONS", "SEARCH"))
    post, put, patch, delete = map(_adder, ("POST", "PUT", "PATCH", "DELETE"))
    any = _adder("")

    def js_update(self) -> None:
        for child in self._children:
            child.js_update()


class _Root(_Group):
    """The router itself, whose middleware also wraps the built-in routes."""

    def js_use(self, links: list[Link]) -> None:
        for link in links:
            self._routes.use(link)

    def js_closure(self, function: Function) -> Callable[[Event], object]:
        # The whole server would answer one request at a time.
        raise UnsupportedError("a closure as middleware of every route")


class ServeEventView(EventView):
    @property
    def router(self) -> Host:
        return _Root(Routes.of(self.view), None, "")
