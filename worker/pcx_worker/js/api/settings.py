"""`app.settings()`, which a script may hold on to while they are saved and reloaded."""

from collections.abc import Callable
from typing import Any, cast

from msgspec import Struct

from pcx_worker.app import App, AppEvent
from pcx_worker.events import Event, Hook
from pcx_worker.js.api.structs import SettingsView, StructView, fields_of
from pcx_worker.settings.model import Settings

_INNERMOST = 2**31


class Reloads:
    """Reloads the settings after a script or the API saves them, as PocketBase does."""

    def __init__(self, app: App) -> None:
        self.app = app
        self.count = 0
        self.hook: Hook[Event] = Hook("settings_reload")
        app.on.bootstrap.bind(self._before, priority=_INNERMOST)
        app.on.settings_update_request.bind(self._after, priority=_INNERMOST)

    @classmethod
    def of(cls, app: App) -> "Reloads":
        """Returns the app's one instance, which hooks and migrations share."""
        if __name__ not in vars(app):
            vars(app)[__name__] = cls(app)
        return cast("Reloads", vars(app)[__name__])

    def run(self) -> None:
        self.hook.trigger(AppEvent(self.app), self._reload)

    def run_once_committed(self) -> None:
        self.app.db.once_committed(self.run)

    def _reload(self, _: Event) -> None:
        self.app.settings_cache.invalidate()
        self.count += 1

    def _before(self, event: Event) -> None:
        self.run()
        event.next()

    def _after(self, event: Event) -> None:
        event.next()
        self.run_once_committed()


class _Section(StructView[Any]):
    """A section of the settings. It is looked up at each use, so that it follows reloads."""

    def __init__(self, find: Callable[[], Any]) -> None:
        self._find = find

    @property
    def target(self) -> Any:
        return self._find()

    @property
    def js_identity(self) -> int:
        return id(self)

    def js_get(self, key: str) -> object:
        kind: type[Struct] = type(self.target)
        info = fields_of(kind).get(key)
        if info and isinstance(getattr(self.target, info.name), Struct):
            return _Section(lambda: getattr(self.target, info.name))
        return super().js_get(key)


class LiveSettings(_Section, SettingsView):
    """The settings as scripts see them. Unsaved changes last until a reload, not a cache miss."""

    def __init__(self, reloads: Reloads) -> None:
        super().__init__(self._current)
        self._reloads = reloads
        self._seen, self._settings = reloads.count, reloads.app.settings

    def _current(self) -> Settings:
        if self._seen != self._reloads.count:
            self._seen, self._settings = self._reloads.count, self._reloads.app.settings
        return self._settings
