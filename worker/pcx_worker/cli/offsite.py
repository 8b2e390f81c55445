"""The commands with which the supervisor makes, checks and installs an offsite copy."""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

from pcx_worker.cli.data import Result, run_action
from pcx_worker.cli.importing import uncollected
from pcx_worker.options import Options
from pcx_worker.store import paths


def register(subparsers: Any) -> None:
    receive = subparsers.add_parser("receive", help="check a download (for the supervisor)")
    receive.add_argument("action", choices=("compare", "seal", "install"))
    receive.add_argument("folder", type=Path)
    receive.add_argument("--taken", type=float, default=0, help="its time, in Unix seconds")
    receive.add_argument("--with-grants", action="store_true", help="replace the grants too")
    checksums = subparsers.add_parser("checksums", help="checksum each table (for the supervisor)")
    checksums.add_argument("socket", type=Path, help="Litestream's control socket")
    end_log = subparsers.add_parser("end-log", help="end an unfinished write (for the supervisor)")
    for parser, action in ((receive, _receive), (checksums, _checksums), (end_log, _end_log)):
        parser.add_argument("--json", action="store_true", help="print one line of JSON")
        parser.set_defaults(run=partial(run_action, action))


def _receive(options: Options, arguments: argparse.Namespace) -> Result:
    with uncollected():
        from pcx_worker.backups.received import Received

    copy = Received(arguments.folder)
    copy.check(strict=arguments.action == "compare")
    report: dict[str, Any] = {"files": len(copy.files), "missingFiles": copy.missing_files()}
    report["migrations"] = copy.migrations()
    if arguments.with_grants:
        copy.replace_grants(options.data_dir)
    if arguments.action == "compare":
        report["tables"], report["rows"] = copy.checksums()
    elif arguments.action == "seal":
        copy.seal(arguments.taken)
    else:
        copy.install(options.data_dir)
    return report, ""


def _checksums(options: Options, arguments: argparse.Namespace) -> Result:
    with uncollected():
        from pcx_worker.backups.received import live_checksums

    txid, tables = live_checksums(options.data_dir / paths.DATABASE, arguments.socket.absolute())
    return {"txid": txid, "tables": tables}, ""


def _end_log(options: Options, arguments: argparse.Namespace) -> Result:
    """Write over what follows the log's last commit, in a way that a worker knows as harmless."""
    with uncollected():
        from pcx_worker.backups import copies

    with copies.connect(options.data_dir / paths.DATABASE, writable=True) as connection:
        # Without this table, Litestream itself begins with a write.
        if connection.table_exists("main", "_litestream_seq"):
            connection.execute(
                "INSERT INTO _litestream_seq VALUES (1, 1) ON CONFLICT DO UPDATE SET seq = seq + 1"
            )
    return {}, ""
