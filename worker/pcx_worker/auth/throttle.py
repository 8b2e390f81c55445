"""The limit on failed logins, which holds whatever the `rateLimits` rules say."""

from collections.abc import Hashable

from pcx_worker.auth import environment
from pcx_worker.auth.windows import Windows, client_key, is_listed
from pcx_worker.errors import TooManyRequestsError
from pcx_worker.log import log
from pcx_worker.records.collection import Collection
from pcx_worker.routing.event import RequestEvent

WINDOW_SECONDS = 60
FAILURES_PER_IDENTITY = 10
FAILURES_PER_CLIENT = 60


class FailedLogins:
    """Counted per client, so that nobody can lock another person out by guessing at their account.

    Unknown identities count like known ones, so the limit does not show which exist.
    """

    def __init__(self) -> None:
        self._windows = Windows()

    def check(self, event: RequestEvent, collection: Collection, identity: str = "") -> None:
        limits = _limits(event, collection, identity)
        if wait := max((self._windows.wait(key, most) for key, most in limits), default=0):
            raise TooManyRequestsError(
                f"Too many failed logins. Try again in {wait} seconds.",
                headers={"retry-after": str(wait)},
            )

    def count(self, event: RequestEvent, collection: Collection, identity: str = "") -> None:
        for key, most in _limits(event, collection, identity):
            was_open = not self._windows.take(key, most, WINDOW_SECONDS)
            if was_open and self._windows.wait(key, most):
                log.warning("too many failed logins", client=event.real_ip, limit=most)


def _limits(
    event: RequestEvent, collection: Collection, identity: str
) -> list[tuple[Hashable, int]]:
    ip = event.real_ip
    if environment.current().rate_limits is False or is_listed(
        ip, event.app.settings.rate_limits.excluded_ips
    ):
        return []
    client = client_key(ip)
    limits: list[tuple[Hashable, int]] = [(client, FAILURES_PER_CLIENT)]
    if identity:
        limits.append(((client, collection.id, hash(identity.lower())), FAILURES_PER_IDENTITY))
    return limits
