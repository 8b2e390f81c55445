"""`/api/realtime`: the event stream, and setting what it carries."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, suppress

import trio

from pcx_worker.errors import ApiError, BadRequestError, ForbiddenError, NotFoundError
from pcx_worker.log import log
from pcx_worker.realtime.client import Client, Message, wake
from pcx_worker.records.schema import limits
from pcx_worker.routing import actions
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.hooks import (
    RealtimeConnectRequestEvent,
    RealtimeMessageEvent,
    RealtimeSubscribeRequestEvent,
)
from pcx_worker.routing.messages import StreamBody
from pcx_worker.runtime import Runtime
from pcx_worker.values.networks import client_key
from pcx_worker.values.wire import encode_json

MAX_CLIENTS = 2000
MAX_SUBSCRIPTIONS = 1000
MAX_SUBSCRIPTION_LENGTH = 2500
# The client then reconnects, and the hooks that guard its topics run again.
STREAM_SECONDS = 30 * 60
KEEP_ALIVE_SECONDS = 25
# Another process may revoke a grant, so an idle stream has to ask. Each event asks too.
GRANT_CHECK_SECONDS = 1


def install(runtime: Runtime) -> None:
    runtime.app.router.add("GET", "/api/realtime", _connect, action=actions.READ)
    runtime.app.router.add("POST", "/api/realtime", _subscribe, action=actions.READ)


def _connect(request: RequestEvent) -> None:
    if len(request.app.realtime.clients) >= MAX_CLIENTS:
        raise ApiError(503, "Too many realtime connections", headers={"retry-after": "5"})

    def accept(event: RealtimeConnectRequestEvent) -> None:
        event.response.headers.update({"cache-control": "no-store", "x-accel-buffering": "no"})
        event.blob(200, "text/event-stream", StreamBody(lambda: _stream(event)))

    ip = request.real_ip
    event = RealtimeConnectRequestEvent(request, Client(ip, client_key(ip)))
    request.app.on.realtime_connect_request.trigger(event, accept)


@asynccontextmanager
async def _stream(event: RealtimeConnectRequestEvent) -> AsyncIterator[AsyncIterator[bytes]]:
    client, broker = event.client, event.app.realtime
    client.send("PB_CONNECT", encode_json({"clientId": client.id}))
    broker.add(client)
    try:
        with trio.CancelScope() as sending:
            async with aclosing(_chunks(event, sending)) as chunks:
                yield chunks
    finally:
        broker.remove(client)


async def _chunks(
    event: RealtimeConnectRequestEvent, sending: trio.CancelScope
) -> AsyncGenerator[bytes, None]:
    client, token = event.client, trio.lowlevel.current_trio_token()
    arrived = trio.Event()
    ends = trio.current_time() + STREAM_SECONDS

    def call_soon(function: Callable[[], None]) -> None:
        with suppress(trio.RunFinishedError):
            token.run_sync_soon(function)

    # A client that was dropped for being slow is in the middle of a send.
    client.on_wake = lambda: sending.cancel() if client.dropped else arrived.set()
    client.call_soon = call_soon
    while not client.dropped and trio.current_time() < ends:
        arrived = trio.Event()
        if messages := client.take():
            if event.app.on.realtime_message_send:
                messages = await trio.to_thread.run_sync(_pass_hooks, event, messages)
            if messages:
                yield b"".join(_frame(client, message) for message in messages)
            client.sent()
        with trio.move_on_after(KEEP_ALIVE_SECONDS) as waiting:
            await _wait(client, arrived)
        if waiting.cancelled_caught:
            yield b":\n\n"


async def _wait(client: Client, arrived: trio.Event) -> None:
    """Wait for a message, and drop the client if its grant is revoked meanwhile."""
    while not arrived.is_set() and (caller := client.caller) and caller.grant:
        with trio.move_on_after(GRANT_CHECK_SECONDS):
            await arrived.wait()
            return
        if await trio.to_thread.run_sync(caller.is_revoked):
            client.drop()
    await arrived.wait()


def _pass_hooks(connection: RealtimeConnectRequestEvent, messages: list[Message]) -> list[Message]:
    passed: list[Message] = []
    for message in messages:
        event = RealtimeMessageEvent(connection, connection.client, message)
        try:
            event.app.on.realtime_message_send.trigger(event, lambda e: passed.append(e.message))
        except Exception as error:
            log.info("a hook ended a realtime stream", error=str(error))
            connection.client.drop()
            break
    return passed


def _frame(client: Client, message: Message) -> bytes:
    """Format a server-sent event. No line break in a name or value may start a field of its own."""
    name = message.name.replace("\r", "").replace("\n", "")
    data = b"\ndata:".join(message.data.splitlines())
    return f"id:{client.id}\nevent:{name}\ndata:".encode() + data + b"\n\n"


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
        wake([client])
        event.no_content()

    event = RealtimeSubscribeRequestEvent(request, client, wanted)
    app.on.realtime_subscribe_request.trigger(event, apply)
