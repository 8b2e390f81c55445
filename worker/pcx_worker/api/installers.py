"""Every built-in feature's routes and middleware."""

from pcx_worker import pages
from pcx_worker.api import (
    auth,
    backups,
    bulk,
    collections,
    crons,
    files,
    grants,
    guards,
    health,
    history,
    maintenance,
    mcp,
    oauth,
    reads,
    realtime,
    records,
    settings,
    traces,
)
from pcx_worker.runtime import Runtime


def install_all(runtime: Runtime) -> None:
    for feature in (
        *(guards, traces, health, auth, records, files, realtime, collections, settings),
        *(backups, crons),
        *(reads, history, bulk, maintenance, mcp, grants, oauth, pages),
    ):
        feature.install(runtime)
