"""Middleware around every request: CORS, security headers, rate limits and early checks."""

from pcx_worker.api.guards.cors import CorsPolicy
from pcx_worker.api.guards.rate_limits import limit_rate
from pcx_worker.records.query.picking import pick_fields
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.router import SAFE_METHODS, Middleware
from pcx_worker.runtime import Runtime

SECURITY_HEADERS = {
    "cross-origin-opener-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "x-frame-options": "SAMEORIGIN",
    "x-xss-protection": "1; mode=block",
}


def install(runtime: Runtime) -> None:
    """Add the middleware.

    The ids are PocketBase's, and apps place their own middleware by these priorities.
    """
    router = runtime.app.router
    router.use(Middleware(CorsPolicy(runtime.options.origins), -1041, "pbCors"))
    router.use(Middleware(_add_security_headers, -1030, "pbSecurityHeaders"))
    router.use(Middleware(limit_rate, -1000, "pbRateLimit"))
    router.use(Middleware(_check_fields, -990))


def _add_security_headers(event: RequestEvent) -> None:
    event.response.headers.update(SECURITY_HEADERS)
    event.next()


def _check_fields(event: RequestEvent) -> None:
    """Check `fields` early, so that an error in it does not surface only after the write."""
    if event.request.method not in SAFE_METHODS and (fields := event.request.query.get("fields")):
        pick_fields({}, fields)
    event.next()
