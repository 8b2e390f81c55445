"""`/api/backups`: lists the app's backups, and makes one."""

import threading
from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING

from pcx_worker import activity
from pcx_worker.api.auth.forms import Form, validate
from pcx_worker.errors import BadRequestError, StartupError
from pcx_worker.log import log
from pcx_worker.records.schema.limits import shaped, unless
from pcx_worker.routing import actions
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.guards import require_superuser
from pcx_worker.runtime import Runtime
from pcx_worker.settings import checks
from pcx_worker.store.durability import write_atomically
from pcx_worker.values.convert import to_date

if TYPE_CHECKING:
    from pcx_worker.backups.catalog import Backup

KIND = "api"
# In a backup's folder: the name that the request gave it.
NAME_FILE = "name-v1.txt"
BUSY = "Try again later - another backup/restore process has already been started."


def install(runtime: Runtime) -> None:
    router, routes = runtime.app.router, _Routes(runtime)
    making = actions.Action("administer", "outbound")
    router.add("GET", "/api/backups", routes.list, require_superuser(), action=actions.ADMIN_READ)
    router.add("POST", "/api/backups", routes.create, require_superuser(), action=making)


class _Routes:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._folder = runtime.options.backups_dir
        self._making = threading.Lock()

    def list(self, event: RequestEvent) -> None:
        listed = [
            {
                "key": key,
                "size": backup.manifest.database_bytes + backup.manifest.file_bytes,
                "modified": to_date(datetime.fromisoformat(backup.manifest.created_at)),
            }
            for key, backup in self._by_key().items()
        ]
        event.json(200, listed)

    def create(self, event: RequestEvent) -> None:
        name = Form(event).text("name")
        if not self._making.acquire(blocking=False):
            raise BadRequestError(BUSY)
        try:
            validate(name=self._name_problem(name))
            self._make(name)
        finally:
            self._making.release()
        event.no_content()

    def _name_problem(self, name: str) -> checks.Result:
        taken = "The backup file name is invalid or already exists."
        return (
            checks.size(name, 1, 150)
            or shaped(name, r"[a-z0-9_-]+\.zip")
            or unless(name not in self._by_key(), "backup_name_exists", taken)
        )

    def _make(self, name: str) -> None:
        from pcx_worker.backups.making import back_up

        runtime = self._runtime
        try:
            if runtime.supervisor_backup:
                with activity.waiting():
                    folder = self._folder / runtime.supervisor_backup()
            else:
                folder = back_up(runtime.app.data_dir, self._folder, kind=KIND, release="").folder
        except StartupError as error:
            log.error("the backup failed", error=str(error))
            raise BadRequestError(f"Failed to create backup: {error}") from error
        if name:
            write_atomically(folder / NAME_FILE, name.encode())

    def _by_key(self) -> dict[str, "Backup"]:
        """The backups, oldest first, by the name that a request gave them or else by their id."""
        from pcx_worker.backups.catalog import list_backups

        found = {}
        for backup in list_backups(self._folder):
            key = backup.folder.name
            with suppress(FileNotFoundError):
                key = (backup.folder / NAME_FILE).read_text()
            found[key] = backup
        return found
