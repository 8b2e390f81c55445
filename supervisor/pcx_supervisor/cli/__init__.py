"""The `pcx-supervisor` command."""

import importlib
import io
import os
import sys
from collections.abc import Sequence

from pcx_supervisor.cli.arguments import build_parser
from pcx_supervisor.errors import ConfigError, NotRunning, SupervisorError, explain

EXIT_FAILED = 1
EXIT_NOT_RUNNING = 3
_EXIT_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name may not fit the locale.
    # Imported on demand: `status` should not pay for Trio, nor `run` for the table printer.
    module, function = arguments.handler.split(":")
    handler = getattr(importlib.import_module(f"{__name__}.{module}"), function)
    try:
        status: int = handler(arguments) or 0
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (SupervisorError, OSError) as error:
        for problem in error.problems if isinstance(error, ConfigError) else [explain(error)]:
            print(f"error: {problem}", file=sys.stderr)
        return EXIT_NOT_RUNNING if isinstance(error, NotRunning) else EXIT_FAILED
    except KeyboardInterrupt:
        return _EXIT_INTERRUPTED
