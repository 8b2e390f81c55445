"""The open realtime streams: each has a task that sends its messages, and all share one timer."""

from collections.abc import Callable
from contextlib import suppress

import trio

from pcx_worker.log import log
from pcx_worker.realtime.client import Client, Message
from pcx_worker.routing.hooks import RealtimeConnectRequestEvent, RealtimeMessageEvent
from pcx_worker.routing.messages import SendChunk
from pcx_worker.values.wire import encode_json

# The client then reconnects, and the hooks that guard its topics run again.
STREAM_SECONDS = 30 * 60
KEEP_ALIVE_SECONDS = 25
# Another process may revoke a grant, so an idle stream has to ask this often. Each event asks too.
TICK_SECONDS = 1


class Streams:
    """Runs the streams. A timeout for each wait would cost more than sending an event does."""

    def __init__(self) -> None:
        self._open: set[_Stream] = set()
        self._is_ticking = False

    async def serve(self, connection: RealtimeConnectRequestEvent, send: SendChunk) -> None:
        client, broker, stream = connection.client, connection.app.realtime, _Stream(connection)
        client.send("PB_CONNECT", encode_json({"clientId": client.id}))
        broker.add(client)
        self._open.add(stream)
        try:
            if not self._is_ticking:
                self._is_ticking = True
                trio.lowlevel.spawn_system_task(self._tick)
            await stream.run(send)
        finally:
            self._open.remove(stream)
            broker.remove(client)

    async def _tick(self) -> None:
        while self._open:
            await trio.sleep(TICK_SECONDS)
            now = trio.current_time()
            for stream in self._open:
                if stream.keep_alive_at <= now:
                    stream.wake()
            clients = (stream.client for stream in self._open)
            if granted := [each for each in clients if each.caller and each.caller.grant]:
                await _check_grants(granted)
        self._is_ticking = False


class _Stream:
    def __init__(self, connection: RealtimeConnectRequestEvent) -> None:
        self.client = connection.client
        self.keep_alive_at = trio.current_time() + KEEP_ALIVE_SECONDS
        self._connection = connection
        self._token = trio.lowlevel.current_trio_token()
        self._sending = trio.CancelScope()
        self._woken = trio.Event()

    async def run(self, send: SendChunk) -> None:
        client, hooks = self.client, self._connection.app.on.realtime_message_send
        client.on_wake, client.call_soon = self.wake, self._call_soon
        ends = trio.current_time() + STREAM_SECONDS
        with self._sending:
            while not client.dropped and (now := trio.current_time()) < ends:
                self._woken = trio.Event()
                if (messages := client.take()) and hooks:
                    messages = await trio.to_thread.run_sync(self._pass_hooks, messages)
                if messages or self.keep_alive_at <= now:
                    self.keep_alive_at = now + KEEP_ALIVE_SECONDS
                    await send(b"".join(map(self._frame, messages)) or b":\n\n")
                # An idle stream must not keep what it has sent.
                messages.clear()
                client.sent()
                await self._woken.wait()

    def wake(self) -> None:
        if self.client.dropped:
            # A client that was dropped for being slow is in the middle of a send.
            self._sending.cancel()
        else:
            self._woken.set()

    def _call_soon(self, function: Callable[[], None]) -> None:
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(function)

    def _pass_hooks(self, messages: list[Message]) -> list[Message]:
        passed: list[Message] = []
        for message in messages:
            event = RealtimeMessageEvent(self._connection, self.client, message)
            try:
                event.app.on.realtime_message_send.trigger(
                    event, lambda e: passed.append(e.message)
                )
            except Exception as error:
                log.info("a hook ended a realtime stream", error=str(error))
                self.client.drop()
                break
        return passed

    def _frame(self, message: Message) -> bytes:
        """Format a server-sent event. No line break in a name or value may start a field."""
        name = message.name.replace("\r", "").replace("\n", "")
        data = b"\ndata:".join(message.data.splitlines())
        return f"id:{self.client.id}\nevent:{name}\ndata:".encode() + data + b"\n\n"


async def _check_grants(clients: list[Client]) -> None:
    """Drop the clients whose grants have ended, or all if that cannot be known."""

    def revoked() -> list[Client]:
        return [each for each in clients if each.caller and each.caller.is_revoked()]

    try:
        ended = await trio.to_thread.run_sync(revoked)
    except Exception:
        # An error in the timer's task would end the worker.
        log.exception("cannot check the grants of realtime streams")
        ended = clients
    for client in ended:
        client.drop()
