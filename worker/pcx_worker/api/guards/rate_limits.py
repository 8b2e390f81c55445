"""The `rateLimits` rules of the settings."""

from collections.abc import Sequence
from urllib.parse import unquote
from weakref import WeakKeyDictionary

from pcx_worker.access.windows import Windows
from pcx_worker.errors import TooManyRequestsError
from pcx_worker.records.collection import Collection
from pcx_worker.routing.event import RequestEvent
from pcx_worker.settings.model import RateLimitRule
from pcx_worker.values.networks import client_key, is_listed

_counts: WeakKeyDictionary[object, Windows] = WeakKeyDictionary()
"""By app."""


def limit_rate(event: RequestEvent) -> None:
    if event.app.settings.rate_limits.enabled:
        labels, params = event.exchange.action.labels, event.request.params
        # The first wildcard of a labelled route is its collection, whatever an app calls it.
        collection = event.app.collections.get(next(iter(params.values()))) if labels else None
        _count(event, collection, labels)
    event.next()


def count_write(event: RequestEvent, action: str, collection: Collection | None) -> None:
    """Count one write of a batch or bulk call, as its own request. Raises TooManyRequestsError."""
    if event.app.settings.rate_limits.enabled:
        _count(event, collection, (action,))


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
    """The rule that applies to a request.

    An action's label wins over a path, and a path with a method over one without.
    """
    by_label = {rule.label: rule for rule in reversed(rules)}
    for label in (*labels, f"{method} {path}", path):
        if label in by_label:
            return by_label[label]
        for rule in rules:
            if rule.label.endswith("/") and f"{label}/".startswith(rule.label):
                return rule
    return None
