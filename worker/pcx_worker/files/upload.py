"""A file that is about to be stored."""

import io
import re
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from pcx_worker.files.sniff import HEAD_BYTES, canonical, sniff
from pcx_worker.store.sqlite_locks import ordinary_file
from pcx_worker.values.convert import LOWERCASE_ALPHABET, random_string


class File:
    """An upload, to give to `record.set` on a file field. `name` is safe and partly random."""

    def __init__(self, content: bytes | IO[bytes], name: str) -> None:
        self._stream = io.BytesIO(content) if isinstance(content, bytes) else content
        self.size = self._stream.seek(0, io.SEEK_END)
        self.original_name = name.replace("\\", "/").rpartition("/")[2]
        self.name = self._stored_name()

    @classmethod
    def from_path(cls, path: str | Path) -> "File":
        return cls(ordinary_file(path).open("rb"), Path(path).name)

    def open(self) -> IO[bytes]:
        """The content, rewound. Do not close it."""
        self._stream.seek(0)
        return self._stream

    def close(self) -> None:
        self._stream.close()

    @property
    def content_type(self) -> str:
        return self._sniffed[0]

    def has_type(self, media_type: str) -> bool:
        return canonical(media_type) == canonical(self.content_type)

    def export(self) -> dict[str, Any]:
        return {"name": self.name, "originalName": self.original_name, "size": self.size}

    @cached_property
    def _sniffed(self) -> tuple[str, str]:
        return sniff(self.open().read(HEAD_BYTES))

    def _stored_name(self) -> str:
        """`My Report.tar.gz` becomes `my_report_<random>.tar.gz`."""
        stem, *suffixes = self.original_name[-300:].rsplit(".", 2)
        suffix = re.sub(r"[^A-Za-z0-9_.*+=#-]", "", ".".join(suffixes))[-20:].strip(".")
        words = re.findall(r"[A-Za-z0-9]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", stem))
        stem = "_".join(words).lower()[:100]
        if len(stem) < 3:
            stem += random_string(10, LOWERCASE_ALPHABET)
        extension = f".{suffix}" if suffix else self._sniffed[1]
        return f"{stem}_{random_string(10, LOWERCASE_ALPHABET)}{extension}"
