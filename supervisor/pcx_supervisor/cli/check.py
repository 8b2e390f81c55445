"""The `check` command, which finds mistakes before a start. It touches no app's data."""

import contextlib
import os
import shutil
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import trio

from pcx_supervisor import durable, protocol
from pcx_supervisor.cli.printing import coloured, printable
from pcx_supervisor.config.loader import find_config, load_config, unknown_app
from pcx_supervisor.config.model import AppConfig, Config
from pcx_supervisor.config.paths import StatePaths
from pcx_supervisor.control.client import is_running
from pcx_supervisor.errors import EXIT_FAILED, SupervisorError, WorkerError, explain
from pcx_supervisor.lifecycle import preflight
from pcx_supervisor.lifecycle.app import SavedState
from pcx_supervisor.lifecycle.former import renaming_problem
from pcx_supervisor.offsite import litestream
from pcx_supervisor.offsite.bucket import Bucket
from pcx_supervisor.processes import limits
from pcx_supervisor.processes.oneshot import run_once
from pcx_supervisor.processes.ports import why_unavailable
from pcx_supervisor.processes.unix_user import allow_traversal, find_user, make_private_folder
from pcx_supervisor.releases import migrations, source
from pcx_supervisor.releases.program import (
    Program,
    Programs,
    enforce_pin,
    find_worker,
    pin_mismatch,
    read_pin,
    worker_launch,
)
from pcx_supervisor.releases.store import copy_files


@dataclass
class _Findings:
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def check(arguments: Namespace) -> int:
    config = load_config(find_config(arguments.config))
    if arguments.app and arguments.app not in config.apps:
        raise unknown_app(arguments.app, config.apps)
    found = {name: _Findings() for name in ([arguments.app] if arguments.app else config.apps)}
    trio.run(_check_apps, config, found)
    errors = sum(len(findings.errors) for findings in found.values())
    warnings = sum(len(findings.warnings) for findings in found.values())
    if (command := config.supervisor.alerts.command) and not shutil.which(command[0]):
        _print(
            "alerts", _Findings(warnings=[f"{command[0]} is not a program, so no alert is sent"])
        )
        warnings += 1
    counts = _counts(app=len(found), error=errors, warning=warnings)
    print(f"{config.file}: {', '.join(counts)}")
    return EXIT_FAILED if errors else 0


def _counts(**counts: int) -> Iterator[str]:
    for noun, count in counts.items():
        yield f"{count or 'no'} {noun}{'s' * (count != 1)}"


async def _check_apps(config: Config, found: dict[str, _Findings]) -> None:
    programs, cores = Programs(), trio.CapacityLimiter(os.cpu_count() or 1)
    # A supervisor that runs holds the ports itself.
    try_ports = not is_running(StatePaths(config.supervisor.state_dir).control_socket)

    async def check_app(app: AppConfig, findings: _Findings) -> None:
        findings.errors += preflight.find_problems(config, app.name)
        try:
            if not findings.errors:
                findings.warnings += preflight.find_warnings(config, app.name)
                findings.errors += _conflicts_with_state(config, app)
                await _check_offsite(config, app, findings)
                async with cores:
                    program = await programs.describe(find_worker(app), app)
                    await _ask_worker(config, app, program, findings)
                _check_pin(app, program, findings)
        except (SupervisorError, OSError) as error:
            findings.errors.append(explain(error))
        if try_ports and (taken := why_unavailable(app.listen)):
            findings.warnings.append(f"{config.locate(app.name, 'listen')}: {taken}")

    async with trio.open_nursery() as nursery:
        for name, findings in found.items():
            nursery.start_soon(check_app, config.apps[name], findings)
    for name, findings in found.items():
        _print(name, findings)


def _conflicts_with_state(config: Config, app: AppConfig) -> list[str]:
    """Compares the app with what has run here, if this account may read the state folder."""
    problems: list[str] = []
    paths = StatePaths(config.supervisor.state_dir).app(app.name)
    with contextlib.suppress(PermissionError):
        saved = durable.read_json(paths.state_file, SavedState)
        if saved and saved.proven and saved.release:
            altered = migrations.altered_migrations(paths.releases / saved.release, app.path)
            problems += [f"{problem}; {migrations.REMEDY}" for problem in altered]
        problems += filter(None, [renaming_problem(config, app.name)])
    return problems


async def _check_offsite(config: Config, app: AppConfig, findings: _Findings) -> None:
    """Finds what this host lacks. The bucket is not asked: `drill` does that."""
    if not (offsite := app.offsite):
        return
    where = config.locate(app.name, "offsite")
    try:
        Bucket(offsite, app.name).check_settings()
        if offsite.continuous:
            await litestream.find_program()
    except SupervisorError as error:
        findings.errors.append(f"{where}: {error}")
        return
    if not (offsite.continuous or app.backups.every):
        findings.warnings.append(f"{where}: nothing is sent by itself; set backups.every")
    if (keys := offsite.env_file) and keys.exists():
        user = find_user(app.user)
        if keys.stat().st_mode & 0o004 or (user and user.can_read(keys.resolve())):
            findings.warnings.append(f"{where}: others can read {keys}; run `chmod 600` on it")


def _check_pin(app: AppConfig, program: Program, findings: _Findings) -> None:
    pin = read_pin(app.path)
    if app.version_pin == "enforce":
        enforce_pin(pin, program)
    elif mismatch := pin_mismatch(pin, program):
        findings.warnings.append(mismatch)


async def _ask_worker(
    config: Config, app: AppConfig, program: Program, findings: _Findings
) -> None:
    """Checks a copy made as a release would be, so the app's user can read it."""
    with tempfile.TemporaryDirectory(prefix="pcx-check-") as temporary:
        root, user = Path(temporary).resolve(), find_user(app.user)
        code, data = root / "app", root / "pb_data"
        copy_files(source.app_files(app, config.supervisor.state_dir), code)
        make_private_folder(data, user)
        allow_traversal(root, user)
        with trio.move_on_after(app.start_timeout) as deadline:
            outcome = await run_once(
                worker_launch(app, program.path, code, "check", data_dir=data),
                watchers=[limits.memory(lambda: app.memory_limit)],
            )
        if deadline.cancelled_caught:
            raise SupervisorError("its migrations and hooks did not load within start_timeout")
    try:
        report = protocol.read(protocol.CheckResult, outcome.printed)
    except WorkerError:
        report = protocol.CheckResult([str(outcome.failure())])
    for texts, into in ((report.errors, findings.errors), (report.warnings, findings.warnings)):
        into += [text.replace(str(code), str(app.path)) for text in texts]


def _print(name: str, findings: _Findings) -> None:
    for kind, texts in (("error", findings.errors), ("warning", findings.warnings)):
        for text in texts:
            print(f"{name}: {coloured(kind)}: {printable(text)}")
    if not findings.errors and not findings.warnings:
        print(f"{name}: {coloured('ok')}")
