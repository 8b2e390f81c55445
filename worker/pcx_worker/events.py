"""Chains of synchronous handlers. Each handler calls `event.next()` to run the rest."""

import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Generic, TypeVar

import typing_extensions
from msgspec import Struct

from pcx_worker.activity import Activity
from pcx_worker.tracing import span


class Event:
    """The argument of every hook, middleware and route handler."""

    _chain: Sequence[Callable[[Any], object]] = ()
    _position = 0

    @property
    def tags(self) -> tuple[str, ...]:
        """The names by which a handler can ask for this event: a collection's name and id."""
        return ()

    def next(self) -> None:
        """Run the remaining handlers and then the built-in action, and return when they end."""
        position = self._position
        if position < len(self._chain):
            self._position = position + 1
            try:
                self._chain[position](self)
            finally:
                self._position = position


A = typing_extensions.TypeVar("A", default=Any)
"""The type of an event's `app`. Layers below `App` leave it open, and the sdk fills it in."""
E = TypeVar("E", bound=Event)
Handler = Callable[[E], object]
F = TypeVar("F", bound=Event)
H = TypeVar("H", bound=Callable[..., object])

STAGE_PRIORITY = -50
"""Where a collection's stages run among its hooks: before those of the default priority."""

_LONGEST_STEP = 100  # observecontext refuses a trace with a longer name in it.
_ids = itertools.count(1)


def run_chain(event: E, handlers: Sequence[Handler[E]]) -> None:
    outer = event._chain, event._position
    event._chain, event._position = handlers, 0
    try:
        event.next()
    finally:
        event._chain, event._position = outer


def source_of(handler: Callable[..., object]) -> str:
    """`file:line` of an app's function, for logs and health reports."""
    code = getattr(handler, "__code__", None)
    return f"{Path(code.co_filename).name}:{code.co_firstlineno}" if code else repr(handler)


def watched(handler: Handler[E], name: str) -> Handler[E]:
    """Wrap app code so that health probes and traces see it."""
    step = f"hook.{name.removeprefix('hook ')}"[:_LONGEST_STEP]

    def run(event: E) -> None:
        with Activity(name), span(step):
            handler(event)

    return run


class _Binding(Struct, Generic[E], frozen=True):
    id: str
    handler: Handler[E]
    tags: frozenset[str]
    priority: int


class Hook(Generic[E]):
    """Handlers for one event, run by rising priority and then in the order they were bound."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._bindings: list[_Binding[E]] = []
        self._chains: dict[tuple[str, ...], tuple[tuple[Handler[E], ...], int]] = {}

    def __call__(self, *collections: str, priority: int = 0) -> Callable[[H], H]:
        """Decorator form of `bind`."""
        if not all(isinstance(name, str) for name in collections):
            raise TypeError(f"write @app.on.{self.name}(...), with collection names or none")

        def decorate(handler: H) -> H:
            self.bind(handler, *collections, priority=priority)
            return handler

        return decorate

    def bind(
        self,
        handler: Handler[E],
        *collections: str,
        priority: int = 0,
        source: str = "",
        binding_id: str = "",
    ) -> str:
        """Run `handler` for the named collections, or for all. Returns an id for `unbind`.

        With `binding_id`, it takes the place of the handler that has that id.
        """
        name = f"hook {self.name} at {source or source_of(handler)}"
        binding = _Binding(
            binding_id or f"hook{next(_ids)}",
            watched(handler, name),
            frozenset(collections),
            priority,
        )
        by_id = {each.id: each for each in (*self._bindings, binding)}
        self._replace(list(by_id.values()))
        return binding.id

    def unbind(self, binding_id: str) -> None:
        self._replace([binding for binding in self._bindings if binding.id != binding_id])

    def handlers(self, tags: tuple[str, ...]) -> tuple[Handler[E], ...]:
        return self._chain(tags)[0]

    def trigger(
        self, event: E, action: Handler[E] | None = None, *, stage: Handler[E] | None = None
    ) -> None:
        """Run the handlers, with `stage` at STAGE_PRIORITY and `action` as the last link."""
        handlers, early = self._chain(event.tags) if self._bindings else ((), 0)
        if stage:
            handlers = (*handlers[:early], stage, *handlers[early:])
        if handlers:
            run_chain(event, (*handlers, action) if action else handlers)
        elif action:
            action(event)

    def __bool__(self) -> bool:
        return bool(self._bindings)

    def _chain(self, tags: tuple[str, ...]) -> tuple[tuple[Handler[E], ...], int]:
        """The handlers for these tags, and how many of them run before a stage."""
        chains = self._chains
        if tags not in chains:
            bound = [each for each in self._bindings if not each.tags or each.tags & set(tags)]
            early = sum(each.priority < STAGE_PRIORITY for each in bound)
            chains[tags] = tuple(each.handler for each in bound), early
        return chains[tags]

    def _replace(self, bindings: list[_Binding[E]]) -> None:
        self._bindings = sorted(bindings, key=lambda binding: binding.priority)
        self._chains = {}


class WriteHooks(Struct, Generic[E, F], frozen=True):
    """The hooks that one create, update or delete passes, in order."""

    begin: Hook[E]
    execute: Hook[E]
    success: Hook[E]
    error: Hook[F]

    def has_handlers(self, tags: tuple[str, ...]) -> bool:
        hooks = self.begin, self.execute, self.success, self.error
        return any(hook.handlers(tags) for hook in hooks if hook)
