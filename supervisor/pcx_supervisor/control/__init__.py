"""The running supervisor, and the private socket through which the commands control it.

A connection carries one request, as lines of JSON. The supervisor answers with any number of
`{"say"}` and `{"ask"}` lines, then one `{"result"}` or `{"error"}`. An `ask` takes a `{"yes"}`.
"""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

VERSION = 1
# The shortest limit on a Unix socket's path, which is macOS's.
_MAX_PATH_BYTES = 103


@contextlib.contextmanager
def short_path(socket_file: Path) -> Iterator[str]:
    """Yields a path to the socket that is short enough, however deep the state folder lies."""
    if len(os.fsencode(socket_file)) <= _MAX_PATH_BYTES:
        yield str(socket_file)
        return
    with tempfile.TemporaryDirectory(prefix="pcx-", dir="/tmp") as shortcut:
        link = Path(shortcut) / "run"
        link.symlink_to(socket_file.parent)
        yield str(link / socket_file.name)
