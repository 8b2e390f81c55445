"""`$filesystem`, uploaded files, and the storage folder that `newFilesystem()` opens."""

import mimetypes
import shutil
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from pcx_worker.errors import NotFoundError, OperationError
from pcx_worker.files.sniff import HEAD_BYTES, sniff
from pcx_worker.files.upload import File
from pcx_worker.js.engine.host import Host, View, names, view_of
from pcx_worker.js.stdlib.data import Reader
from pcx_worker.js.stdlib.system import Folder
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.sendfile import send_file

if TYPE_CHECKING:
    from pcx_worker.app import App

INDEX = "index.html"
# The host's own table is often wrong or silent about these, and browsers are strict about them.
_TYPES = {".js": "text/javascript", ".mjs": "text/javascript", ".wasm": "application/wasm"}


def sniffed_type(path: Path) -> str:
    with path.open("rb") as file:
        return sniff(file.read(HEAD_BYTES))[0]


def served_type(path: Path) -> str:
    kind = _TYPES.get(path.suffix) or mimetypes.guess_type(path.name)[0] or sniffed_type(path)
    return f"{kind}; charset=utf-8" if kind.startswith("text/") and ";" not in kind else kind


def serve_file(event: RequestEvent, folder: Folder, name: str) -> None:
    try:
        path = folder.js_path(name)
        path = path / INDEX if path.is_dir() else path
        found = path.is_file()
    except (OSError, OperationError):
        found = False
    if not found:
        raise NotFoundError("file not found")
    send_file(event, path, served_type(path))


@view_of(File)
class FileView(View[File]):
    """A file as scripts see it. It also serves as its `reader` and as a form part's header."""

    @property
    def name(self) -> str:
        return self.target.name

    @name.setter
    def name(self, name: str) -> None:
        self.target.name = name

    @property
    def original_name(self) -> str:
        return self.target.original_name

    filename = original_name

    @property
    def size(self) -> int:
        return self.target.size

    @property
    def reader(self) -> Host:
        return self

    def js_json(self) -> object:
        return self.target.export()

    def as_map(self) -> object:
        return self.target.export()

    def open(self) -> Reader:
        return Reader(self.target.open(), owned=False)


class Blob(Reader):
    def __init__(self, path: Path) -> None:
        super().__init__(path.open("rb"))
        self.path = path

    def size(self) -> int:
        return self.path.stat().st_size

    def content_type(self) -> str:
        return sniffed_type(self.path)

    def mod_time(self) -> datetime:
        return datetime.fromtimestamp(self.path.stat().st_mtime, UTC)


class Storage(Host):
    """The stored files, by keys such as `<collection id>/<record id>/<file>`."""

    js_label = "filesystem"
    js_missing = names("createThumb newWriter onDelete onNewWriter serve setContext")
    js_expected = (OSError, ValueError)

    def __init__(self, root: Path) -> None:
        self.folder = Folder(str(root))

    def close(self) -> None:
        """Does nothing, since no resource is held open."""

    def exists(self, key: str) -> bool:
        return self.folder.js_path(key).is_file()

    def get_reader(self, key: str) -> Blob:
        return Blob(self.folder.js_path(key))

    get_file = get_reader

    def attributes(self, key: str) -> dict[str, Any]:
        path = self.folder.js_path(key)
        return self._described(path) | {"contentType": sniffed_type(path)}

    def get_reuploadable_file(self, key: str, keep_name: bool) -> File:
        file = File(self.folder.read_file(key), key)
        file.name = file.original_name if keep_name else file.name
        return file

    def upload(self, content: bytes, key: str) -> None:
        self._new_path(key).write_bytes(content)

    def upload_file(self, file: File, key: str) -> None:
        with self._new_path(key).open("wb") as output:
            shutil.copyfileobj(file.open(), output)

    upload_multipart = upload_file

    def copy(self, source: str, key: str) -> None:
        shutil.copyfile(self.folder.js_path(source), self._new_path(key))

    def delete(self, key: str) -> None:
        self.folder.js_path(key).unlink()

    def delete_prefix(self, prefix: str) -> object:
        if not prefix:
            return [OperationError("prefix mustn't be empty")]
        for path in self._files(prefix):
            path.unlink()
        return []

    def is_empty_dir(self, folder: str) -> bool:
        return not any(self._files(f"{folder.rstrip('/')}/".lstrip("/")))

    def list(self, prefix: str) -> object:
        return [self._described(path) for path in self._files(prefix)]

    def _files(self, prefix: str) -> Iterator[Path]:
        for path in sorted(self.folder.js_path(prefix.rpartition("/")[0] or ".").rglob("*")):
            if path.is_file() and path.suffix != ".attrs" and self._key(path).startswith(prefix):
                yield path

    def _key(self, path: Path) -> str:
        return str(path.relative_to(self.folder.root))

    def _described(self, path: Path) -> dict[str, Any]:
        status = path.stat()
        changed = datetime.fromtimestamp(status.st_mtime, UTC)
        return {"key": self._key(path), "size": status.st_size, "modTime": changed, "isDir": False}

    def _new_path(self, key: str) -> Path:
        path = self.folder.js_path(key)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


class FileMaker(Host):
    js_label = "$filesystem"
    js_missing = names("s3")
    js_expected = (OSError, ValueError)

    def __init__(self, app: "App") -> None:
        self.app = app

    def file_from_bytes(self, content: bytes, name: str) -> File:
        if not content:
            raise OperationError("cannot create an empty file")
        return File(content, name)

    def file_from_path(self, path: str) -> File:
        return File.from_path(path)

    def file_from_multipart(self, part: File) -> File:
        return part

    def file_from_url(self, url: str, seconds: int) -> File:
        from pcx_worker.js.api.http_client import Http

        answer = Http(self.app).send({"url": url, "timeout": seconds})
        if answer["statusCode"] >= 400:
            raise OperationError(f"failed to download url {url} ({answer['statusCode']})")
        return self.file_from_bytes(answer["body"], unquote(urlsplit(url).path))

    def local(self, path: str) -> Storage:
        return Storage(Path(path))
