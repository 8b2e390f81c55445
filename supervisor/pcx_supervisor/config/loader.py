"""Finds and reads apps.toml, and reports all of its mistakes at once.

Only what the file itself gets wrong is refused here. What depends on the machine (a missing
folder, secret or account) is checked in `preflight`, because it must hold back one app only.
"""

import dataclasses
import difflib
import itertools
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

from pcx_supervisor.config import values
from pcx_supervisor.config.document import Document, KeyPath
from pcx_supervisor.config.model import AppConfig, Config, Offsite, SupervisorConfig, keys_of
from pcx_supervisor.errors import ConfigError, SupervisorError

T = TypeVar("T")

APP_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}")
SYSTEM_CONFIG = Path("/etc/pcx/apps.toml")
LOCAL_CONFIG = Path("etc/apps.toml")
_SECTIONS = ("supervisor", "defaults", "apps")


def find_config(given: Path | None) -> Path:
    chosen = given or os.environ.get("PCX_CONFIG")
    for candidate in [Path(chosen)] if chosen else [LOCAL_CONFIG, SYSTEM_CONFIG]:
        if chosen or candidate.exists():
            return candidate.absolute()
    raise ConfigError(
        f"found neither {LOCAL_CONFIG} nor {SYSTEM_CONFIG}; name the file with --config or"
        " PCX_CONFIG, or create one with `pcx-supervisor init DIR`"
    )


def load_config(file: Path) -> Config:
    return _Loader(file).load()


def load_state_dir(file: Path) -> Path:
    """Reads only `state_dir`, so that `status` and `stop` work while other keys are wrong."""
    loader = _Loader(file)
    state_dir = loader.read_supervisor(only="state_dir").state_dir
    loader.raise_problems()
    return state_dir


def suggest(word: str, known: Iterable[str], kind: str) -> str:
    choices = sorted(known)
    close = difflib.get_close_matches(word.lower(), choices, n=1)
    if close:
        return f'did you mean "{close[0]}"?'
    return f"the {kind} are {', '.join(choices)}" if choices else f"there are no {kind}"


def unknown_app(name: str, known: Iterable[str]) -> SupervisorError:
    return SupervisorError(f'no app is named "{name}"; {suggest(name, known, "apps")}')


class _Loader:
    def __init__(self, file: Path) -> None:
        self._document = Document(file)
        self._folder = file.absolute().parent
        self._problems: list[str] = []

    def load(self) -> Config:
        tables = self._document.tables
        # Reloading what a failed save left behind would stop every app.
        if not tables:
            raise ConfigError(f"{self._document.file} is empty; list an app, as in [apps.tasks]")
        for name in tables:
            if name not in _SECTIONS:
                self._report((name,), f"unknown section; {_place_section(name, tables[name])}")
        supervisor = self.read_supervisor()
        defaults = self._read(AppConfig, tables.get("defaults", {}), ("defaults",))
        apps = {}
        for name, table in self._as_table(tables.get("apps", {}), ("apps",)).items():
            if app := self._read_app(name, table, defaults, supervisor.state_dir):
                apps[name] = app
        config = Config(
            file=self._document.file, supervisor=supervisor, apps=apps, locate=self._locate
        )
        self._check_conflicts(config)
        self.raise_problems()
        return config

    def read_supervisor(self, only: str | None = None) -> SupervisorConfig:
        table = self._as_table(self._document.tables.get("supervisor", {}), ("supervisor",))
        wanted = {key: value for key, value in table.items() if only in (None, key)}
        found = self._read(SupervisorConfig, wanted, ("supervisor",))
        found = {"state_dir": self._default_state_dir(), **_valid(found)}
        supervisor = self._build(SupervisorConfig, found, ("supervisor",))
        assert supervisor, "every key has a default"
        return supervisor

    def raise_problems(self) -> None:
        if self._problems:
            raise ConfigError(*dict.fromkeys(self._problems))

    def _default_state_dir(self) -> Path:
        if self._folder == SYSTEM_CONFIG.parent:
            return Path("/var/lib/pcx")
        return self._resolve(Path("../var" if self._folder.name == "etc" else "var"))

    def _read_app(
        self, name: str, table: object, defaults: dict[str, Any], state_dir: Path
    ) -> AppConfig | None:
        at = ("apps", name)
        if not APP_NAME.fullmatch(name):
            self._report(at, "name an app with up to 63 letters, digits, hyphens and underscores")
            return None
        if not isinstance(table, dict):
            self._report(at, "each app needs a table of its own, such as [apps.tasks]")
            return None
        given = {"name": name, "data_dir": state_dir / "apps" / name / "pb_data"} | defaults
        for key, value in self._read(AppConfig, table, at).items():
            inherited = given.get(key)
            mergeable = isinstance(value, dict) and isinstance(inherited, dict)
            given[key] = inherited | value if mergeable else value
        return self._build(AppConfig, given, at)

    def _read(self, kind: type, table: object, at: KeyPath) -> dict[str, Any]:
        """Reads the keys that a table sets. One with a bad value is reported, and maps to `...`."""
        keys, found = keys_of(kind), dict[str, Any]()
        for name, raw in self._as_table(table, at).items():
            if name not in keys:
                self._report((*at, name), f"unknown key; {_place_key(name, kind)}")
            elif raw == "off" and keys[name].metadata.get("optional"):
                found[name] = None
            elif inner := keys[name].metadata.get("table"):
                found[name] = self._read(inner, raw, (*at, name))
                if not isinstance(raw, dict):  # That is reported, so its keys are not missing too.
                    found[name] = dict.fromkeys(keys_of(inner), ...)
            else:
                try:
                    value = keys[name].metadata["read"](raw)
                    found[name] = self._resolve(value) if isinstance(value, Path) else value
                except ValueError as error:
                    self._report((*at, name), str(error))
                    found[name] = ...
        return found

    def _build(self, kind: type[T], given: dict[str, Any], at: KeyPath) -> T | None:
        arguments, complete = _valid(given), True
        for name, key in keys_of(kind).items():
            if (inner := key.metadata.get("table")) and given.get(name) is not None:
                arguments[name] = self._build(inner, given[name], (*at, name))
            elif key.default_factory is dataclasses.MISSING and name not in arguments:
                complete = False
                if name not in given:
                    self._report((*at, name), f"missing; add {name} = {key.metadata['example']}")
        return kind(**arguments) if complete else None

    def _as_table(self, value: object, at: KeyPath) -> dict[str, Any]:
        if isinstance(value, dict):
            return value
        header = ".".join(at) + (".NAME" if at == ("apps",) else "")
        self._report(at, str(values.expected(f"a table such as [{header}]", value)))
        return {}

    def _resolve(self, path: Path) -> Path:
        # Links in `path` stay unresolved: they are followed when they are used.
        return Path(os.path.normpath(self._folder.resolve() / path))

    def _check_conflicts(self, config: Config) -> None:
        apps, metrics = config.apps.values(), config.supervisor.metrics
        data = {app.name: Path(os.path.realpath(app.data_dir)).parts for app in apps}
        for first, second in itertools.combinations(apps, 2):
            other = f"apps.{first.name}"
            if first.name.lower() == second.name.lower():
                self._report(("apps", second.name), f"differs from {other} only in case; rename it")
            if first.listen.overlaps(second.listen):
                self._report(
                    self._origin(second.name, "listen"),
                    f"port {second.listen.port} is also used by {other};"
                    f" give apps.{second.name} a port of its own",
                )
            if all(a == b for a, b in zip(data[first.name], data[second.name], strict=False)):
                self._report(
                    self._origin(second.name, "data_dir"),
                    f"{second.data_dir} overlaps the data folder of {other};"
                    f" give apps.{second.name} a data_dir of its own",
                )
        for app in apps:
            if metrics and metrics.overlaps(app.listen):
                self._report(
                    ("supervisor", "metrics"),
                    f"port {metrics.port} is also used by apps.{app.name}; choose another",
                )
            if app.offsite:
                self._check_offsite(app, app.offsite, config)
            # The data folder changes owner and mode, and a restore replaces what is in it.
            for name, folder in (("path", app.path), ("state_dir", config.supervisor.state_dir)):
                if folder.is_relative_to(app.data_dir):
                    self._report(
                        self._origin(app.name, "data_dir"),
                        f"{app.data_dir} contains {name}; name a folder that holds only data,"
                        f' such as "{app.data_dir / "pb_data"}"',
                    )

    def _check_offsite(self, app: AppConfig, offsite: Offsite, config: Config) -> None:
        at = self._origin(app.name, "offsite")
        if offsite.url.startswith("s3:") and not (offsite.env_file or offsite.host_role):
            self._report(
                at,
                'the bucket needs credentials; add env_file = "offsite.env", or host_role = true'
                " to use this host's cloud role",
            )
        if offsite.env_file and any(offsite.env_file == a.env_file for a in config.apps.values()):
            self._report(at, "hooks see an app's env_file; give offsite a file of its own")
        folder = Path(offsite.url.removeprefix("file://"))
        if any(map(folder.is_relative_to, (config.supervisor.state_dir, app.data_dir))):
            self._report(at, f"{folder} would be lost with the data; name a folder on another disk")

    def _origin(self, app: str, key: str) -> KeyPath:
        tables, first = self._document.tables, key.partition(".")[0]
        defaults = tables.get("defaults")
        inherited = isinstance(defaults, dict) and first in defaults
        if inherited and first not in tables["apps"][app]:
            return ("defaults", *key.split("."))
        return ("apps", app, *key.split("."))

    def _locate(self, app: str, key: str) -> str:
        return self._document.locate(self._origin(app, key))

    def _report(self, key: KeyPath, problem: str) -> None:
        self._problems.append(f"{self._document.locate(key)}: {problem}")


def _valid(found: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in found.items() if value is not ...}


def _place_section(name: str, value: object) -> str:
    if name in keys_of(SupervisorConfig) or name in keys_of(AppConfig):
        return _place_key(name, None)
    if isinstance(value, dict) and value.keys() & {"path", "listen"}:
        return f"did you mean [apps.{name}]?"
    return suggest(name, _SECTIONS, "sections")


def _place_key(name: str, kind: type | None) -> str:
    if kind is not SupervisorConfig and name in keys_of(SupervisorConfig):
        return "move it under [supervisor]"
    if kind is None or (kind is SupervisorConfig and name in keys_of(AppConfig)):
        return "move it under [defaults] or [apps.NAME]"
    if name == "port" and kind is AppConfig:
        return 'write listen = "127.0.0.1:PORT"'
    if name == "client_secret":
        return "put the secret in a file, and name that with client_secret_file"
    return suggest(name, keys_of(kind), "keys here")
