"""The hooks that scripts bind to, through a global function or as `app.onRecordCreate()`."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

from pcx_worker.app import App, Hooks
from pcx_worker.events import Event, Hook
from pcx_worker.js.api.settings import Reloads
from pcx_worker.js.engine.coercion import converter, to_integer, to_text
from pcx_worker.js.engine.errors import UnsupportedError
from pcx_worker.js.engine.host import Host, js_name, names
from pcx_worker.js.engine.pool import Pool
from pcx_worker.js.engine.vm import Function, Handler, as_handler
from pcx_worker.js.engine.watchdog import JOB_TIME_FACTOR

_WRITE_STEPS = [
    step.format(action)
    for action in ("Create", "Update", "Delete")
    for step in ("{}", "{}Execute", "After{}Success", "After{}Error")
] + ["Validate"]
_LIFECYCLE = names("bootstrap serve terminate")

_OWN_HOOKS = {js_name(f"on_{name}"): name for name in Hooks().by_name()}
# Each name's hook, and what it adds to a priority: model hooks run inside record hooks.
HOOKS = (
    {name: (attribute, 0) for name, attribute in _OWN_HOOKS.items()}
    | {f"onModel{step}": (_OWN_HOOKS[f"onRecord{step}"], 1) for step in _WRITE_STEPS}
    | {"onSettingsReload": ("settings_reload", 0)}
)
# PocketBase has no global `onServe`.
GLOBAL_HOOKS = HOOKS.keys() - {"onServe"}
UNSUPPORTED_HOOKS = names("onBackupCreate onBackupRestore onBootstrapClear")


def closure_runner(
    app: App, label: str, function: Function, show: Callable[[Event], Host]
) -> Callable[[Event], None]:
    """Returns a handler that runs a closure, on any thread, in the runtime that made it."""
    # A request that made one would be holding its runtime without the turn below.
    if threading.current_thread() is not threading.main_thread():
        raise UnsupportedError("binding a closure after the start")
    function.keep()

    def run(event: Event) -> None:
        # One thread at a time can use the runtime. Without the turn, a thread in there could wait
        # for the write connection while that connection's holder waits to get in.
        with app.db.write_turn:
            function.vm.enter(label, "closure", function.number, [show(event)], time_factor=1)

    return run


class HookView(Host):
    """One hook, narrowed to some collections or to none."""

    js_label = "hook"
    js_missing = names("canTriggerOn hook length trigger unbindAll")

    def __init__(
        self,
        app: App,
        pool: Pool,
        show: Callable[[Event], Host],
        name: str,
        collections: Sequence[str],
    ) -> None:
        if name not in HOOKS:
            raise UnsupportedError(name)
        self._app, self._pool, self._show = app, pool, show
        self._name, self._collections = name, collections
        attribute, self._priority = HOOKS[name]
        self._hook: Hook[Any] = (
            Reloads.of(app).hook if name == "onSettingsReload" else app.on.by_name()[attribute]
        )
        self._fires_once = attribute in _LIFECYCLE
        self._time_factor = JOB_TIME_FACTOR if self._fires_once else 1

    def bind_func(self, function: Function) -> str:
        return self.bind({"func": function})

    def bind(self, options: dict[str, Any]) -> str:
        function: Function = converter(Function)(options.get("func"))
        priority, binding_id = to_integer(options.get("priority")), to_text(options.get("id"))
        alone = not self._fires_once and function.stands_alone()
        return self.js_bind(as_handler(function) if alone else function, priority, binding_id)

    def unbind(self, *ids: str) -> None:
        for each in ids:
            self._hook.unbind(each)

    def js_bind(self, handler: Handler | Function, priority: int = 0, binding_id: str = "") -> str:
        """Binds a handler, which runs in any runtime, or a closure, which runs in its own."""
        label = f"{self._name} at {handler.source}"
        return self._hook.bind(
            self._pooled(label, handler)
            if isinstance(handler, Handler)
            else self._closure(label, handler),
            *self._collections,
            priority=self._priority + priority,
            source=handler.source,
            binding_id=binding_id,
        )

    def _pooled(self, label: str, handler: Handler) -> Callable[[Event], None]:
        return lambda event: self._pool.run(label, handler, [self._show(event)], self._time_factor)

    def _closure(self, label: str, function: Function) -> Callable[[Event], None]:
        if self._fires_once:
            function.keep()
            return lambda event: function(self._show(event))
        return closure_runner(self._app, label, function, self._show)


class HookGetter(Host):
    """A method such as `app.onRecordCreate`, which returns its hook."""

    js_kind = "function"

    def __init__(self, name: str, find: Callable[[str, Sequence[str]], HookView]) -> None:
        self._name = name
        self._find = find

    def func(self, *collections: str) -> Host:
        return self._find(self._name, collections)
