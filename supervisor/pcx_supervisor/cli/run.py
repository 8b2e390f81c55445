"""`run`."""

from argparse import Namespace

from pcx_supervisor import daemon
from pcx_supervisor.config.loader import find_config, load_config


def run(arguments: Namespace) -> None:
    daemon.run(load_config(find_config(arguments.config)))
