"""The `new` command, which writes a small app with a test and lists it in the configuration."""

import importlib.util
import os
import re
from argparse import Namespace
from pathlib import Path
from string import Template

from pcx_supervisor import __version__
from pcx_supervisor.cli.init import ignore_data_and_secrets
from pcx_supervisor.cli.printing import command_line, supervisor_line
from pcx_supervisor.config.document import Document
from pcx_supervisor.config.loader import LOCAL_CONFIG, load_config
from pcx_supervisor.config.model import Config
from pcx_supervisor.config.paths import StatePaths
from pcx_supervisor.config.textfile import append_text
from pcx_supervisor.config.values import Address
from pcx_supervisor.control.client import is_running
from pcx_supervisor.errors import ConfigError, SupervisorError
from pcx_supervisor.processes.ports import why_unavailable
from pcx_supervisor.releases.program import PIN_FILE

# The name is also the skill's, and these are the rules for that.
_NAME = re.compile(r"(?=.{1,63}\Z)[a-z0-9]+(-[a-z0-9]+)*")
_TEMPLATES = Path(__file__).with_name("scaffold")
_FIRST_PORT = 8091


def new(arguments: Namespace) -> None:
    name = arguments.name
    if not _NAME.fullmatch(name):
        raise SupervisorError(
            f"{name!r} cannot name an app; use up to 63 lower-case letters, digits and single"
            " hyphens, as in team-notes"
        )
    # Never /etc/pcx/apps.toml by default: an app is written in a working folder.
    file = Path(arguments.config or os.environ.get("PCX_CONFIG") or LOCAL_CONFIG).absolute()
    config = load_config(file) if file.exists() and Document(file).tables else None
    home = file.parent.resolve()
    root = home.parent if home.name == "etc" else home
    folder = root / "apps" / name
    if config and name in map(str.lower, config.apps):
        raise SupervisorError(f"{file} lists an app named {name} already; choose another name")
    if folder.exists():
        raise SupervisorError(f"{folder} exists already; choose another name")
    address = _free_address(config)
    table = f'[apps.{name}]\npath = "{os.path.relpath(folder, home)}"\nlisten = "{address}"\n'
    _write_app(folder, name)
    if not config:
        home.mkdir(parents=True, exist_ok=True)
        file.touch()
        ignore_data_and_secrets(root)
    _print_next_steps(_add_to_config(file, table), name, folder)


def _free_address(config: Config | None) -> Address:
    """Returns the first free port after those of the other apps."""
    listed = [app.listen.port for app in config.apps.values()] if config else []
    metrics = config and config.supervisor.metrics
    for port in range(max(listed, default=_FIRST_PORT - 1) + 1, 65536):
        address = Address("127.0.0.1", port)
        if not (metrics and metrics.port == port) and not why_unavailable(address):
            return address
    raise SupervisorError("found no free port above those of the other apps")


def _write_app(folder: Path, name: str) -> None:
    for template, target in {
        "pocketcontext.json": "pocketcontext.json",
        "migration.py": "pb_migrations/1_create_notes.py",
        "hooks.py": "pb_hooks/notes.py",
        "sample_data.py": "sample_data.py",
        "SKILL.md": f"skill/{name}/SKILL.md",
        # pytest refuses two test files of one name, and a deployment has several apps.
        "test.py": f"tests/test_{name.replace('-', '_')}.py",
    }.items():
        text = (_TEMPLATES / f"{template}.template").read_text(encoding="utf-8")
        (folder / target).parent.mkdir(parents=True, exist_ok=True)
        (folder / target).write_text(Template(text).substitute(name=name), encoding="utf-8")
    (folder / PIN_FILE).write_text(f"{__version__}\n", encoding="utf-8")


def _add_to_config(file: Path, table: str) -> Config:
    size = file.stat().st_size
    append_text(file, "\n" * bool(size) + table)
    try:
        return load_config(file)
    except ConfigError as error:
        os.truncate(file, size)
        raise ConfigError(
            *error.problems, f"the app was written, but you must list it in {file} yourself"
        ) from None


def _print_next_steps(config: Config, name: str, folder: Path) -> None:
    running = is_running(StatePaths(config.supervisor.state_dir).control_socket)
    shown = os.path.relpath(folder)
    print(f"Wrote {shown}, and listed it in {os.path.relpath(config.file)}. Next:\n")
    if not importlib.util.find_spec("pytest"):
        print(f"  {command_line('python', '-m', 'pip', 'install', 'pytest')}")
    print(f"  {command_line('python', '-m', 'pytest', shown)}")
    print(f"  {supervisor_line(config.file, 'reload' if running else 'run')}")
    account = supervisor_line(config.file, "account", name, "add", "you@example.com")
    print(f"  {account}{'' if running else '    # in another terminal'}")
    print(f"\nIt will be at {config.apps[name].url}")
