"""The `pcx-supervisor` command."""

import gc
import io
import os
import sys
from collections.abc import Sequence

from pcx_supervisor.cli.arguments import build_parser
from pcx_supervisor.errors import (
    EXIT_FAILED,
    EXIT_NOT_RUNNING,
    ConfigError,
    NotRunning,
    SupervisorError,
    explain,
)

_EXIT_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        gc.freeze()  # Spares the process's exit a search of its modules for garbage.
    arguments = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name may not fit the locale.
    try:
        status: int = arguments.handler(arguments) or 0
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
