"""Brings the fleet in line with an edited configuration, touching only the apps that changed."""

import contextlib
import dataclasses
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import StrEnum

import trio

from pcx_supervisor import offsite
from pcx_supervisor.config.environment import worker_environment
from pcx_supervisor.config.loader import load_config
from pcx_supervisor.config.model import AppConfig, Config, keys_of
from pcx_supervisor.control import commands
from pcx_supervisor.errors import ConfigError, SupervisorError, explain
from pcx_supervisor.lifecycle import preflight
from pcx_supervisor.lifecycle.app import App
from pcx_supervisor.lifecycle.fleet import Fleet
from pcx_supervisor.lifecycle.former import renaming_problem
from pcx_supervisor.lifecycle.states import Event, State
from pcx_supervisor.logs.reporter import Reporter
from pcx_supervisor.processes.ports import why_unavailable


class Effect(StrEnum):
    ADD = "start"
    REMOVE = "stop and forget; its data stays"
    MOVE = "stop, then start"  # Two workers cannot overlap across these keys.
    RESTART = "restart"
    ADJUST = "apply without a restart"


_MOVING_KEYS = {"listen", "data_dir", "user"}
_UPGRADE_KEYS = {"path", "worker"}


@dataclass(frozen=True)
class Change:
    app: str
    effect: Effect
    keys: tuple[str, ...] = ()

    def __str__(self) -> str:
        changed = f"{', '.join(self.keys)} changed: " if self.keys else ""
        waits = "; new code waits for `upgrade`" if _UPGRADE_KEYS & set(self.keys) else ""
        return f"{self.app}: {changed}{self.effect}{waits}"


async def reload(
    fleet: Fleet, reporter: Reporter, *, dry_run: bool = False, quiet: bool = False
) -> None:
    """Applies the file. With `quiet`, it does not say so when nothing has changed."""
    try:
        config = await trio.to_thread.run_sync(load_config, fleet.config.file)
        changes = plan_changes(fleet, config)
    except ConfigError as error:
        raise ConfigError(*error.problems, "nothing was changed") from None
    for change in changes:
        reporter.say(str(change))
    old, new = fleet.config.supervisor, config.supervisor
    if new.metrics != old.metrics:
        reporter.say(f"metrics: {new.metrics or 'off'}")
    if new.alerts != old.alerts:
        reporter.say("alerts: changed")
    if new == old and not changes and not quiet:
        reporter.say("nothing has changed")
    if not dry_run:
        await _Reload(fleet, config, reporter).apply(changes)


def plan_changes(fleet: Fleet, config: Config, *, refuse_renamed: bool = True) -> list[Change]:
    """Lists what the configuration changes. Raises ConfigError if it cannot be applied."""
    changes = [Change(app.name, Effect.REMOVE) for app in fleet if app.name not in config.apps]
    for name, new in config.apps.items():
        if name not in fleet.keepers:
            changes.append(Change(name, Effect.ADD))
        elif change := _compare(fleet.find(name), new):
            changes.append(change)
    problems = _find_problems(fleet, config, changes)
    if refuse_renamed:
        added = (change.app for change in changes if change.effect is Effect.ADD)
        problems += filter(None, (renaming_problem(config, name) for name in added))
    if problems:
        raise ConfigError(*problems)
    return changes


def _compare(app: App, new: AppConfig) -> Change | None:
    keys = tuple(key for key in keys_of(AppConfig) if getattr(app.config, key) != getattr(new, key))
    if _MOVING_KEYS & set(keys):
        return Change(app.name, Effect.MOVE, keys)
    if app.worker and ("origins" in keys or _environment_of(app, new) != app.worker.launch.env):
        return Change(app.name, Effect.RESTART, keys or ("its secrets",))
    return Change(app.name, Effect.ADJUST, keys) if keys else None


def _environment_of(app: App, config: AppConfig) -> dict[str, str] | None:
    """Returns the worker's environment, or None if a secret cannot be read.

    None counts as a change, so validation reports the secret.
    """
    with contextlib.suppress(ConfigError):
        return app.serving_environment(worker_environment(config))
    return None


def _find_problems(fleet: Fleet, config: Config, changes: list[Change]) -> list[str]:
    problems = []
    if config.supervisor.state_dir != fleet.config.supervisor.state_dir:
        problems.append(f"{config.file}: supervisor.state_dir: restart the supervisor to change it")
    ours = [app.config.listen for app in fleet if app.listener]
    for change in changes:
        if change.effect is Effect.REMOVE:
            continue
        new = change.effect is Effect.ADD
        source = new or bool(_UPGRADE_KEYS & set(change.keys))
        problems += preflight.find_problems(config, change.app, source=source)
        address = config.apps[change.app].listen
        wanted = (new or "listen" in change.keys) and not any(map(address.overlaps, ours))
        if wanted and not fleet.host.ports.holds(address) and (taken := why_unavailable(address)):
            problems.append(f"{config.locate(change.app, 'listen')}: {taken}")
    return problems


@dataclass
class _Reload:
    fleet: Fleet
    config: Config
    reporter: Reporter
    failures: list[str] = dataclasses.field(default_factory=list)

    async def apply(self, changes: list[Change]) -> None:
        changed = {change.app for change in changes}
        self.fleet.config = self.config
        for app in self.fleet:
            if app.name not in changed:
                app.file_config = self.config  # Its line numbers may have moved.
        self.fleet.host.ports.close_inherited(but={app.listen for app in self.config.apps.values()})
        # Ports and folders are all given up before any is taken, so that apps may swap them.
        await self._for_each(changes, self._give_up)
        await self._for_each(changes, self._take_up)
        if self.failures:
            raise SupervisorError("\n".join(self.failures))

    async def _for_each(
        self, changes: list[Change], step: Callable[[Change], Awaitable[None]]
    ) -> None:
        async def attempt(change: Change) -> None:
            try:
                await step(change)
            except (SupervisorError, OSError) as error:
                self.failures.append(explain(error))

        async with trio.open_nursery() as nursery:
            for change in changes:
                nursery.start_soon(attempt, change)

    async def _give_up(self, change: Change) -> None:
        if change.effect not in (Effect.REMOVE, Effect.MOVE):
            return
        app = self.fleet.find(change.app)
        async with app.operation("reload", background=True):
            app.history.add("reload", str(change))
            if change.effect is Effect.REMOVE:
                await self.fleet.remove(app.name)
                return
            await app.take_over()
            await app.stop_workers()
            if "listen" in change.keys:
                app.close_port()
            self._configure(app, self.config)

    async def _take_up(self, change: Change) -> None:
        if change.effect is Effect.REMOVE:
            return
        if change.effect is Effect.ADD:
            await commands.await_start(await self.fleet.add(change.app), self.reporter)
            return
        app = self.fleet.find(change.app)
        async with app.operation("reload", background=True):
            if change.effect is not Effect.MOVE:
                app.history.add("reload", str(change))
                await self._adjust(app, restart=change.effect is Effect.RESTART)
            # The edit may have mended the app, or made it one that always runs.
            if app.state in (State.UPGRADING, State.BACKOFF, State.IDLE):
                await app.lifecycle.interrupt(Event.START)
        if app.state is State.STARTING:
            await commands.await_start(app, self.reporter)

    async def _adjust(self, app: App, *, restart: bool) -> None:
        before = app.file_config
        self._configure(app, self.config)
        try:
            if restart:
                await commands.replace_worker(app, self.reporter)
        except (SupervisorError, OSError) as error:
            self._configure(app, before)
            message = f"{app.name} keeps its old configuration: {explain(error)}"
            app.history.add("reload", message, failed=True)
            raise SupervisorError(message) from None

    def _configure(self, app: App, config: Config) -> None:
        app.file_config = config
        app.save_place()
        offsite.reconfigure(app)
        self.fleet.keepers[app.name].reschedule_backups()
