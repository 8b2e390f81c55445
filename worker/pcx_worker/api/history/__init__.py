"""`/api/context/changes` and `/api/context/undo`."""

from functools import partial

from pcx_worker.access.caller import Caller
from pcx_worker.api.history.feed import list_changes
from pcx_worker.api.history.undo import undo_route
from pcx_worker.api.history.visibility import Visibility
from pcx_worker.config.model import HistoryConfig
from pcx_worker.errors import StartupError
from pcx_worker.records.record import Record
from pcx_worker.routing import actions
from pcx_worker.routing.guards import require_auth
from pcx_worker.runtime import Runtime

UNDO_BODY_LIMIT = 64 * 1024


def install(runtime: Runtime) -> None:
    app, config = runtime.app, runtime.config
    settings = config.history if config else HistoryConfig()
    if config and config.snapshot and settings.share_values:
        raise StartupError(
            f"{config.source}: history.shareValues is only for an app without snapshot filters, "
            "since an old value may have been private. Remove it."
        )
    for name in settings.undo_creates if config else ():
        if config and not app.collections.get(name):
            raise StartupError(f"{config.source}: history.undoCreates: there is no table {name}")

    def is_hidden(caller: Caller, record: Record) -> bool:
        return not Visibility(runtime, caller.account).rows(record.collection, [record.id])

    app.history.keep_days = settings.keep_days
    app.history.is_hidden = is_hidden
    feed, undo = partial(list_changes, runtime), partial(undo_route, runtime)
    app.router.add("GET", "/api/context/changes", feed, require_auth(), action=actions.READ)
    app.router.add(
        "POST",
        "/api/context/undo",
        undo,
        require_auth(),
        action=actions.RECORD_WRITES,
        body_limit=UNDO_BODY_LIMIT,
    )
