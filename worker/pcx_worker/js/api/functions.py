"""The global functions. As on PocketBase, some exist only where files are loaded."""

import time
from typing import Any

from pcx_worker.js.api.app import AppView
from pcx_worker.js.api.routes.bindings import Routes
from pcx_worker.js.api.routes.middleware import Link
from pcx_worker.js.engine.host import Host
from pcx_worker.js.engine.vm import Function
from pcx_worker.js.stdlib import data
from pcx_worker.js.stdlib.models import ModelArray, Nullable


class Functions(Host):
    js_expected = (ValueError,)

    def __init__(self, view: AppView) -> None:
        self.view = view

    def to_string(self, value: Any, limit: int) -> str:
        return data.to_string(value, limit)

    reader_to_string = to_string

    def to_bytes(self, value: Any, limit: int) -> bytes:
        return data.to_bytes(value, limit)

    def sleep(self, milliseconds: int) -> None:
        time.sleep(max(milliseconds, 0) / 1000)

    def array_of(self, model: Any) -> Host:
        return ModelArray(model)

    def unmarshal(self, source: Any, target: Any) -> None:
        data.unmarshal(data.plain(source), target)

    def null_string(self) -> Host:
        return Nullable(str)

    def null_float(self) -> Host:
        return Nullable(float)

    def null_int(self) -> Host:
        return Nullable(int)

    def null_bool(self) -> Host:
        return Nullable(bool)

    def null_array(self) -> Host:
        return Nullable(list)

    def null_object(self) -> Host:
        return Nullable(dict)

    def cron_add(self, name: str, schedule: str, job: Function | str) -> None:
        self.view.cron().add(name, schedule, job)

    def cron_remove(self, name: str) -> None:
        self.view.cron().remove(name)


class HookFileFunctions(Functions):
    def __init__(self, view: AppView) -> None:
        super().__init__(view)
        self.routes = Routes.of(view)

    def router_add(
        self,
        method: str,
        pattern: str,
        handler: Function | Link | str,
        *middleware: Function | Link | str,
    ) -> None:
        self.routes.add(method, pattern, handler, middleware)

    def router_use(self, *middleware: Function | Link | str) -> None:
        for item in middleware:
            self.routes.use(item)


class MigrationFunctions(Functions):
    def __init__(self, view: AppView) -> None:
        super().__init__(view)
        self.steps: tuple[Function | None, Function | None] | None = None

    def migrate(self, up: Function | None, down: Function | None) -> None:
        """Registers a migration's steps. Only the first call in a file counts."""
        self.steps = self.steps or (up and up.keep(), down and down.keep())
