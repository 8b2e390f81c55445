"""Where an app stands in its lifecycle, and how tasks take turns at moving it on."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field

import trio

from pcx_supervisor.lifecycle import Event, State, after


@dataclass
class _Turn:
    task: trio.lowlevel.Task = field(default_factory=trio.lowlevel.current_task)
    scope: trio.CancelScope = field(default_factory=trio.CancelScope)
    over: trio.Event = field(default_factory=trio.Event)


class Progress:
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
        """Does the current state's work and moves on, unless something else moves on first."""
        with self._new_turn() as turn, turn.scope:
            event = await work()
            if not turn.scope.cancel_called:
                self._fire(event)

    async def interrupt(self, event: Event) -> None:
        """Moves on now, and returns once the work of the state that was left has ended."""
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

    async def settled(self) -> State:
        """The outcome of the start that is under way, if one is."""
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
