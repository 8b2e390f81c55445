"""Scans an app's JavaScript, without running it, for names that pcx lacks.

JavaScript has no types to go by, so a member counts only where its owner is plain from the text,
as in `$os.exit` or `e.request.trailer`. Any other raises when it is reached.
"""

import re
from collections.abc import Iterator
from pathlib import Path

from pcx_worker.js.api.app import AppView
from pcx_worker.js.api.constructors import CONSTRUCTORS, UNSUPPORTED_CONSTRUCTORS
from pcx_worker.js.api.database import Db
from pcx_worker.js.api.events import RequestEventView
from pcx_worker.js.api.files import Storage
from pcx_worker.js.api.functions import HookFileFunctions, MigrationFunctions
from pcx_worker.js.api.hooks import GLOBAL_HOOKS, HOOKS, UNSUPPORTED_HOOKS, HookView
from pcx_worker.js.api.record import RecordView
from pcx_worker.js.api.root import NAMESPACES
from pcx_worker.js.api.routes.request import RequestView, ResponseView
from pcx_worker.js.api.services import CronView, Logger
from pcx_worker.js.engine import modules, sources
from pcx_worker.js.engine.errors import UnsupportedError
from pcx_worker.js.engine.host import Host, members
from pcx_worker.js.engine.syntax import code_only, free_names
from pcx_worker.js.engine.vm import engine_globals
from pcx_worker.js.loading import hook_files

_START = r"(?<![\w$.])"
_MEMBER = r"\s*\??\.\s*(?P<name>[\w$]+)"
_UNSUPPORTED_GLOBALS = UNSUPPORTED_HOOKS | UNSUPPORTED_CONSTRUCTORS
# A script that asks whether a global exists, or makes it, does not need pcx to have it.
_HANDLED = re.compile(r"\btypeof[\s(]+([\w$]+)|(?<![\w$])([\w$]+)\s*=(?![=>])")
_REQUIRE = re.compile(
    r"""\brequire\(\s*(?P<hooks>`\$\{__hooks\}|__hooks\s*\+\s*["'`])?["'`]?(?P<path>[^"'`\n]+)"""
)
# Owners that can be nothing else, so that a member that pcx does not know is a mistake too.
_CERTAIN: dict[str, type[Host]] = {
    **{_START + re.escape(name): kind for name, kind in NAMESPACES.items()},
    rf"{_START}(?:\$app|e\.app)": AppView,
}
_LIKELY: dict[str, type[Host]] = {
    rf"{_START}(?:app|txApp)(?=\s*\.\s*\w+\s*\()": AppView,
    rf"{_START}e(?=\s*\.\s*\w+\s*\()": RequestEventView,
    rf"{_START}e\.record": RecordView,
    rf"{_START}e\.request": RequestView,
    rf"{_START}e\.response": ResponseView,
    r"\.db\(\)": Db,
    rf"\.(?:{'|'.join(HOOKS)})\([^()]*\)": HookView,
    r"\.cron\(\)": CronView,
    r"\.logger\(\)": Logger,
    r"\.newFilesystem\(\)": Storage,
}
_INHERITED = frozenset({"constructor", "hasOwnProperty", "toJSON", "toString", "valueOf"})


def unsupported_names(migrations_dir: Path, hooks_dir: Path) -> list[str]:
    """Returns a message for each use of an unsupported name, with its file and line."""
    messages = []
    for path, text in _scripts(migrations_dir, hooks_dir):
        code = code_only(text)
        for position, name in sorted({*_unsupported_globals(code), *_unsupported_members(code)}):
            line = code.count("\n", 0, position) + 1
            messages.append(str(UnsupportedError(name, f"{path}:{line}")))
    return list(dict.fromkeys(messages))


def unknown_globals(migrations_dir: Path, hooks_dir: Path) -> list[str]:
    """Returns a message for each file's first use of a global that PocketBase lacks too.

    These are only warnings, since the app may never reach them, as in a bundled library.
    """
    scripts = {path: code_only(text) for path, text in _scripts(migrations_dir, hooks_dir)}
    known = _known_globals() | _UNSUPPORTED_GLOBALS
    for code in scripts.values():
        known.update(*_HANDLED.findall(code))
    messages: dict[tuple[Path, str], str] = {}
    for path, code in scripts.items():
        for position, name in free_names(code):
            if name not in known and (path, name) not in messages:
                line = code.count("\n", 0, position) + 1
                messages[path, name] = f"{path}:{line}: pcx has no global {name}"
    return list(messages.values())


def _known_globals() -> set[str]:
    return {
        *engine_globals(),
        *("$app", "__hooks", "Buffer", "GoError", "console", "process", "require"),
        *("exports", "module", "__dirname", "__filename"),
        *(*CONSTRUCTORS, *NAMESPACES, *GLOBAL_HOOKS),
        *(*members(HookFileFunctions).methods, *members(MigrationFunctions).methods),
    }


def _scripts(migrations_dir: Path, hooks_dir: Path) -> Iterator[tuple[Path, str]]:
    """The files of both folders, and those that they require by a fixed path."""
    paths = [*sorted(migrations_dir.glob("*.[jt]s")), *hook_files(hooks_dir)]
    paths += [path for path in sorted(hooks_dir.glob("*.js")) if path not in paths]
    seen = {path.resolve() for path in paths}
    for path in paths:
        if not path.is_file():
            continue
        text = sources.read_text(path)
        yield path, text
        for found in _REQUIRE.finditer(text):
            request = f"./{found['path']}" if found["hooks"] else found["path"]
            module = modules.find(request, hooks_dir if found["hooks"] else path.parent)
            if module and module.suffix != ".json" and module.resolve() not in seen:
                seen.add(module.resolve())
                paths.append(module)


def _unsupported_globals(code: str) -> Iterator[tuple[int, str]]:
    return (use for use in free_names(code) if use[1] in _UNSUPPORTED_GLOBALS)


def _unsupported_members(code: str) -> Iterator[tuple[int, str]]:
    for owner, kind in (_CERTAIN | _LIKELY).items():
        known = members(kind).methods.keys() | members(kind).fields.keys() | _INHERITED
        known |= HOOKS.keys() if kind is AppView else set()
        for found in re.finditer(owner + _MEMBER, code):
            name = found["name"]
            if kind.js_lacks(name) or (owner in _CERTAIN and name not in known):
                yield found.start("name"), f"{kind.js_label}.{name}"
