"""`rename` and `remove`, which move an app's state folder. The command has edited apps.toml."""

import shutil
import time

import trio

from pcx_supervisor import durable, upgrade
from pcx_supervisor.config.loader import load_config, unknown_app
from pcx_supervisor.config.model import Config
from pcx_supervisor.config.paths import AppPaths, StatePaths
from pcx_supervisor.control.reload import plan_changes
from pcx_supervisor.errors import SupervisorError
from pcx_supervisor.lifecycle.fleet import Fleet
from pcx_supervisor.logs.history import History
from pcx_supervisor.logs.reporter import Reporter
from pcx_supervisor.processes.timeouts import database_bytes


async def rename(fleet: Fleet, reporter: Reporter, *, old: str, new: str) -> None:
    """Gives the state of `old` to `new`. The reload that follows starts it."""
    config = await _config_without(fleet, old)
    if new not in config.apps:
        raise unknown_app(new, config.apps)
    paths = StatePaths(config.supervisor.state_dir)
    before, after = paths.app(old), paths.app(new)
    if database_bytes(after.root / "pb_data") or any(after.backups.glob("*")):
        raise SupervisorError(
            f"{after.root} holds another app's data; move that aside with"
            f" `pcx-supervisor remove {new}`, or choose another name"
        )
    await _stop(fleet, before, keep_port=True)
    if new in fleet.keepers:
        await fleet.remove(new, keep_port=True)
    await trio.to_thread.run_sync(shutil.rmtree, after.root, True)
    before.root.rename(after.root)
    durable.fsync_path(after.root.parent)
    History(new, after.history).add("rename", f"renamed from {old}")
    reporter.say(f"{old} is now {new}, with its data, releases and backups")


async def remove(fleet: Fleet, reporter: Reporter, *, app: str) -> None:
    """Stops the app, and moves its state out of the way. Nothing is deleted."""
    config = await _config_without(fleet, app)
    paths = StatePaths(config.supervisor.state_dir)
    state = paths.app(app)
    data_dir = fleet.find(app).config.data_dir if app in fleet.keepers else state.root
    await _stop(fleet, state, keep_port=False)
    aside = paths.root / "removed" / f"{app}-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}"
    aside.parent.mkdir(mode=0o700, exist_ok=True)
    state.root.rename(aside)
    durable.fsync_path(state.root.parent)
    reporter.say(f"{app} is removed. Its data and backups are in {aside}, for you to delete")
    if not data_dir.is_relative_to(state.root):
        reporter.say(f"Its data_dir, {data_dir}, stays where it is")


async def _config_without(fleet: Fleet, name: str) -> Config:
    """Loads the configuration, and raises unless the app has left it and it can be applied."""
    config = await trio.to_thread.run_sync(load_config, fleet.config.file)
    known = [each.root.name for each in StatePaths(fleet.config.supervisor.state_dir).apps()]
    if name not in known:
        raise unknown_app(name, known)
    if name in config.apps:
        raise SupervisorError(f"{config.file} still lists {name}")
    plan_changes(fleet, config, refuse_renamed=False)
    return config


async def _stop(fleet: Fleet, state: AppPaths, *, keep_port: bool) -> None:
    name = state.root.name
    if name in fleet.keepers:
        app = fleet.find(name)
        async with app.operation("rename" if keep_port else "remove", background=True):
            if keep_port:
                await app.recover_interrupted()
                await upgrade.clean_up(app)
            await fleet.remove(name, keep_port=keep_port)
    elif keep_port and upgrade.is_unfinished(state):
        # The journal names folders by their full paths.
        raise SupervisorError(
            f"an upgrade of {name} was cut short; list it under that name and `reload` first"
        )
