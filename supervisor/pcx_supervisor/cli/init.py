"""The `init` command, which writes a deployment folder with the bundled apps."""

import itertools
import re
import shlex
import shutil
from argparse import Namespace
from pathlib import Path

from pcx_supervisor.cli.printing import command_line
from pcx_supervisor.config.loader import LOCAL_CONFIG
from pcx_supervisor.errors import SupervisorError
from pcx_supervisor.releases import bundled, source

_LISTEN = re.compile(r'^(listen = "127\.0\.0\.1:)(\d+)', re.MULTILINE)
_IGNORED = ("/var/", "pb_data/", "*.env", ".env", "*.secret", "__pycache__/", ".pytest_cache/")


def init(arguments: Namespace) -> None:
    write_deployment(arguments.dir, arguments.first_port)
    print(f"Wrote {arguments.dir / LOCAL_CONFIG} and the apps in {arguments.dir / 'apps'}. Next:\n")
    print(f"  cd {shlex.quote(str(arguments.dir))}")
    print(f"  {command_line('pcx-supervisor', 'run')}")
    account = command_line("pcx-supervisor", "account", "tasks", "add", "you@example.com")
    print(f"  {account}    # in another terminal")


def bundled_folder() -> Path:
    """Returns the folder of apps/, etc/ and systemd/, in an installed package or a checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "bundled" if (package / "bundled" / "etc").is_dir() else package.parents[1]


def bundled_ports() -> list[int]:
    return [int(found[2]) for found in _LISTEN.finditer(_bundled_config())]


def write_deployment(folder: Path, first_port: int | None) -> None:
    """Writes a deployment, overwriting nothing. The configuration comes last, to mark it done."""
    config = _bundled_config()
    if first_port is not None:
        if not 1 <= first_port <= (highest := 65536 - len(bundled_ports())):
            raise SupervisorError(f"--first-port must be from 1 to {highest}")
        ports = itertools.count(first_port)
        config = _LISTEN.sub(lambda found: f"{found[1]}{next(ports)}", config)
    if (folder / LOCAL_CONFIG).exists():
        raise SupervisorError(f"{folder / LOCAL_CONFIG} exists already; name another folder")
    copies = {
        folder / part / file.name: file.path
        for part in ("apps", "systemd")
        for file in source.list_files(bundled_folder() / part)
    }
    for copy, original in copies.items():
        if copy.exists() and copy.read_bytes() != original.read_bytes():
            raise SupervisorError(f"{copy} exists already; name another folder")
    for copy, original in copies.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(original, copy)
    for app in (bundled_folder() / "apps").glob("*/pocketcontext.json"):
        bundled.record(folder / "apps" / app.parent.name, bundled.describe(app.parent))
    ignore_data_and_secrets(folder)
    (folder / LOCAL_CONFIG).parent.mkdir(exist_ok=True)
    (folder / LOCAL_CONFIG).write_text(config, encoding="utf-8")


def _bundled_config() -> str:
    return (bundled_folder() / LOCAL_CONFIG).read_text(encoding="utf-8")


def ignore_data_and_secrets(folder: Path) -> None:
    file = folder / ".gitignore"
    before = file.read_bytes() if file.exists() else b""
    if missing := [line for line in _IGNORED if line.encode() not in before.splitlines()]:
        addition = "\n".join(["# Data and secrets stay out of Git.", *missing, ""])
        file.write_bytes(before + b"\n" * bool(before) + addition.encode())
