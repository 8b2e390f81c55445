"""Checks that this machine has the folders, secrets and Unix users that an app needs."""

import os
from collections.abc import Callable
from pathlib import Path

from pcx_supervisor.config.environment import read_env_file, read_secret
from pcx_supervisor.config.model import AppConfig, Config
from pcx_supervisor.errors import SupervisorError, explain
from pcx_supervisor.processes.unix_user import find_user
from pcx_supervisor.releases.program import find_worker
from pcx_supervisor.releases.source import MISSING_FOLDER_REMEDY


def find_problems(config: Config, name: str, *, source: bool = True) -> list[str]:
    """Lists what keeps an app from starting, each with its file, line and key.

    An app that has a release needs neither its source folder nor its configured worker to start:
    pass `source=False`.
    """
    app = config.apps[name]
    checks: dict[str, Callable[[AppConfig], object]] = {
        **({"path": _check_folder, "worker": find_worker} if source else {}),
        "data_dir": _check_data_dir,
        "user": _check_user,
        "env_file": lambda app: app.env_file and _read(app, app.env_file, read_env_file),
        "google.client_secret_file": lambda app: (
            app.google and _read(app, app.google.client_secret_file, read_secret)
        ),
    }
    problems = []
    for key, check in checks.items():
        try:
            check(app)
        except (SupervisorError, OSError) as error:
            problems.append(f"{config.locate(name, key)}: {explain(error)}")
    return problems


def find_warnings(config: Config, name: str) -> list[str]:
    """Lists settings that work, but leave an app less private than they suggest."""
    app = config.apps[name]
    secrets = {
        "env_file": app.env_file,
        "google.client_secret_file": app.google and app.google.client_secret_file,
    }
    warnings = [
        f"{config.locate(name, key)}: every account can read {file}; run `chmod 600` on it"
        for key, file in secrets.items()
        if file and file.exists() and file.stat().st_mode & 0o004
    ]
    if app.user and (sharing := [a.name for a in config.apps.values() if a.user == app.user])[1:]:
        warnings.append(
            f"{config.locate(name, 'user')}: {' and '.join(sharing)} share the account {app.user},"
            " so each can read the others' data; give each app its own"
        )
    return warnings


def _check_folder(app: AppConfig) -> None:
    if not app.path.is_dir():
        raise SupervisorError(f"{app.path} is not a folder; {MISSING_FOLDER_REMEDY}")
    if not (app.path / "pocketcontext.json").is_file():
        raise SupervisorError(
            f"{app.path} has no pocketcontext.json; name an app's folder, or make one with"
            " `pcx-supervisor new NAME`"
        )
    _check_not_replaceable(app, app.path / "pocketcontext.json")


def _check_data_dir(app: AppConfig) -> None:
    if app.data_dir.exists() and not app.data_dir.is_dir():
        raise SupervisorError(f"{app.data_dir} is a file; name the folder that holds data.db")


def _check_user(app: AppConfig) -> None:
    if find_user(app.user) and os.geteuid() != 0:
        raise SupervisorError(
            f'only root can run an app as "{app.user}"; run the supervisor as root, or remove this'
        )


def _read(app: AppConfig, file: Path, reader: Callable[[Path], object]) -> object:
    if not file.exists():
        raise SupervisorError(
            f"{file} does not exist; create it with mode 0600, or correct the path"
        )
    _check_not_replaceable(app, file)
    return reader(file)


def _check_not_replaceable(app: AppConfig, file: Path) -> None:
    try:
        user = find_user(app.user)
    except SupervisorError:
        return  # The check of `user` reports that.
    if user and (name := user.can_replace(file)):
        raise SupervisorError(
            f"{user.name} can replace {name} with a link to what only root may read; move it,"
            f" or make {name.parent} writable by root alone"
        )
