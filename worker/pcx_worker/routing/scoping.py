"""Which routes a grant may use, by their action."""

from pcx_worker.access.caller import WRITE, Caller
from pcx_worker.access.scopes import ScopeError, confined
from pcx_worker.routing.actions import READ, Action
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.router import SAFE_METHODS


def permits(caller: Caller | None, action: Action) -> bool:
    """Whether the caller's scopes allow the action. An account's own login lacks none."""
    if caller is None or not caller.grant:
        return True
    match action.kind:
        case "open" | "read":
            return True
        case "write_records":
            return caller.may_write_something
        case "write":
            return WRITE in caller.scopes
        case _:
            return False


def require_scope(caller: Caller | None, action: Action) -> None:
    """Raise ScopeError unless the caller's scopes allow the action."""
    if permits(caller, action):
        return
    if action.kind in ("write", "write_records"):
        raise ScopeError(f"This grant cannot make this write: it lacks the scope {WRITE}", WRITE)
    raise ScopeError("No grant can use this route. Use the account's own login")


def continue_in_scope(event: RequestEvent) -> None:
    """Run the rest of the request, within the scopes of the caller's grant if it has one."""
    caller, action = event.exchange.caller, event.exchange.action
    if caller is None or not caller.grant:
        event.next()
        return
    if action.kind == "write" and event.request.method in SAFE_METHODS:
        action = READ  # An app's route for any method.
    require_scope(caller, action)
    with confined(caller, may_write=WRITE in caller.scopes or action.kind == "write_records"):
        event.next()
