"""pages.json: the optional file in which an app declares how the built-in page shows it."""

from pathlib import Path

from pcx_worker.app import App
from pcx_worker.config import ConfigError, ContextConfig
from pcx_worker.config.loader import parse_document
from pcx_worker.config.shapes import convert
from pcx_worker.errors import StartupError
from pcx_worker.pages.display.checks import Checker
from pcx_worker.pages.display.model import Pages
from pcx_worker.pages.display.schema import Schema

FILE_NAME = "pages.json"


def load_pages(app: App, config: ContextConfig, path: Path) -> Pages:
    """Reads the file, if there is one. Raises StartupError, naming the key and the remedy."""
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return Pages(version=1)
    except OSError as error:
        raise StartupError(f"{path}: cannot read the file ({error.strerror}).") from None
    try:
        pages: Pages = convert(parse_document(content, least='{"version": 1}'), Pages, "")
        Checker(pages, Schema(app, config)).check()
    except ConfigError as error:
        raise error.in_file(str(path)) from None
    return pages
