"""The set of apps under supervision."""

from collections.abc import Iterator

import trio

from pcx_supervisor.config.loader import unknown_app
from pcx_supervisor.config.model import Config
from pcx_supervisor.errors import SupervisorError
from pcx_supervisor.lifecycle.app import App, Host
from pcx_supervisor.lifecycle.keeper import Keeper


class Fleet:
    def __init__(self, config: Config, host: Host, nursery: trio.Nursery) -> None:
        self.config = config
        self.keepers: dict[str, Keeper] = {}
        self.host = host
        self._nursery = nursery

    def __iter__(self) -> Iterator[App]:
        """Yields the apps in the order of the configuration file."""
        names = dict.fromkeys([*self.config.apps, *self.keepers])
        return iter([self.keepers[name].app for name in names if name in self.keepers])

    def find(self, name: str) -> App:
        if name in self.keepers:
            return self.keepers[name].app
        raise SupervisorError(f"{unknown_app(name, self.keepers)} (a new app needs `reload`)")

    async def add(self, name: str) -> App:
        keeper = Keeper(App(name, self.config, self.host))
        await self._nursery.start(keeper.run)
        self.keepers[name] = keeper
        return keeper.app

    async def remove(self, name: str, *, keep_port: bool = False) -> None:
        """Stops an app and closes its port. Its data, releases and backups stay on disk."""
        keeper = self.keepers.pop(name)
        await keeper.shut_down()
        if keep_port and keeper.app.listener:
            self.host.ports.keep(keeper.app.listener)
        else:
            keeper.app.close_port()

    async def shut_down(self) -> None:
        async with trio.open_nursery() as nursery:
            for keeper in self.keepers.values():
                nursery.start_soon(keeper.shut_down)
