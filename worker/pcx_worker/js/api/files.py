"""`$filesystem`, uploaded files, and the storage folder that `newFilesystem()` opens."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from pcx_worker.errors import NotFoundError, OperationError
from pcx_worker.files.local import LocalStore
from pcx_worker.files.sniff import HEAD_BYTES, sniff
from pcx_worker.files.storage import open_bucket
from pcx_worker.files.store import Bucket, FileInfo, FileStore
from pcx_worker.files.upload import File
from pcx_worker.js.engine.host import Host, View, names, view_of
from pcx_worker.js.stdlib.data import Reader
from pcx_worker.js.stdlib.system import Folder
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.sendfile import send_file, type_by_name
from pcx_worker.store.sqlite_locks import ordinary_file

if TYPE_CHECKING:
    from pcx_worker.app import App

INDEX = "index.html"


def serve_file(event: RequestEvent, folder: Folder, name: str) -> None:
    try:
        path = folder.js_path(name)
        path = path / INDEX if path.is_dir() else path
        found = ordinary_file(path).is_file()
    except (OSError, OperationError):
        found = False
    if not found:
        raise NotFoundError("file not found")
    with path.open("rb") as file:
        send_file(event, path, type_by_name(path) or sniff(file.read(HEAD_BYTES))[0])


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
    """An open stored file."""

    def __init__(self, files: FileStore, info: FileInfo) -> None:
        super().__init__(files.open(info.key))
        self.files = files
        self.info = info

    def size(self) -> int:
        return self.info.size

    def content_type(self) -> str:
        return self.files.content_type(self.info.key)

    def mod_time(self) -> datetime:
        return datetime.fromtimestamp(self.info.modified, UTC)


class Storage(Host):
    """A file store. Keys are paths such as `<collection id>/<record id>/<file>`."""

    js_label = "filesystem"
    js_missing = names("createThumb newWriter onDelete onNewWriter serve setContext")
    js_expected = (OSError, ValueError)

    def __init__(self, files: FileStore) -> None:
        self.files = files

    def close(self) -> None:
        """The store outlives this handle."""

    def exists(self, key: str) -> bool:
        return self.files.stat(key) is not None

    def get_reader(self, key: str) -> Blob:
        return Blob(self.files, self._require(key))

    get_file = get_reader

    def attributes(self, key: str) -> dict[str, Any]:
        return _described(self._require(key)) | {"contentType": self.files.content_type(key)}

    def get_reuploadable_file(self, key: str, keep_name: bool) -> File:
        with self.files.open(key) as content:
            file = File(content.read(), key)
        file.name = file.original_name if keep_name else file.name
        return file

    def upload(self, content: bytes, key: str) -> None:
        self.files.put(key, File(content, key))

    def upload_file(self, file: File, key: str) -> None:
        self.files.put(key, file)

    upload_multipart = upload_file

    def copy(self, source: str, key: str) -> None:
        with self.files.open(source) as content:
            self.files.put(key, File(content, key))

    def delete(self, key: str) -> None:
        self.files.delete(self._require(key).key)

    def delete_prefix(self, prefix: str) -> object:
        if not prefix:
            return [OperationError("prefix mustn't be empty")]
        for info in self.files.list(prefix):
            self.files.delete(info.key)
        return []

    def is_empty_dir(self, folder: str) -> bool:
        return not any(self.files.list(f"{folder.rstrip('/')}/".lstrip("/")))

    def list(self, prefix: str) -> object:
        return [_described(info) for info in self.files.list(prefix)]

    def _require(self, key: str) -> FileInfo:
        if (info := self.files.stat(key)) is None:
            raise OperationError(f"the stored file {key} is missing")
        return info


def _described(info: FileInfo) -> dict[str, Any]:
    changed = datetime.fromtimestamp(info.modified, UTC)
    return {"key": info.key, "size": info.size, "modTime": changed, "isDir": False}


class FileMaker(Host):
    js_label = "$filesystem"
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
        return Storage(LocalStore(Path(path)))

    def s3(
        self, bucket: str, region: str, endpoint: str, key: str, secret: str, path_style: bool
    ) -> Storage:
        if self.app.rehearsal:
            raise OperationError("the network is off in a rehearsal")
        address = Bucket(bucket, region, endpoint, key, secret, path_style)
        return Storage(open_bucket(self.app.data_dir, address))
