"""The limits on password guesses, bcrypt and mail, which hold whatever `rateLimits` rules say."""

from collections.abc import Hashable

from pcx_worker.access.windows import Windows
from pcx_worker.errors import TooManyRequestsError
from pcx_worker.log import log
from pcx_worker.records.collection import Collection
from pcx_worker.records.record import Record
from pcx_worker.routing.event import RequestEvent
from pcx_worker.settings import environment
from pcx_worker.values.networks import client_key, is_listed

WINDOW_SECONDS = 60
FAILURES_PER_IDENTITY = 10
FAILURES_PER_CLIENT = 60
PASSWORDS_PER_MINUTE = 120
MAILS_PER_HOUR = 100
_LOOPBACK = ("127.0.0.0/8", "::1")


class FailedLogins:
    """Limits failed logins per client, so that guessing at an account cannot lock its owner out.

    Unknown identities count like known ones, so the limit does not show which exist.
    """

    def __init__(self) -> None:
        self._windows = Windows()

    def check(self, event: RequestEvent, collection: Collection, identity: str = "") -> None:
        limits = _limits(event, collection, identity)
        if wait := max((self._windows.wait(key, most) for key, most in limits), default=0):
            raise _too_many("failed logins", wait)

    def count(self, event: RequestEvent, collection: Collection, identity: str = "") -> None:
        for key, most in _limits(event, collection, identity):
            was_open = not self._windows.take(key, most, WINDOW_SECONDS)
            if was_open and self._windows.wait(key, most):
                log.warning("too many failed logins", client=event.real_ip, limit=most)

    def try_password(self, event: RequestEvent, account: Record, password: str) -> bool:
        """Check a logged-in account's password under the limit, so a stolen token gives no more
        guesses.
        """
        identity = account["email"] or account.id
        self.check(event, account.collection, identity)
        is_right = account.check_password(password)
        if not is_right:
            self.count(event, account.collection, identity)
        return is_right


class Allowance:
    """Limits how often one client may ask for something that is costly even when it succeeds."""

    def __init__(self, what: str, most: int, seconds: int) -> None:
        self._what = what
        self._most = most
        self._seconds = seconds
        self._windows = Windows()

    def spend(self, event: RequestEvent) -> None:
        """Count one request. Raises TooManyRequestsError past the limit."""
        ip = event.real_ip
        # Test suites and imports, which make accounts by the hundred, run on the same machine.
        if event.has_superuser_auth or _is_exempt(event, ip) or is_listed(ip, _LOOPBACK):
            return
        if wait := self._windows.take(client_key(ip), self._most, self._seconds):
            raise _too_many(self._what, wait)


failed_logins = FailedLogins()
password_allowance = Allowance("new passwords", PASSWORDS_PER_MINUTE, 60)
mail_allowance = Allowance("requests for mail", MAILS_PER_HOUR, 3600)


def _limits(
    event: RequestEvent, collection: Collection, identity: str
) -> list[tuple[Hashable, int]]:
    ip = event.real_ip
    if _is_exempt(event, ip):
        return []
    client = client_key(ip)
    limits: list[tuple[Hashable, int]] = [(client, FAILURES_PER_CLIENT)]
    if identity:
        limits.append(((client, collection.id, hash(identity.lower())), FAILURES_PER_IDENTITY))
    return limits


def _is_exempt(event: RequestEvent, ip: str) -> bool:
    return environment.current().unthrottled or is_listed(
        ip, event.app.settings.rate_limits.excluded_ips
    )


def _too_many(what: str, wait: int) -> TooManyRequestsError:
    message = f"Too many {what}. Try again in {wait} seconds."
    return TooManyRequestsError(message, headers={"retry-after": str(wait)})
