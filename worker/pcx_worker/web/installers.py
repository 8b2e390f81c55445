"""Every built-in feature's routes and middleware."""

from pcx_worker.runtime import Runtime
from pcx_worker.web import (
    auth,
    collections,
    context,
    files,
    guards,
    health,
    maintenance,
    mcp,
    pages,
    realtime,
    records,
    settings,
    traces,
)


def install_all(runtime: Runtime) -> None:
    for feature in (
        *(guards, traces, health, auth, records, files, realtime, collections, settings),
        *(context, maintenance, mcp, pages),
    ):
        feature.install(runtime)
