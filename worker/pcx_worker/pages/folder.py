"""Serves the files of one folder, and nothing outside it."""

from collections.abc import Mapping
from pathlib import Path

from pcx_worker.errors import NotFoundError
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.sendfile import send_file, type_by_name

_INDEX = "index.html"


class Folder:
    def __init__(self, root: Path, *, headers: Mapping[str, str], index_fallback: bool) -> None:
        """With `index_fallback`, a path that names no file gets the index, as a router expects."""
        self._root = root.resolve()
        self._headers = {"cache-control": "no-cache", **headers}
        self._index_fallback = index_fallback

    def serve(self, event: RequestEvent) -> None:
        self.send(event, event.request.params["path"])

    def send(self, event: RequestEvent, wanted: str) -> None:
        segments = [segment for segment in wanted.split("/") if segment]
        hidden = any(name.startswith(".") and name != ".well-known" for name in segments)
        if hidden or segments[:1] == ["api"]:
            raise NotFoundError
        path = self._file(*segments)
        if (
            path is None
            and (path := self._file(*segments, _INDEX))
            and wanted[-1:] not in ("", "/")
        ):
            # Without the slash, the page's relative links would miss its folder.
            request = event.request
            query = request.query_string and f"?{request.query_string}"
            event.redirect(301, f"./{request.path.rpartition('/')[2]}/{query}")
            return
        if path is None and self._index_fallback and "." not in wanted:
            path = self._file(_INDEX)
        if path is None:
            raise NotFoundError
        event.response.headers.update(self._headers)
        send_file(event, path, type_by_name(path) or "application/octet-stream")

    def _file(self, *segments: str) -> Path | None:
        try:
            path = self._root.joinpath(*segments).resolve()
            return path if path.is_relative_to(self._root) and path.is_file() else None
        except (OSError, ValueError, RuntimeError):  # too long, a NUL, or a loop of links
            return None
