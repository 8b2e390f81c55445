"""`$template`: loads Go templates from files or text."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pcx_worker.errors import OperationError
from pcx_worker.js.engine.host import Host, names
from pcx_worker.js.stdlib.system import Folder

if TYPE_CHECKING:
    from pcx_worker.js.template.parsing import Trees


class Renderer(Host):
    """A set of templates. As on PocketBase, only `render` reports a failure to load them."""

    js_expected = (OSError, ValueError)

    def __init__(self, read: Callable[[], list[tuple[str, str]]]) -> None:
        self._read = read

    def render(self, data: Any) -> str:
        from pcx_worker.js.template.rendering import render

        if not (sources := self._read()):
            raise OperationError("html/template: no files named in call to ParseFiles")
        return str(render(_parsed(*sources), sources[0][0], data))


class Templates(Host):
    js_label = "$template"
    js_missing = names("addFuncs")

    def load_string(self, text: str) -> Renderer:
        return Renderer(lambda: [("", text)])

    def load_files(self, *paths: str) -> Renderer:
        return Renderer(lambda: [_source(Path(path)) for path in paths])

    def load_fs(self, folder: Folder, *patterns: str) -> Renderer:
        return Renderer(lambda: [_source(path) for path in _matches(folder, patterns)])


def _source(path: Path) -> tuple[str, str]:
    return path.name, path.read_bytes().decode(errors="replace")


def _matches(folder: Folder, patterns: tuple[str, ...]) -> Iterator[Path]:
    for pattern in patterns:
        relative = folder.js_path(pattern).relative_to(folder.root)
        if not (paths := sorted(folder.root.glob(str(relative)))):
            raise OperationError(f"template: pattern matches no files: `{pattern}`")
        yield from paths


@lru_cache(maxsize=64)
def _parsed(*sources: tuple[str, str]) -> "Trees":
    from pcx_worker.js.template.parsing import parse

    trees: Trees = {}
    for name, text in sources:
        parse(name, text, trees)
    return trees
