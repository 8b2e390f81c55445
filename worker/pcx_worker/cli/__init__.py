"""The `pcx-worker` command. Each command imports the server's code only when it runs."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from pcx_worker import __version__
from pcx_worker.cli import accounts, data, inspect, migrate, offsite, serve
from pcx_worker.errors import ApiError, OperationError, StartupError
from pcx_worker.log import log
from pcx_worker.options import DEFAULT_CONFIG, Options

POCKETBASE_API = "0.40"


def build_parsers() -> tuple[argparse.ArgumentParser, argparse.ArgumentParser]:
    """Build two parsers: for the flags that may stand anywhere, and for the commands."""
    flags = argparse.ArgumentParser("pcx-worker", add_help=False, allow_abbrev=False)
    for flag, default, meaning in (
        ("--dir", "pb_data", "the data folder"),
        ("--migrationsDir", "pb_migrations", "the migrations"),
        ("--hooksDir", "pb_hooks", "the hooks"),
        ("--publicDir", "pb_public", "the app's own pages"),
    ):
        flags.add_argument(flag, default=default, metavar="PATH", help=f"{meaning} ({default})")
    flags.add_argument("--contextConfig", metavar="FILE", help=f"what SQL sees ({DEFAULT_CONFIG})")
    flags.add_argument("--origins", action="append", metavar="LIST", help="CORS origins (*)")
    flags.add_argument(
        "--maintenanceWaitMs", type=int, metavar="N", help="how long a write waits for the lock"
    )
    flags.add_argument("--dev", action="store_true", help="log debug lines too")
    # PocketBase's flags, accepted so that existing start scripts work.
    flags.add_argument("--encryptionEnv", help=argparse.SUPPRESS)
    flags.add_argument("--queryTimeout", help=argparse.SUPPRESS)
    version = f"pcx-worker {__version__} (PocketBase API {POCKETBASE_API})"
    flags.add_argument("-v", "--version", action="version", version=version)
    commands = argparse.ArgumentParser(
        "pcx-worker", parents=[flags], allow_abbrev=False, description="One pcx app's server."
    )
    subparsers = commands.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (serve, migrate, accounts, inspect, data, offsite):
        module.register(subparsers)
    return flags, commands


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    flags, commands = build_parsers()
    split = words.index("--") if "--" in words else len(words)
    given, rest = flags.parse_known_args(words[:split])
    # A `--` before any command only separates a wrapper's flags from the command.
    arguments = commands.parse_args([*rest, *words[split if rest else split + 1 :]])
    log.verbose = given.dev
    try:
        return int(arguments.run(_options(given), arguments) or 0)
    except (StartupError, OperationError, ApiError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def _options(given: argparse.Namespace) -> Options:
    config = Path(given.contextConfig or DEFAULT_CONFIG).absolute()
    origins = [origin.strip() for listed in given.origins or ["*"] for origin in listed.split(",")]
    if os.environ.get(given.encryptionEnv or ""):
        raise StartupError("pcx does not support encrypted settings; drop --encryptionEnv")
    if (given.maintenanceWaitMs or 0) < 0:
        raise StartupError("--maintenanceWaitMs cannot be negative")
    return Options(
        data_dir=Path(given.dir).absolute(),
        migrations_dir=Path(given.migrationsDir).absolute(),
        hooks_dir=Path(given.hooksDir).absolute(),
        public_dir=Path(given.publicDir).absolute(),
        context_config=config if given.contextConfig or config.exists() else None,
        origins=tuple(filter(None, origins)),
        maintenance_wait_ms=given.maintenanceWaitMs,
    )
