"""The state machine that holds an app's current state and runs that state's work."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field

import trio

from pcx_supervisor.lifecycle.states import Event, State, after


@dataclass
class _Turn:
    task: trio.lowlevel.Task = field(default_factory=trio.lowlevel.current_task)
    scope: trio.CancelScope = field(default_factory=trio.CancelScope)
    over: trio.Event = field(default_factory=trio.Event)


class Lifecycle:
    def __init__(self) -> None:
        self.state = State.STARTING
        self.reason: str | None = None  # Why the app is down or unhealthy.
        self.retry_at: float | None = None
        self.restarts = 0
        # Whether an on-demand app should have a worker now.
        self.wanted = False
        self._changed = trio.Event()
        self._turn: _Turn | None = None

    async def take_turn(self, work: Callable[[], Awaitable[Event]]) -> None:
        """Runs the current state's work and fires the event that it returns, unless interrupted."""
        with self._new_turn() as turn, turn.scope:
            event = await work()
            if not turn.scope.cancel_called:
                self._fire(event)

    async def interrupt(self, event: Event) -> None:
        """Fires an event now, cancels the previous state's work and waits for that to end."""
        turn = self._turn
        # A start may run an operation itself. Its own outcome then says how things went.
        if turn and turn.task is trio.lowlevel.current_task():
            return
        self._fire(event)
        if turn:
            turn.scope.cancel()
            with trio.CancelScope(shield=True):
                await turn.over.wait()

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self._changed.wait()

    async def wait_for_start(self) -> State:
        """Waits until no start or upgrade is under way, and returns the state."""
        await self.until(lambda: self.state not in (State.STARTING, State.UPGRADING))
        return self.state

    def _fire(self, event: Event) -> None:
        self.state = after(self.state, event)
        if self.state in (State.READY, State.IDLE, State.STOPPED):
            self.reason = None
        if self.state is not State.BACKOFF:
            self.retry_at = None
        self._changed.set()
        self._changed = trio.Event()

    @contextlib.contextmanager
    def _new_turn(self) -> Iterator[_Turn]:
        self._turn = turn = _Turn()
        try:
            yield turn
        finally:
            self._turn = None
            turn.over.set()
