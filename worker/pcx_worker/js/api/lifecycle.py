"""`app.onServe()`, `app.onBootstrap()` and `app.onTerminate()`.

Their handlers are closures, which can run only in the runtime that made them. That suits hooks that
fire once, on one thread. On any other, two requests could wait for each other for good.
"""

from collections.abc import Callable

from pcx_worker.app import AppEvent
from pcx_worker.events import Event, Hook
from pcx_worker.js.engine.host import Host, names
from pcx_worker.js.engine.vm import Function


class LifecycleHook(Host):
    js_label = "hook"
    js_missing = names("bind length trigger unbindAll")

    def __init__(self, hook: Hook[AppEvent], show: Callable[[Event], Host]) -> None:
        self.hook = hook
        self.show = show

    def bind_func(self, handler: Function) -> str:
        handler.keep()
        return self.hook.bind(lambda event: handler(self.show(event)), source=handler.source)

    def unbind(self, *ids: str) -> None:
        for each in ids:
            self.hook.unbind(each)
