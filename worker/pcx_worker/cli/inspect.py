"""The `check`, `sample` and `access` commands, which try an app out. All print JSON."""

import argparse
import json
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pcx_worker.cli.data import Result, run_action
from pcx_worker.cli.importing import uncollected
from pcx_worker.errors import StartupError
from pcx_worker.options import Options

if TYPE_CHECKING:
    from pcx_worker.runtime import Runtime


def register(subparsers: Any) -> None:
    subparsers.add_parser(
        "check", help="load the config, migrations and hooks on an empty, temporary database"
    ).set_defaults(run=_check)
    subparsers.add_parser(
        "sample", help="fill an app that has no accounts yet from its sample_data.py"
    ).set_defaults(run=_sample)
    access = subparsers.add_parser(
        "access", help="count the rows that each account can see", allow_abbrev=False
    )
    access.add_argument("--json", action="store_true", help="print one line of JSON")
    choice = access.add_mutually_exclusive_group()
    choice.add_argument("--as", dest="email", metavar="EMAIL", help="only this account")
    choice.add_argument(
        "--since", type=Path, metavar="FILE", help="migrate a copy, and compare with this config"
    )
    access.set_defaults(run=partial(run_action, _access))


def _check(options: Options, _: argparse.Namespace) -> int:
    errors, warnings = _survey_javascript(options)
    if not errors:
        with tempfile.TemporaryDirectory(prefix="pcx-check-") as folder:
            try:
                warnings += _boot(replace(options, data_dir=Path(folder)), options.data_dir)
            except StartupError as error:
                errors = [str(error)]
    print(json.dumps({"errors": errors, "warnings": warnings}))
    return 1 if errors else 0


def _survey_javascript(options: Options) -> tuple[list[str], list[str]]:
    """Returns the errors and the warnings."""
    if not [*options.migrations_dir.glob("*.[jt]s"), *options.hooks_dir.glob("*.pb.[jt]s")]:
        return [], []
    from pcx_worker import js

    folders = options.migrations_dir, options.hooks_dir
    return js.unsupported_names(*folders), js.unknown_globals(*folders)


def _boot(options: Options, real_data: Path) -> list[str]:
    with uncollected():
        from pcx_worker.api.installers import install_all
        from pcx_worker.migrations import migration_files
        from pcx_worker.runtime import open_runtime

    warnings = []
    if not migration_files(options.migrations_dir) and (real_data / "data.db").exists():
        # The collections exist only in the real data, so the config cannot be tried here.
        if options.context_config:
            from pcx_worker.config import load_config

            load_config(options.context_config)
            warnings.append(
                "the app has no migrations, so its tables are checked only at its start"
            )
        options = replace(options, context_config=None)
    runtime = open_runtime(options, rehearsal=True)
    with runtime.closing:
        install_all(runtime)
        return warnings + review_policy(runtime)


def review_policy(runtime: "Runtime") -> list[str]:
    """Fills an empty filtered app with its sample data, and returns the warnings on its policy."""
    from pcx_worker.appcode import entry_point
    from pcx_worker.errors import blaming
    from pcx_worker.reads.leaks import policy_warnings
    from pcx_worker.values import passwords

    app, config, warnings = runtime.app, runtime.config, []
    if not (config and config.snapshot):
        return []
    if (source := _sample_file(runtime.options)).is_file():
        passwords.DEFAULT_COST = 4  # These passwords protect nothing.
        try:
            with blaming(source), app.transaction():
                entry_point(source, "load")(app)
        except StartupError as error:
            warnings.append(f"the policy was checked without sample data: {error}")
    samples = app.find_all_by(config.auth_collection)
    values = {"email": "newcomer@pcx.invalid", "verified": True}
    newcomer = app.new_record(config.auth_collection, values)
    newcomer.discard_password()
    app.save(newcomer, validate=False, hooks=False)
    return warnings + policy_warnings(app, config, newcomer, samples)


def _access(options: Options, arguments: argparse.Namespace) -> Result:
    from pcx_worker.backups.copies import connect
    from pcx_worker.config import load_config
    from pcx_worker.reads.audience import Audience, describe_access
    from pcx_worker.store import paths

    if not options.context_config:
        raise StartupError("the app has no pocketcontext.json, so only its rules say who sees what")
    if arguments.since:
        with uncollected():
            from pcx_worker.lifecycle.rehearsal import rehearse_access

        return rehearse_access(options, load_config(arguments.since)), ""
    with connect(options.data_dir / paths.DATABASE) as connection:
        audience = Audience(connection, load_config(options.context_config))
        return describe_access(audience, arguments.email), ""


def _sample_file(options: Options) -> Path:
    return options.migrations_dir.parent / "sample_data.py"


def _sample(options: Options, _: argparse.Namespace) -> None:
    with uncollected():
        from pcx_worker.appcode import entry_point
        from pcx_worker.errors import blaming
        from pcx_worker.runtime import open_runtime
        from pcx_worker.store.process_locks import writing

    source = _sample_file(options)
    if not source.is_file():
        raise StartupError(f"the app has no sample data: {source} does not exist")
    with writing(options.data_dir, options.maintenance_wait_ms):
        runtime = open_runtime(options, migrate="if-empty")
        app = runtime.app
        with runtime.closing:
            accounts = [each for each in app.collections.all() if each.is_auth and not each.system]
            if any(app.count_records(collection) for collection in accounts):
                raise StartupError(
                    f"{options.data_dir} has accounts already, so it gets no samples"
                )
            with blaming(source), app.transaction():
                summary = entry_point(source, "load")(app)
    print(json.dumps(summary))
