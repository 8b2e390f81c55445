"""Recognises an app that is only a former app under a new name.

State and data are kept by name, so the new name would begin with an empty database.
"""

import contextlib
from pathlib import Path

from pcx_supervisor import durable
from pcx_supervisor.config.model import AppConfig, Config
from pcx_supervisor.config.paths import AppPaths, StatePaths
from pcx_supervisor.errors import SupervisorError
from pcx_supervisor.lifecycle.app import SavedState
from pcx_supervisor.processes.timeouts import database_bytes


def renaming_problem(config: Config, name: str) -> str | None:
    """Explains why the app must not start, if it has no data and a former app's place."""
    app, paths = config.apps[name], StatePaths(config.supervisor.state_dir)
    if database_bytes(app.data_dir) or _saved(paths.app(name)).proven:
        return None
    for former in paths.apps():
        if (old := former.root.name) not in config.apps and _takes_place_of(app, _saved(former)):
            return (
                f"{config.locate(name, 'path')}: {name} takes the place of {old}, and would begin"
                f" with no data; keep the data with `pcx-supervisor rename {old} {name}`, or begin"
                f" anew with `pcx-supervisor remove {old}`"
            )
    return None


def _saved(paths: AppPaths) -> SavedState:
    with contextlib.suppress(SupervisorError, OSError):
        return durable.read_json(paths.state_file, SavedState) or SavedState()
    return SavedState()


def _takes_place_of(app: AppConfig, former: SavedState) -> bool:
    """Whether it has the same source folder, or the same port with the folder renamed too."""
    if not (former.proven and former.source):
        return False
    folder = Path(former.source)
    return folder.resolve() == app.path.resolve() or (
        former.port == app.listen.port and not folder.exists()
    )
