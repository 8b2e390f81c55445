"""Sends an app's finished backups to the bucket."""

import contextlib
import time
from collections.abc import Awaitable, Callable, Collection
from datetime import datetime

import trio

from pcx_supervisor.backups.folders import read_manifest
from pcx_supervisor.errors import SupervisorError
from pcx_supervisor.lifecycle.app import App
from pcx_supervisor.offsite.archive import Archive
from pcx_supervisor.offsite.bucket import Unreachable
from pcx_supervisor.processes.unix_user import find_user

# These hold the data that the operator chose to discard, which must not pass for the latest.
_UNSENT_KINDS = ("restore", "rollback")


class BackupSender:
    def __init__(
        self,
        app: App,
        archive: Archive,
        keep_for: float,
        confirm_lease: Callable[[], Awaitable[None]],
    ) -> None:
        self.waiting: dict[str, float] = {}
        """For each backup that has yet to be sent, when it was first seen."""
        self.sent: set[str] = set()
        """The backups that the bucket should have."""
        self._app = app
        self._archive = archive
        self._keep_for = keep_for
        self._confirm_lease = confirm_lease
        self._done: set[str] | None = None
        self._sending = trio.Lock()

    def forget(self) -> None:
        """Makes the next `send` look again at which backups the bucket has."""
        self._done = None

    def newest_sent(self) -> str | None:
        """Returns the newest of the sent backups that is still on this host."""
        return max(self._local().keys() & self.sent, default=None)

    async def send(self) -> None:
        """Sends the backups that the bucket lacks, newest first. A damaged one blocks no other."""
        async with self._sending:
            if (done := self._done) is None:
                self.sent = set(await self._archive.backups())
                done = self._done = set(self.sent)
            local, failure = await trio.to_thread.run_sync(self._local, done), None
            self.waiting = {name: self.waiting.get(name, time.time()) for name in local}
            for name in sorted(local, reverse=True):
                try:
                    # An old backup is not sent only to be pruned.
                    if local[name] > time.time() - self._keep_for or name > max(
                        self.sent, default=""
                    ):
                        await self._send(name)
                except Unreachable:
                    raise
                except (SupervisorError, OSError) as error:
                    failure = error
                else:
                    done.add(name)
                    del self.waiting[name]
            if failure:
                raise failure

    async def _send(self, name: str) -> None:
        app = self._app
        await self._confirm_lease()
        await self._archive.send_backup(app.paths.backups / name, find_user(app.config.user))
        self.sent.add(name)
        app.history.add("offsite", f"sent backup {name}", backup=name)

    def _local(self, without: Collection[str] = ()) -> dict[str, float]:
        found = {}
        for folder in self._app.paths.backups.glob("[!.]*"):
            if folder.name in without or folder.name.endswith(_UNSENT_KINDS):
                continue
            with contextlib.suppress(ValueError):
                if manifest := read_manifest(folder):
                    made = datetime.fromisoformat(manifest.created_at).timestamp()
                    if made <= time.time():
                        found[folder.name] = made
        return found
