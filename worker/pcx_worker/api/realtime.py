"""`/api/realtime`: the event stream, and setting what it carries."""

from functools import partial

from pcx_worker.api.streams import Streams
from pcx_worker.errors import ApiError, BadRequestError, ForbiddenError, NotFoundError
from pcx_worker.realtime.client import Client
from pcx_worker.records.schema import limits
from pcx_worker.routing import actions
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.hooks import (
    RealtimeConnectRequestEvent,
    RealtimeSubscribeRequestEvent,
)
from pcx_worker.routing.messages import StreamBody
from pcx_worker.runtime import Runtime
from pcx_worker.values.networks import client_key

MAX_SUBSCRIPTIONS = 1000
MAX_SUBSCRIPTION_LENGTH = 2500


def install(runtime: Runtime) -> None:
    runtime.app.router.add(
        "GET", "/api/realtime", partial(_connect, Streams()), action=actions.READ
    )
    runtime.app.router.add("POST", "/api/realtime", _subscribe, action=actions.READ)


def _connect(streams: Streams, request: RequestEvent) -> None:
    ip = request.real_ip
    client = Client(ip, client_key(ip))
    if not request.app.realtime.make_room(request.auth.id if request.auth else client.network):
        raise ApiError(503, "Too many realtime connections", headers={"retry-after": "5"})

    def accept(event: RealtimeConnectRequestEvent) -> None:
        event.response.headers.update({"cache-control": "no-store", "x-accel-buffering": "no"})
        event.blob(200, "text/event-stream", StreamBody(partial(streams.serve, event)))

    event = RealtimeConnectRequestEvent(request, client)
    request.app.on.realtime_connect_request.trigger(event, accept)


def _subscribe(request: RequestEvent) -> None:
    app, values = request.app, request.payload.values
    client_id, wanted = values.get("clientId") or "", values.get("subscriptions") or []
    wanted = [wanted] if isinstance(wanted, str) else wanted
    if not isinstance(wanted, list) or not all(
        isinstance(text, str) for text in (client_id, *wanted)
    ):
        raise BadRequestError
    if problems := limits.found(
        clientId=limits.required(client_id) or limits.length(client_id, 1, 255),
        subscriptions=limits.length(wanted, 0, MAX_SUBSCRIPTIONS)
        or limits.each(wanted, lambda text: limits.length(text, 0, MAX_SUBSCRIPTION_LENGTH)),
    ):
        raise BadRequestError(data=problems)
    client = app.realtime.clients.get(client_id)
    if client is None:
        raise NotFoundError("Missing or invalid client id.")
    if client.ip != request.real_ip:
        raise BadRequestError("Invalid realtime client.")
    before, now = app.realtime.current_auth(client), request.auth
    if before and not (now and (now.collection.id, now.id) == (before.collection.id, before.id)):
        raise ForbiddenError("The current and the previous request authorization don't match.")

    def apply(event: RealtimeSubscribeRequestEvent) -> None:
        app.realtime.subscribe(client, event.subscriptions)
        client.caller = event.exchange.caller
        event.no_content()

    event = RealtimeSubscribeRequestEvent(request, client, wanted)
    app.on.realtime_subscribe_request.trigger(event, apply)
