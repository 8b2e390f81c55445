"""How a login meets the maintenance lock: it waits, or it goes on without writing."""

from pcx_worker.app import App
from pcx_worker.routing.event import RequestEvent


def claim_writing(event: RequestEvent) -> None:
    """Check the maintenance lock now, before using up a code or a try.

    A request that the lock stops is run again from its start once the lock has lifted.
    """
    with event.app.db.gate.passing():
        return


def is_under_lock(app: App) -> bool:
    """Whether only the operator's lock stops writes. An upgrade's hold is short, and waited out."""
    return app.is_locked and not app.db.gate.held


def has_write_hooks(app: App, table: str) -> bool:
    """Whether a hook would miss a row of the table, or its chance to refuse one."""
    on, tags = app.on, (table, app.find_collection(table).id)
    is_hooked = any(on.of_record(action).has_handlers(tags) for action in ("create", "delete"))
    return is_hooked or bool(on.record_validate.handlers(tags))


def runs_again(event: RequestEvent) -> bool:
    """Whether the request met the lock, and its answer will come from another run."""
    return event.app.db.gate.turned_away and not event.response.delivered
