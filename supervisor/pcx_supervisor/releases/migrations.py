"""Compares an app's migrations with those that it has applied.

A migration runs once, so an edit of an applied one has no effect on the data. The release that an
app has served holds exactly the text that was applied.
"""

import ast
import contextlib
import json
import warnings
from collections.abc import Collection, Iterable
from pathlib import Path

_FOLDER = "pb_migrations"
REMEDY = "put it back as it was, and make the change in a new migration"


def altered_migrations(applied: Path, source: Path, pending: Collection[str] = ()) -> list[str]:
    """Describes each migration of the folder `applied` that `source` has edited or renamed.

    `pending` names the migrations that the data has not had after all.
    """
    before, now = _read_all(applied), _read_all(source)
    added = {now[name]: name for name in difference(now, before)}
    problems = []
    for name, code in before.items():
        if name in now and now[name] != code and name not in pending:
            problems.append(f"{_FOLDER}/{name} was edited after it was applied, and will not run")
        elif name not in now and code in added:
            problems.append(f"{_FOLDER}/{added[code]} was applied as {name}, and would run again")
    return problems


def names_in(folder: Path) -> list[str]:
    """Lists the migrations of a source folder or a release."""
    files = sorted((folder / _FOLDER).glob("[!._]*"))
    return [file.name for file in files if file.suffix in (".py", ".js", ".ts") and file.is_file()]


def difference(names: Iterable[str], others: Iterable[str]) -> list[str]:
    """Returns the `names` that `others` lacks. One rewritten in another language is the same."""
    stems = {Path(name).stem for name in others}
    return [name for name in names if Path(name).stem not in stems]


def _read_all(folder: Path) -> dict[str, str]:
    return {name: _code(folder / _FOLDER / name) for name in names_in(folder)}


def _code(file: Path) -> str:
    """The file's code, without what an editor or a formatter may change."""
    data = file.read_bytes()
    if file.suffix == ".py":
        unparsable = contextlib.suppress(SyntaxError, ValueError, RecursionError, MemoryError)
        with unparsable, warnings.catch_warnings(action="ignore"):
            return ast.dump(ast.parse(data))
    lines = data.decode(json.detect_encoding(data), errors="replace").splitlines()
    return "\n".join(filter(None, map(str.strip, lines)))
