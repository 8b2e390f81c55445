"""`/api/context/maintenance`: the operator's lock, for superusers."""

import msgspec

from pcx_worker.errors import BadRequestError, ShapedError
from pcx_worker.log import log
from pcx_worker.routing import actions
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.guards import require_superuser
from pcx_worker.runtime import Runtime
from pcx_worker.store.errors import DrainTimeoutError
from pcx_worker.store.gate import WriteGate

PATH = "/api/context/maintenance"
MAX_BODY_BYTES = 1024
# Larger than the route's own limit, whose excess is a 400 and not the server's 413.
READ_LIMIT = 64 * 1024


class _Change(msgspec.Struct, forbid_unknown_fields=True):
    readonly: bool
    expectedgeneration: int


def install(runtime: Runtime) -> None:
    router = runtime.app.router
    router.add("GET", PATH, _show, require_superuser(), action=actions.ADMIN_READ)
    # It does not wait for the lock, or nobody could ever unlock.
    router.add(
        "PUT", PATH, _change, require_superuser(), action=actions.ADMIN_READ, body_limit=READ_LIMIT
    )


def _show(event: RequestEvent) -> None:
    event.json(200, event.app.db.gate.status())


def _change(event: RequestEvent) -> None:
    change, gate = _read_change(event), event.app.db.gate
    if not gate.changing.acquire(blocking=False):
        raise ShapedError(409, {"message": "A maintenance change is already in progress."})
    try:
        if gate.held:
            raise ShapedError(409, {"message": "An upgrade or restart is in progress; try again."})
        _apply(change, gate)
    finally:
        gate.changing.release()
    account = event.auth.id if event.auth else None
    log.info("locked" if change.readonly else "unlocked", superuser=account)
    _show(event)


def _apply(change: _Change, gate: WriteGate) -> None:
    def refusal(status: int, message: str) -> ShapedError:
        return ShapedError(status, {"message": message, "maintenance": gate.status()})

    if change.expectedgeneration != gate.generation:
        raise refusal(409, "The maintenance generation has changed; read it and try again.")
    if not change.readonly and not gate.locked:
        raise refusal(409, "The application is not locked.")
    try:
        if change.readonly:
            gate.lock()
        else:
            gate.unlock()
    except DrainTimeoutError as error:
        raise refusal(503, f"Writes stay closed, but some are {error}.") from error
    except OSError as error:
        message = f"Writes stay closed: the lock's state cannot be saved ({error.strerror})."
        raise refusal(503, message) from error


def _read_change(event: RequestEvent) -> _Change:
    try:
        if event.request.body.size > MAX_BODY_BYTES:
            raise ValueError("too large")
        given = msgspec.json.decode(event.request.body.read(), type=dict[str, object])
        return msgspec.convert({key.lower(): value for key, value in given.items()}, _Change)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise BadRequestError(
            'Send {"readOnly": true or false, "expectedGeneration": the current generation}'
            f" and nothing else, in at most {MAX_BODY_BYTES} bytes"
        ) from error
