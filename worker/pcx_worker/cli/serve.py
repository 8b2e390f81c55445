"""The `serve` command."""

import argparse
from typing import Any

from pcx_worker.cli.importing import uncollected
from pcx_worker.errors import StartupError
from pcx_worker.options import Options

DEFAULT_ADDRESS = "127.0.0.1:8090"


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser("serve", help="run the app's server", allow_abbrev=False)
    add = parser.add_argument
    add("--http", default=DEFAULT_ADDRESS, metavar="HOST:PORT", help="where (%(default)s)")
    add(
        "--migrate",
        choices=("always", "if-empty", "never"),
        default="always",
        help="when to apply pending migrations (%(default)s)",
    )
    add("--listenFd", type=int, metavar="N", help="a listening socket, in place of --http")
    add("--controlFd", type=int, metavar="N", help="the supervisor's control socket")
    add("--standby", action="store_true", help="wait for the supervisor's word to boot")
    add("--https", help=argparse.SUPPRESS)
    parser.set_defaults(run=_serve)


def _serve(options: Options, arguments: argparse.Namespace) -> int:
    if arguments.https:
        raise StartupError("pcx serves plain HTTP: drop --https, and put a TLS proxy in front")
    if arguments.standby and arguments.controlFd is None:
        raise StartupError("--standby needs --controlFd")
    channel = None
    if arguments.controlFd is not None:
        from pcx_worker.lifecycle.control import ControlChannel

        channel = ControlChannel(arguments.controlFd)

    with uncollected():
        from pcx_worker.lifecycle import launch

    inherited = arguments.listenFd is not None
    sock = launch.inherit(arguments.listenFd) if inherited else launch.bind(arguments.http)
    if channel is None:
        launch.serve_alone(options, sock, arguments.migrate)
        return 0
    if not inherited:
        raise StartupError("--controlFd needs --listenFd")
    return launch.serve_supervised(options, sock, channel, arguments.migrate, arguments.standby)
