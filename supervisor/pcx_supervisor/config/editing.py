"""Renames or removes an app in apps.toml, and leaves the rest of the file as it was written."""

import contextlib
import itertools
import json
import re
import tomllib

from pcx_supervisor.config.document import Document
from pcx_supervisor.errors import SupervisorError

# A table, with the comments right above it.
_TABLE = re.compile(r"(?m)^(?:[ \t]*#.*\n)*[ \t]*\[")


def edit_app(document: Document, old: str, new: str | None) -> None:
    """Renames the app's tables, or with no new name removes them."""
    apps = dict(document.tables["apps"])
    if new in apps:
        raise SupervisorError(f"{document.file} lists an app named {new} already")
    table = apps.pop(old)
    expected = document.tables | {"apps": apps | ({new: table} if new else {})}
    data = document.file.read_bytes()
    encoding = json.detect_encoding(data)
    text = data.decode(encoding)
    header = re.compile(rf"""(?m)^([ \t]*\[\s*apps\s*\.\s*)(["']?){re.escape(old)}\2(?=\s*[.\]])""")
    if new:
        edited = header.sub(lambda found: found[1] + new, text)
    else:
        starts = [0, *(found.start() for found in _TABLE.finditer(text)), len(text)]
        tables = (text[start:end] for start, end in itertools.pairwise(starts))
        edited = "".join(each for each in tables if not header.search(each))
    with contextlib.suppress(tomllib.TOMLDecodeError):
        if {"apps": {}} | tomllib.loads(edited) == expected:
            # In place, so that the file keeps its owner and mode, and a link stays a link.
            with document.file.open("r+b") as file:
                file.write(edited.encode(encoding))
                file.truncate()
            return
    raise SupervisorError(
        f"cannot edit {document.file}: {old} is not written as [apps.{old}];"
        f" {'rename' if new else 'remove'} it there yourself, then run this again"
    )
