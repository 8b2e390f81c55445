"""Finds and reads the files that `require` names, by Node's rules."""

import os
from pathlib import Path

import msgspec

from pcx_worker.js.engine import sources


class _Package(msgspec.Struct):
    main: str = ""


def find(request: str, folder: Path) -> Path | None:
    if request in (".", "..") or request.startswith(("/", "./", "../")):
        places = [folder / request]
    else:
        places = [parent / "node_modules" / request for parent in (folder, *folder.parents)]
    for place in places:
        place = Path(os.path.normpath(place))
        if found := _as_file(place) or _as_folder(place):
            return found
    return None


def read(path: Path) -> str:
    """Returns a JSON file's text, or a script's text wrapped in a function that runs it."""
    source = sources.read_source(path)
    if path.suffix == ".json":
        return source.text
    body = f"//{source.text}" if source.text.startswith("#!") else source.text
    wrapped = f"(function (exports, require, module, __filename, __dirname) {{{body}\n}})"
    return sources.starting_at_line(wrapped, source.first_line)


def _as_file(path: Path) -> Path | None:
    choices = (Path(f"{path}{suffix}") for suffix in ("", ".js", ".json"))
    return next((choice for choice in choices if choice.is_file()), None)


def _as_folder(folder: Path) -> Path | None:
    try:
        main = msgspec.json.decode(sources.read_text(folder / "package.json"), type=_Package).main
    except (OSError, msgspec.DecodeError):
        main = ""
    start = Path(os.path.normpath(folder / main))
    return (_as_file(start) if main else None) or _as_file(start / "index")
