"""The `demo` command, which runs the bundled apps with sample data and suggests first steps."""

import functools
import os
import shlex
import shutil
import sys
from argparse import Namespace
from typing import Literal

import msgspec
import trio

from pcx_supervisor import durable
from pcx_supervisor.cli.init import bundled_ports, write_deployment
from pcx_supervisor.cli.printing import command_line, print_table
from pcx_supervisor.config.loader import LOCAL_CONFIG, load_config
from pcx_supervisor.config.model import AppConfig, Config
from pcx_supervisor.config.paths import StatePaths
from pcx_supervisor.config.values import Address
from pcx_supervisor.control import daemon
from pcx_supervisor.errors import SupervisorError, explain
from pcx_supervisor.lifecycle.fleet import Fleet
from pcx_supervisor.processes.oneshot import run_once
from pcx_supervisor.processes.ports import why_unavailable
from pcx_supervisor.processes.unix_user import allow_traversal, find_user, make_private_folder
from pcx_supervisor.releases.program import find_worker, worker_launch

SAMPLE_SCRIPT = "sample_data.py"
_SAMPLE_FILE = "sample.json"


class Account(msgspec.Struct):
    email: str
    password: str
    role: str = ""


class Sample(msgspec.Struct):
    """An app's sample logins and query, stored so that a later `demo` can show them again."""

    accounts: list[Account]
    query: str = ""
    version: Literal[1] = 1


def demo(arguments: Namespace) -> None:
    file = arguments.dir.absolute() / LOCAL_CONFIG
    if not file.exists():
        write_deployment(arguments.dir, arguments.first_port or _first_free_port())
    config = load_config(file)
    ports = [app.listen.port for app in config.apps.values()]
    if arguments.first_port not in (None, *ports[:1]):
        raise SupervisorError(f"{file} has its ports already; edit them, or name another folder")
    paths = StatePaths(config.supervisor.state_dir)
    paths.create()
    trio.run(_load_samples, config, paths)
    # Routine lines would push the logins off the screen; `history` has them.
    daemon.run(config, functools.partial(_welcome, paths), log_level="warning")


def _first_free_port() -> int:
    """Returns the first of the usual ports, or of the next block that is free."""
    ports = bundled_ports()
    for shift in range(0, 10_000, 100):
        if not any(why_unavailable(Address("127.0.0.1", port + shift)) for port in ports):
            return ports[0] + shift
    raise SupervisorError("found no free ports; choose them with --first-port")


async def _load_samples(config: Config, paths: StatePaths) -> None:
    cores = trio.CapacityLimiter(os.cpu_count() or 1)

    async def load(app: AppConfig) -> None:
        try:
            async with cores:
                await _load_sample(app, paths)
        except (SupervisorError, OSError, msgspec.ValidationError) as error:
            print(f"warning: {app.name} has no sample data: {explain(error)}", file=sys.stderr)

    # Only an app that has never had data, or a release, gets samples.
    fresh = [
        app
        for app in config.apps.values()
        if (app.path / SAMPLE_SCRIPT).exists()
        and not app.data_dir.exists()
        and not paths.app(app.name).state_file.exists()
    ]
    if fresh:
        print(f"Loading fictional sample data into {len(fresh)} apps...", flush=True)
    async with trio.open_nursery() as nursery:
        for app in fresh:
            nursery.start_soon(load, app)


async def _load_sample(app: AppConfig, paths: StatePaths) -> None:
    """Loads an app's sample data, through a draft folder so that Ctrl-C leaves no half of it."""
    state, user = paths.app(app.name), find_user(app.user)
    state.create()
    allow_traversal(state.root, user)
    draft = app.data_dir.with_name(f".{app.data_dir.name}.sample")
    shutil.rmtree(draft, ignore_errors=True)
    make_private_folder(draft, user)
    try:
        outcome = await run_once(
            worker_launch(app, find_worker(app), app.path, "sample", data_dir=draft)
        )
        durable.write_json(state.root / _SAMPLE_FILE, msgspec.convert(outcome.result(), Sample))
        draft.rename(app.data_dir)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


async def _welcome(paths: StatePaths, fleet: Fleet) -> None:
    rows: list[tuple[str, ...]] = []
    example: list[str] = []
    for app in fleet:
        about = (app.name, app.config.url, str(await app.lifecycle.wait_for_start()))
        sample = durable.read_json(paths.app(app.name).root / _SAMPLE_FILE, Sample)
        logins = [(a.email, a.password, a.role) for a in sample.accounts] if sample else []
        for login in logins or [("", "", "")]:
            rows.append((*about, *login))
            about = (" ", " ", " ")
        if sample and logins and not example:
            example = _first_steps(app.config.url, sample)
    print()
    print_table(("APP", "URL", "STATE", "EMAIL", "PASSWORD", "ROLE"), rows)
    print("\nOpen a URL in a browser and sign in. An idle app starts at its first request.")
    print("Or paste this into another terminal, to read as an assistant does:\n")
    status = command_line("pcx-supervisor", "--config", str(fleet.config.file), "status")
    for line in (*example, status):
        print(f"  {line}")
    print("\nCtrl-C stops the demo. Its data is kept for the next one.\n", flush=True)


def _first_steps(url: str, sample: Sample) -> list[str]:
    account = sample.accounts[0]
    login = command_line("pcx", "login", "--email", account.email)
    return [
        f"export PCX_URL={shlex.quote(url)}",
        f"echo {shlex.quote(account.password)} | {login}",
        command_line("pcx", "sql", sample.query),
    ]
