"""The `dev` command, which serves an app's source on scratch data and reloads it at each save."""

import dataclasses
import shutil
import signal
import socket
import sys
import tempfile
from argparse import Namespace
from pathlib import Path

import msgspec
import trio

from pcx_supervisor.cli.demo import SAMPLE_SCRIPT, Account, Sample
from pcx_supervisor.cli.printing import print_table, printable
from pcx_supervisor.config.loader import find_config, load_config, unknown_app
from pcx_supervisor.config.model import AppConfig
from pcx_supervisor.config.values import Address
from pcx_supervisor.errors import SupervisorError, explain
from pcx_supervisor.processes.oneshot import run_once
from pcx_supervisor.processes.ports import listen_on, why_unavailable
from pcx_supervisor.processes.spawn import Launch, running
from pcx_supervisor.processes.unix_user import allow_traversal, find_user, make_private_folder
from pcx_supervisor.releases import source
from pcx_supervisor.releases.program import find_worker, worker_launch

_USUAL_ADDRESS = Address("127.0.0.1", 8090)
_EMAIL = "dev@example.com"
_POLL_SECONDS = 0.25
_STOP_SECONDS = 2


def dev(arguments: Namespace) -> None:
    config = load_config(find_config(arguments.config))
    if arguments.app not in config.apps:
        raise unknown_app(arguments.app, config.apps)
    app, state_dir = config.apps[arguments.app], config.supervisor.state_dir
    # A mistake that no save can mend ends the command.
    source.app_files(app, state_dir)
    find_worker(app)
    with (
        _listen(arguments.port) as listener,
        tempfile.TemporaryDirectory(prefix="pcx-dev-") as home,
    ):
        trio.run(_Session(app, state_dir, Path(home).resolve(), listener).run)


def _listen(port: int | None) -> socket.socket:
    if port is None:
        port = 0 if why_unavailable(_USUAL_ADDRESS) else _USUAL_ADDRESS.port
    if port > 65535:
        raise SupervisorError("--port must be at most 65535")
    return listen_on(Address(_USUAL_ADDRESS.host, port))


class _Session:
    def __init__(
        self, app: AppConfig, state_dir: Path, home: Path, listener: socket.socket
    ) -> None:
        self._source, self._state_dir, self._listener = app, state_dir, listener
        self._url = Address(*listener.getsockname()).local_url
        # Without its secrets, so that it reaches none of the real app's mail, logins or bucket.
        self._app = dataclasses.replace(
            app, data_dir=home / "pb_data", env_file=None, google=None, public_url=self._url
        )
        self._data_made_from: str | None = None

    async def run(self) -> None:
        """Serves until SIGTERM or Ctrl-C. The port stays open throughout, so requests queue."""
        print(f"{self._app.name} is at {self._url}, on scratch data. Ctrl-C ends it.", flush=True)
        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._reload_at_each_save)
                await anext(signals)
                nursery.cancel_scope.cancel()

    async def _reload_at_each_save(self) -> None:
        while True:
            served = self._fingerprint()
            async with trio.open_nursery() as nursery:
                nursery.start_soon(self._serve)
                while self._fingerprint() == served:
                    await trio.sleep(_POLL_SECONDS)
                nursery.cancel_scope.cancel()
            print("The source has changed; reloading.", flush=True)

    def _fingerprint(self, prefixes: tuple[str, ...] = ("",)) -> str:
        try:
            files = source.app_files(self._source, self._state_dir)
            return source.content_hash([file for file in files if file.name.startswith(prefixes)])
        except (SupervisorError, OSError) as error:
            return explain(error)  # An editor is replacing a file.

    async def _serve(self) -> None:
        try:
            await self._make_data()
            descriptor = self._listener.fileno()
            launch = self._launch("serve", "--listenFd", str(descriptor))
            async with running(launch, pass_fds=[descriptor]) as worker:
                try:
                    await worker.wait()
                finally:
                    worker.terminate()
                    with trio.move_on_after(_STOP_SECONDS, shield=True):
                        await worker.wait()
        except (SupervisorError, OSError, msgspec.ValidationError) as error:
            print(f"error: {printable(explain(error))}", file=sys.stderr)
        print("The app is down until the next save.", flush=True)

    async def _make_data(self) -> None:
        """Makes the data afresh if the migrations or the samples are not those that made it."""
        made_from = self._fingerprint(("pb_migrations/", SAMPLE_SCRIPT))
        if made_from == self._data_made_from:
            return
        self._data_made_from = None
        data_dir, user = self._app.data_dir, find_user(self._app.user)
        shutil.rmtree(data_dir, ignore_errors=True)
        make_private_folder(data_dir, user)
        allow_traversal(data_dir.parent, user)
        if (self._app.path / SAMPLE_SCRIPT).exists():
            loaded = await run_once(self._launch("sample"))
            accounts = msgspec.convert(loaded.result(), Sample).accounts
        else:
            if (outcome := await run_once(self._launch("migrate", "up"))).status:
                raise outcome.failure()
            added = await run_once(self._launch("account", "add", _EMAIL, "--json"))
            accounts = [] if added.status else [msgspec.convert(added.result(), Account)]
        self._data_made_from = made_from
        print_table(("EMAIL", "PASSWORD", "ROLE"), map(msgspec.structs.astuple, accounts))
        sys.stdout.flush()

    def _launch(self, *arguments: str) -> Launch:
        return worker_launch(self._app, find_worker(self._app), self._app.path, *arguments)
