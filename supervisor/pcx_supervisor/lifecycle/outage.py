"""Answers 503 on the port of an app that keeps failing to start, so that no client waits for ever.

A short failure needs no answer: connections queue, and the next worker serves them.
"""

import contextlib
import socket

import trio

from pcx_supervisor.lifecycle.app import App
from pcx_supervisor.lifecycle.states import State

QUEUE_SECONDS = 10
_CLIENT_SECONDS = 2
_MAX_CLIENTS = 64
_RETRY_SECONDS = 0.1
# The cause is for the operator, in `status`: it may name files and secrets' paths.
_BODY = b'{"data":{},"message":"The app is down and did not run the request.","status":503}'
_HEAD = (
    b"HTTP/1.1 503 Service Unavailable\r\nContent-Type: application/json\r\n"
    b"Content-Length: %d\r\nRetry-After: %d\r\nConnection: close\r\n\r\n"
) % (len(_BODY), QUEUE_SECONDS)


async def refuse_while_down(app: App) -> None:
    """Runs for as long as the app is supervised."""
    while True:
        await app.lifecycle.until(lambda: app.state is State.BACKOFF)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(_accept_when_due, app)
            await app.lifecycle.until(lambda: app.state not in (State.BACKOFF, State.STARTING))
            nursery.cancel_scope.cancel()


async def _accept_when_due(app: App) -> None:
    await trio.sleep(QUEUE_SECONDS)
    clients = trio.Semaphore(_MAX_CLIENTS)
    while True:
        # Without a port, as when another program has it, there is nobody to answer.
        await app.lifecycle.until(lambda: app.listener is not None)
        # A start that migrates data has a worker before it ends.
        if app.listener and not app.worker:
            with contextlib.suppress(OSError), app.listener.dup() as listener:
                listener.setblocking(False)
                await _accept(app, listener, clients)
        await trio.sleep(_RETRY_SECONDS)


async def _accept(app: App, listener: socket.socket, clients: trio.Semaphore) -> None:
    while True:
        await trio.lowlevel.wait_readable(listener)
        if app.worker or not clients.value:
            return
        connection = trio.socket.from_stdlib_socket(listener.accept()[0])
        clients.acquire_nowait()
        app.nursery.start_soon(_refuse, connection, clients)


async def _refuse(connection: trio.socket.SocketType, clients: trio.Semaphore) -> None:
    with connection, contextlib.suppress(OSError), trio.move_on_after(_CLIENT_SECONDS):
        is_head = (await connection.recv(65536)).startswith(b"HEAD ")
        await connection.send(_HEAD if is_head else _HEAD + _BODY)
        connection.shutdown(socket.SHUT_WR)
        # Closing with the request unread would reset the connection, and lose the answer.
        while await connection.recv(65536):
            pass
    clients.release()
