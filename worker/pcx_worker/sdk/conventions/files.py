"""Files that cannot be replaced, stored with a digest that the server computes."""

import hashlib

from pcx_worker.app import App
from pcx_worker.events import STAGE_PRIORITY
from pcx_worker.records.fields import Field, FileField, NumberField, TextField
from pcx_worker.records.hooks import RecordEvent
from pcx_worker.sdk.conventions.integrity import immutable
from pcx_worker.sdk.conventions.requests import server_set

_DEFAULT_SIZE = 25 * 1024 * 1024
_CHUNK_BYTES = 1024 * 1024


def hashed_file_fields(max_size: int = _DEFAULT_SIZE) -> list[Field]:
    """The fields that `hashed_file` needs. Downloading `file` takes the collection's view rule."""
    return [
        FileField("file", required=True, protected=True, max_size=max_size, help="The original."),
        TextField("sha256", help="The file's SHA-256, in hex. Set by the server."),
        NumberField("size_bytes", only_int=True, help="The file's size. Set by the server."),
    ]


def hashed_file(app: App, collection: str) -> None:
    """Fill in `sha256` and `size_bytes`. The file cannot be replaced."""
    server_set(app, collection, "sha256", "size_bytes")
    immutable(app, collection, "file", "sha256", "size_bytes")
    # Before the transaction opens, so that a large file keeps no other write waiting.
    app.on.record_create.bind(_measure, collection, priority=STAGE_PRIORITY - 1)


def _measure(e: RecordEvent) -> None:
    for upload in e.record.unsaved_files("file"):
        digest, stream = hashlib.sha256(), upload.open()
        while chunk := stream.read(_CHUNK_BYTES):
            digest.update(chunk)
        e.record.update({"sha256": digest.hexdigest(), "size_bytes": upload.size})
    e.next()
