"""The `check` and `sample` commands, which try an app out. Both print JSON."""

import argparse
import json
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

from pcx_worker.errors import StartupError
from pcx_worker.options import Options


def register(subparsers: Any) -> None:
    subparsers.add_parser(
        "check", help="load the config, migrations and hooks on an empty, temporary database"
    ).set_defaults(run=_check)
    subparsers.add_parser(
        "sample", help="fill an app that has no accounts yet from its sample_data.py"
    ).set_defaults(run=_sample)


def _check(options: Options, _: argparse.Namespace) -> int:
    errors, warnings = _unsupported_javascript(options), []
    if not errors:
        with tempfile.TemporaryDirectory(prefix="pcx-check-") as folder:
            try:
                warnings = _boot(replace(options, data_dir=Path(folder)), options.data_dir)
            except StartupError as error:
                errors = [str(error)]
    print(json.dumps({"errors": errors, "warnings": warnings}))
    return 1 if errors else 0


def _unsupported_javascript(options: Options) -> list[str]:
    if not [*options.migrations_dir.glob("*.[jt]s"), *options.hooks_dir.glob("*.pb.[jt]s")]:
        return []
    from pcx_worker import js

    return js.unsupported_names(options.migrations_dir, options.hooks_dir)


def _boot(options: Options, real_data: Path) -> list[str]:
    from pcx_worker.api.installers import install_all
    from pcx_worker.migrations import migration_files
    from pcx_worker.reads.leaks import open_rule_warnings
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
        return warnings + (
            open_rule_warnings(runtime.app.collections, runtime.config) if runtime.config else []
        )


def _sample(options: Options, _: argparse.Namespace) -> None:
    from pcx_worker.appcode import entry_point
    from pcx_worker.errors import blaming
    from pcx_worker.runtime import open_runtime
    from pcx_worker.store.process_locks import writing

    source = options.migrations_dir.parent / "sample_data.py"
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
