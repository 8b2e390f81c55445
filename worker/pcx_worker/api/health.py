"""`/api/health` and `/up`."""

import apsw

from pcx_worker.routing import actions
from pcx_worker.routing.event import RequestEvent
from pcx_worker.runtime import Runtime

_PROXY_HEADERS = ("CF-Connecting-IP", "Fly-Client-IP", "X-Forwarded-For")


def install(runtime: Runtime) -> None:
    runtime.app.router.add("GET", "/api/health", _health, action=actions.HEALTH)
    runtime.app.router.add("GET", "/up", _up, action=actions.HEALTH)


def _health(event: RequestEvent) -> None:
    data = {}
    if event.has_superuser_auth:
        candidates = (*event.app.settings.trusted_proxy.headers, *_PROXY_HEADERS)
        present = (name for name in candidates if event.request.headers.get(name.lower()))
        data = {
            "canBackup": True,
            "realIP": event.real_ip,
            "possibleProxyHeader": next(present, ""),
        }
    event.json(200, {"message": "API is healthy.", "code": 200, "data": data})


def _up(event: RequestEvent) -> None:
    event.response.headers["cache-control"] = "no-store"
    try:
        with event.app.db.reading() as connection:
            connection.execute("SELECT count(*) FROM _collections").fetchall()
    except apsw.Error:
        event.text(503, "The database cannot be read")
    else:
        event.text(200, "OK")
