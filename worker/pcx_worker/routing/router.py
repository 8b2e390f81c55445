"""The route table, with PocketBase's patterns: `{name}`, `{rest...}`, `{$}` and `/prefix/`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple
from urllib.parse import unquote

from msgspec import structs

from pcx_worker.errors import NotFoundError, StartupError
from pcx_worker.routing.actions import OPEN, READ, UNDECLARED, WRITE, Action
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.messages import Request

DEFAULT_BODY_LIMIT = 32 * 1024 * 1024
ANY_METHOD = ""
SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})

RouteHandler = Callable[[RequestEvent], object]
ActionOf = Action | Callable[[Request], Action]
"""An action, or a quick function of the whole request. It is called on the event loop."""
BodyLimit = int | Callable[[Mapping[str, str]], int]
"""Bytes, or a quick function of the path's parameters. It is called on the event loop."""


@dataclass(frozen=True, slots=True)
class Middleware:
    """A handler around a route. A lower priority runs first. It replaces another of the same id."""

    handler: RouteHandler
    priority: int = 0
    id: str = ""


@dataclass(frozen=True, eq=False, slots=True)
class Route:
    """A method and a path pattern, with their handler."""

    method: str
    pattern: str
    handler: RouteHandler
    middleware: Sequence[Middleware] = ()
    action: ActionOf = UNDECLARED
    body_limit: BodyLimit = DEFAULT_BODY_LIMIT
    custom: bool = False
    """Added by the app. It takes the place of a built-in route with the same pattern."""


class Match(NamedTuple):
    """The route that a request matched, with the values of its wildcards."""

    route: Route
    params: dict[str, str]

    @property
    def body_limit(self) -> int:
        limit = self.route.body_limit
        return limit if isinstance(limit, int) else limit(self.params)

    def action(self, request: Request) -> Action:
        action = self.route.action
        return action if isinstance(action, Action) else action(request)


_Ends = dict[str, tuple[Route, list[str]]]


@dataclass(slots=True)
class _Node:
    literals: dict[str, "_Node"] = field(default_factory=dict)
    wildcard: "_Node | None" = None
    exact: _Ends = field(default_factory=dict)
    rest: _Ends = field(default_factory=dict)


def _not_found(event: RequestEvent) -> None:
    raise NotFoundError


_NO_ROUTE = Route(ANY_METHOD, "/", _not_found, action=OPEN)


class Router:
    """Holds the routes and middleware, and finds the route for a request."""

    def __init__(self) -> None:
        self.routes: list[Route] = []
        self._root = _Node()
        self._middleware: list[Middleware] = []
        self._chains: dict[Route, tuple[RouteHandler, ...]] = {}

    def add(
        self,
        method: str,
        pattern: str,
        handler: RouteHandler,
        *middleware: Middleware,
        action: ActionOf = UNDECLARED,
        body_limit: BodyLimit = DEFAULT_BODY_LIMIT,
        custom: bool = False,
    ) -> None:
        method = method.upper()
        route = Route(method, pattern, handler, middleware, action, body_limit, custom)
        ends, names = self._place(pattern)
        if method in ends:
            present = ends[method][0]
            if present.custom == custom:
                raise StartupError(f"the route {method} {pattern} is defined twice")
            self.routes.remove(present)
            if present.custom:
                present, route, names = route, present, ends[method][1]
            route = _replacing(route, present)
        ends[method] = route, names
        self.routes.append(route)

    def remove(self, method: str, pattern: str) -> None:
        """Internal. Remove a route that was added, before any request is served."""
        self.routes.remove(self._place(pattern)[0].pop(method.upper())[0])

    def use(self, middleware: Middleware) -> None:
        """Run `middleware` around every route, and around requests that match none."""
        self._middleware.append(middleware)
        self._chains = {}

    def match(self, method: str, path: str) -> Match:
        """The most specific route, or one that answers 404."""
        segments = path.split("/")[1:]
        if "%" in path:
            segments = [unquote(segment) for segment in segments]
        return _search(self._root, method, segments, 0, []) or Match(_NO_ROUTE, {})

    def chain(self, route: Route) -> tuple[RouteHandler, ...]:
        if route not in self._chains:
            by_id = {item.id or id(item): item for item in (*self._middleware, *route.middleware)}
            ordered = sorted(by_id.values(), key=lambda item: item.priority)
            self._chains[route] = (*(item.handler for item in ordered), route.handler)
        return self._chains[route]

    def _place(self, pattern: str) -> tuple[_Ends, list[str]]:
        if not pattern.startswith("/"):
            raise StartupError(f"the route pattern {pattern!r} must start with a slash")
        node = self._root
        names: list[str] = []
        segments = pattern.split("/")[1:]
        for position, segment in enumerate(segments, 1):
            last = position == len(segments)
            if last and (not segment or segment.endswith("...}")):
                return node.rest, [*names, segment[1:-4]]
            if last and segment == "{$}":
                segment = ""
            if segment.startswith("{") and segment.endswith("}") and segment[1:-1].isidentifier():
                names.append(segment[1:-1])
                node.wildcard = node.wildcard or _Node()
                node = node.wildcard
            elif "{" in segment:
                raise StartupError(f"the route pattern {pattern!r} has a bad wildcard: {segment}")
            else:
                node = node.literals.setdefault(segment, _Node())
        return node.exact, names


def custom_action(method: str, *, read_only: bool = False) -> Action:
    """The action of an app's own route, inferred from its method."""
    if method.upper() in SAFE_METHODS or read_only:
        return READ
    # A route for any method is served under the lock until it writes.
    return Action("write") if method == ANY_METHOD else WRITE


def _replacing(custom: Route, built_in: Route) -> Route:
    """An app's route keeps the rate limits of the built-in one whose place it takes."""
    if isinstance(custom.action, Action) and isinstance(built_in.action, Action):
        return replace(custom, action=structs.replace(custom.action, labels=built_in.action.labels))
    return custom


def _search(
    node: _Node, method: str, segments: list[str], depth: int, values: list[str]
) -> Match | None:
    if depth == len(segments):
        return _pick(node.exact, method, values)
    segment = segments[depth]
    literal = node.literals.get(segment)
    if literal and (found := _search(literal, method, segments, depth + 1, values)):
        return found
    wildcard = node.wildcard if segment else None
    if wildcard and (found := _search(wildcard, method, segments, depth + 1, [*values, segment])):
        return found
    return _pick(node.rest, method, [*values, "/".join(segments[depth:])]) if node.rest else None


def _pick(ends: _Ends, method: str, values: list[str]) -> Match | None:
    end = ends.get(method) or (method == "HEAD" and ends.get("GET")) or ends.get(ANY_METHOD)
    return Match(end[0], dict(zip(end[1], values, strict=True))) if end else None
