"""Redeems a provider's code, which works once, for a login that may meet the maintenance lock."""

import threading
import time

from pcx_worker.access.oauth2.identity import OAuth2User, identify
from pcx_worker.access.oauth2.providers import Provider
from pcx_worker.api.auth.locking import claim_writing, runs_again
from pcx_worker.routing.event import RequestEvent

SPARE_SECONDS = 10

_waiting: dict[tuple[str, ...], tuple[float, OAuth2User]] = {}
_lock = threading.Lock()


def redeem(
    event: RequestEvent, provider: Provider, code: str, verifier: str, redirect_url: str
) -> OAuth2User:
    """The person whom the code stands for. Raises BadRequestError.

    Most logins write nothing, and so go on under the lock. One that has to write is run again when
    the lock lifts, and the provider's answer is kept for that one run.
    """
    gate = event.app.db.gate
    key = event.request.params["collection"], provider.name, code, verifier, redirect_url
    # After an upgrade's hold another worker runs the request, and needs the code unused.
    if gate.held or not gate.locked:
        claim_writing(event)
    with _lock:
        for expired in [each for each, (until, _) in _waiting.items() if until < time.monotonic()]:
            del _waiting[expired]
        kept = _waiting.pop(key, None)
    until, user = kept or (0.0, identify(provider, code, verifier, redirect_url))
    until = until or time.monotonic() + gate.wait_seconds + SPARE_SECONDS

    def keep() -> None:
        if runs_again(event):
            with _lock:
                _waiting[key] = until, user

    event.exchange.on_complete.append(keep)
    return user
