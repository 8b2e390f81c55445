"""Loads an app folder's hooks and migrations, in Python or JavaScript."""

import importlib
import importlib.machinery
import importlib.util
import sys
import zlib
from pathlib import Path
from types import ModuleType
from typing import Any

from pcx_worker.app import App
from pcx_worker.errors import StartupError, blaming
from pcx_worker.migrations import Migration


def load_hooks(app: App, folder: Path) -> None:
    for path in sorted(folder.glob("[!._]*.py")):
        with blaming(path):
            entry_point(path, "setup")(app)
    if any(folder.glob("*.pb.[jt]s")):
        from pcx_worker import js

        with blaming(folder):
            js.load_hooks(app, folder)


def load_migration(app: App, hooks_dir: Path, path: Path) -> Migration:
    if path.suffix != ".py":
        from pcx_worker import js

        return js.load_migration(app, path, hooks_dir)
    return Migration(path.name, entry_point(path, "up"), getattr(_import(path), "down", None))


def entry_point(path: Path, name: str) -> Any:
    function = getattr(_import(path), name, None)
    if not callable(function):
        raise StartupError(
            f"{path} must define {name}(app); start a helper file's name with an underscore"
        )
    return function


def _import(path: Path) -> ModuleType:
    """Import a file into a package made of its folder, so that relative imports work."""
    package = f"pcx_app_{zlib.crc32(bytes(path.parent)):x}"
    if package not in sys.modules:
        spec = importlib.machinery.ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = [str(path.parent)]
        sys.modules[package] = importlib.util.module_from_spec(spec)
    if "." in path.stem:
        raise StartupError(f"{path}: a Python file's name cannot have a second dot")
    # A release is immutable, so it gets no __pycache__.
    writes_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        return importlib.import_module(f"{package}.{path.stem}")
    finally:
        sys.dont_write_bytecode = writes_bytecode
