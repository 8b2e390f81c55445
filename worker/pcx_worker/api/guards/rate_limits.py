"""The `rateLimits` rules of the settings."""

from collections.abc import Sequence
from urllib.parse import unquote
from weakref import WeakKeyDictionary

from pcx_worker.auth.windows import Windows, client_key, is_listed
from pcx_worker.errors import TooManyRequestsError
from pcx_worker.records.collection import Collection
from pcx_worker.routing.event import RequestEvent
from pcx_worker.settings.model import RateLimitRule

_COLLECTION = "/api/collections/{}/"
# What a label such as `posts:create` or `*:auth` can name, by method and route.
_ACTIONS = {
    ("GET", "/api/files/{}/{}/{}"): ("file",),
    **{
        (method, _COLLECTION + route): tuple(actions)
        for method, route, *actions in (
            ("GET", "records", "list"),
            ("GET", "records/{}", "view"),
            ("POST", "records", "create"),
            ("PATCH", "records/{}", "update"),
            ("DELETE", "records/{}", "delete"),
            ("GET", "auth-methods", "listAuthMethods"),
            ("POST", "auth-refresh", "authRefresh"),
            ("POST", "auth-with-password", "authWithPassword", "auth"),
            ("POST", "auth-with-oauth2", "authWithOAuth2", "auth"),
            ("POST", "auth-with-otp", "authWithOTP", "auth"),
            ("POST", "request-otp", "requestOTP"),
            ("POST", "request-password-reset", "requestPasswordReset"),
            ("POST", "confirm-password-reset", "confirmPasswordReset"),
            ("POST", "request-verification", "requestVerification"),
            ("POST", "confirm-verification", "confirmVerification"),
            ("POST", "request-email-change", "requestEmailChange"),
            ("POST", "confirm-email-change", "confirmEmailChange"),
        )
    },
}
_counts: WeakKeyDictionary[object, Windows] = WeakKeyDictionary()
"""By app."""


def limit_rate(event: RequestEvent) -> None:
    if event.app.settings.rate_limits.enabled:
        _count(event, *_collection_action(event))
    event.next()


def count_write(event: RequestEvent, action: str) -> None:
    """For a request inside a batch, which passes no middleware. Raises TooManyRequestsError."""
    if event.app.settings.rate_limits.enabled:
        _count(event, event.app.collections.get(event.request.params["collection"]), (action,))


def _count(event: RequestEvent, collection: Collection | None, actions: tuple[str, ...]) -> None:
    limits, ip = event.app.settings.rate_limits, event.real_ip
    if event.has_superuser_auth or is_listed(ip, limits.excluded_ips):
        return
    owners = (collection.name, "*") if collection else ()
    labels = [f"{owner}:{action}" for owner in owners for action in actions]
    audience = "@auth" if event.auth else "@guest"
    rules = [rule for rule in limits.rules if rule.audience in ("", audience)]
    rule = _find_rule(rules, labels, event.request.method, unquote(event.request.path))
    if rule is None:
        return
    # Each action of each collection has a count of its own, whichever rule sets its limit.
    scope = (collection.id, actions) if collection else None
    key = scope, rule.label, rule.audience, rule.max_requests, rule.duration, client_key(ip)
    windows = _counts.get(event.app) or _counts.setdefault(event.app, Windows())
    if wait := windows.take(key, rule.max_requests, max(rule.duration, 1)):
        raise TooManyRequestsError(headers={"retry-after": str(wait)})


def _find_rule(
    rules: Sequence[RateLimitRule], labels: Sequence[str], method: str, path: str
) -> RateLimitRule | None:
    """An action's label wins over a path, and a path with a method over one without."""
    by_label = {rule.label: rule for rule in reversed(rules)}
    for label in (*labels, f"{method} {path}", path):
        if label in by_label:
            return by_label[label]
        for rule in rules:
            if rule.label.endswith("/") and f"{label}/".startswith(rule.label):
                return rule
    return None


def _collection_action(event: RequestEvent) -> tuple[Collection | None, tuple[str, ...]]:
    segments = event.exchange.pattern.split("/")
    route = "/".join("{}" if segment.startswith("{") else segment for segment in segments)
    method = "GET" if event.request.method == "HEAD" else event.request.method
    if actions := _ACTIONS.get((method, route)):
        return event.app.collections.get(next(iter(event.request.params.values()))), actions
    return None, ()
