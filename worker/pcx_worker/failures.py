"""Turning a failure in an app's own code into a message that says where it is."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pcx_worker.errors import OperationError, StartupError


@contextmanager
def blaming(source: Path) -> Iterator[None]:
    """Errors become StartupError, placed at the last line run in `source` or beside it."""
    try:
        yield
    except StartupError:
        raise
    except Exception as error:
        folder = source if source.is_dir() else source.parent
        place = str(source)
        for frame in traceback.extract_tb(error.__traceback__):
            if Path(frame.filename).parent == folder:
                place = f"{frame.filename}, line {frame.lineno}"
        kind = "" if isinstance(error, OperationError) else f"{type(error).__name__}: "
        raise StartupError(f"{place}: {kind}{error}") from error
