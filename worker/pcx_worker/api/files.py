"""`/api/files`: downloads, thumbnails and file tokens."""

import re
from dataclasses import replace
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path
from urllib.parse import quote

from pcx_worker.app import App
from pcx_worker.auth import tokens
from pcx_worker.auth.responses import is_unlisted_superuser
from pcx_worker.errors import NotFoundError
from pcx_worker.files import thumbnails
from pcx_worker.files.upload import File
from pcx_worker.records import lookup, views
from pcx_worker.records.fields import FileField
from pcx_worker.records.query.access import can_access
from pcx_worker.records.record import Record
from pcx_worker.records.values import to_bool
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.guards import require_auth
from pcx_worker.routing.hooks import FileDownloadRequestEvent, FileTokenRequestEvent
from pcx_worker.routing.sendfile import send_file
from pcx_worker.runtime import Runtime
from pcx_worker.store import sql

# `sandbox` gives an uploaded page or SVG an origin of its own, and no scripts.
CONTENT_POLICY = "default-src 'none'; media-src 'self'; style-src 'unsafe-inline'; sandbox"
_INLINE_TYPES = (
    *thumbnails.IMAGE_TYPES,
    *("image/x-icon", "image/bmp", "application/pdf"),
    *("video/mp4", "video/webm", "video/quicktime", "video/3gpp"),
    *("audio/mpeg", "audio/x-m4a", "audio/aac", "audio/wav", "audio/aiff", "audio/midi"),
)
# Types that content alone does not tell. Scripts are left out on purpose: served as JavaScript, an
# upload would satisfy `script-src 'self'` on the app's own pages.
_TYPES_BY_SUFFIX = {
    ".svg": "image/svg+xml",
    ".css": "text/css",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    ".pptx": "application/vnd.openxmlformats-officedocument.presentationml.presentation",
}
_RANGES = re.compile(r"(bytes=\s*(([0-9]+-[0-9]*|-[0-9]+)\s*(,\s*|$))*)?")
_CACHED = "max-age=2592000, stale-while-revalidate=86400"


def install(runtime: Runtime) -> None:
    router = runtime.app.router
    router.add("POST", "/api/files/token", _issue_token, require_auth(), lane="read")
    router.add("GET", "/api/files/{collection}/{recordId}/{filename}", _download)


def _issue_token(request: RequestEvent) -> None:
    assert request.auth
    request.app.on.file_token_request.trigger(
        FileTokenRequestEvent(request, request.auth, tokens.file_token(request.auth)),
        lambda event: event.json(200, {"token": event.token}),
    )


def _download(request: RequestEvent) -> None:
    app, params = request.app, request.request.params
    record, name = app.find_record(params["collection"], params["recordId"]), params["filename"]
    holding = (
        each for each in record.collection.layout.files if name in record.get_list(each.name)
    )
    if (field := next(holding, None)) is None:
        raise NotFoundError
    if field.protected:
        holder = tokens.find_by_token(app, request.request.query.get("token", ""), "file")
        if holder and is_unlisted_superuser(request, holder):
            holder = None
        info = replace(request.info, auth=holder, context="protectedFile")
        if not can_access(app, record, record.collection.view_rule, info):
            raise NotFoundError
    path = app.storage.path(_owner(app, record, field, name), name)
    request.response.headers.pop("x-frame-options", None)
    event = FileDownloadRequestEvent(request, record, field, path)
    app.on.file_download_request.trigger(event, _send)


def _send(event: FileDownloadRequestEvent) -> None:
    app, query, headers = event.app, event.request.query, event.response.headers
    path, name, size = event.served_path, event.served_name, query.get("thumb", "")
    content_type, unsaved = app.storage.content_type(path), None
    if size in (thumbnails.DEFAULT_SIZE, *event.file_field.thumbs) and (
        content_type in thumbnails.IMAGE_TYPES
    ):
        found = thumbnails.find_thumbnail(app, path, size)
        name = f"{size}_{name}" if found else name
        if isinstance(found, File):
            content_type, unsaved = found.content_type, found
        elif found:
            content_type, path = app.storage.content_type(found), found
    inline = content_type in _INLINE_TYPES and not to_bool(query.get("download", ""))
    if "script" in content_type:
        content_type = "text/plain; charset=utf-8"
    content_type = _TYPES_BY_SUFFIX.get(path.suffix, content_type)
    disposition, filename = "inline" if inline else "attachment", quote(name, safe="*+=#")
    headers.setdefault("content-disposition", f'{disposition}; filename="{filename}"')
    headers.setdefault(
        "cache-control", f"private, {_CACHED}" if event.file_field.protected else _CACHED
    )
    headers["content-security-policy"] = CONTENT_POLICY
    headers["x-content-type-options"] = "nosniff"
    if unsaved:
        event.blob(200, content_type, unsaved.open().read())
    elif _is_unchanged(path, event.request.headers.get("if-modified-since", "")):
        event.no_content(304)
    elif not _RANGES.fullmatch(event.request.headers.get("range", "")):
        del headers["cache-control"]
        event.text(416, "The Range header is malformed.\n")
    else:
        send_file(event, path, content_type)


def _is_unchanged(path: Path, since: str) -> bool:
    """Any later date will do: unlike a page, an upload is never replaced by an older one."""
    try:
        date = parsedate_tz(since)
        return date is not None and int(path.stat().st_mtime) <= mktime_tz(date)
    except (OSError, OverflowError, ValueError):
        return False


def _owner(app: App, record: Record, field: FileField, name: str) -> Record:
    """A view's file lies with the record that the view took it from."""
    if not record.collection.is_view:
        return record
    if source := views.source_field(app, record.collection, field.name):
        collection, column = source[0], sql.quote(source[1].name)
        for candidate in lookup.where(app, collection, f"instr({column}, ?)", (name,)):
            if name in candidate.get_list(source[1].name):
                return candidate
    raise NotFoundError
