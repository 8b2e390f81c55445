"""`/api/files`: downloads, thumbnails and file tokens."""

from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from pcx_worker.access import tokens
from pcx_worker.app import App
from pcx_worker.auth.responses import is_unlisted_superuser
from pcx_worker.errors import NotFoundError
from pcx_worker.files import thumbnails
from pcx_worker.files.upload import File
from pcx_worker.records import attachments, lookup
from pcx_worker.records.fields import FileField
from pcx_worker.records.query.access import can_access, view_rule
from pcx_worker.records.record import Record
from pcx_worker.records.schema import views
from pcx_worker.routing import actions
from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.guards import require_auth
from pcx_worker.routing.hooks import FileDownloadRequestEvent, FileTokenRequestEvent
from pcx_worker.routing.sendfile import send_content
from pcx_worker.runtime import Runtime
from pcx_worker.store import sql
from pcx_worker.values.convert import to_bool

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
_CACHED = "max-age=2592000, stale-while-revalidate=86400"


def install(runtime: Runtime) -> None:
    router = runtime.app.router
    router.add("POST", "/api/files/token", _issue_token, require_auth(), action=actions.READ)
    router.add(
        "GET",
        "/api/files/{collection}/{recordId}/{filename}",
        _download,
        action=actions.read("file"),
    )


def _issue_token(request: RequestEvent) -> None:
    caller = request.exchange.caller
    assert caller
    token = tokens.file_token(caller.account, caller.expires)
    request.app.on.file_token_request.trigger(
        FileTokenRequestEvent(request, caller.account, token),
        lambda event: event.json(200, {"token": event.token}),
    )


def _download(request: RequestEvent) -> None:
    app, params = request.app, request.request.params
    record, name = app.find_record(params["collection"], params["recordId"]), params["filename"]
    holding = (each for each in record.collection.shape.files if name in record.get_list(each.name))
    if (field := next(holding, None)) is None:
        raise NotFoundError
    if app.policy.protects(record.collection, field):
        caller = app.grants.identify_file_token(request.request.query.get("token", ""))
        holder = caller.account if caller else None
        if holder and is_unlisted_superuser(request, holder):
            holder = None
        info = replace(request.info, auth=holder, context="protectedFile")
        table = app.policy.table(record.collection, info)
        if table and not table.lists(field.name):
            raise NotFoundError
        if not can_access(app, record, view_rule(app, record.collection, info), info):
            raise NotFoundError
    key = attachments.key_of(_owner(app, record, field, name), name)
    request.response.headers.pop("x-frame-options", None)
    event = FileDownloadRequestEvent(request, record, field, key)
    app.on.file_download_request.trigger(event, _send)


def _send(event: FileDownloadRequestEvent) -> None:
    app, query, headers = event.app, event.request.query, event.response.headers
    name, size = event.served_name, query.get("thumb", "")
    files, key = event.source
    content_type, unsaved = files.content_type(key), None
    if size in (thumbnails.DEFAULT_SIZE, *event.file_field.thumbs) and (
        content_type in thumbnails.IMAGE_TYPES
    ):
        found = thumbnails.find_thumbnail(files, app.db.gate, key, size)
        name = f"{size}_{name}" if found else name
        if isinstance(found, File):
            content_type, unsaved = found.content_type, found
        elif found:
            content_type, key = files.content_type(found), found
    inline = content_type in _INLINE_TYPES and not to_bool(query.get("download", ""))
    if "script" in content_type:
        content_type = "text/plain; charset=utf-8"
    content_type = _TYPES_BY_SUFFIX.get(Path(key).suffix, content_type)
    disposition, filename = "inline" if inline else "attachment", quote(name, safe="*+=#")
    headers.setdefault("content-disposition", f'{disposition}; filename="{filename}"')
    is_protected = app.policy.protects(event.record.collection, event.file_field)
    headers.setdefault("cache-control", f"private, {_CACHED}" if is_protected else _CACHED)
    headers["content-security-policy"] = CONTENT_POLICY
    headers["x-content-type-options"] = "nosniff"
    if unsaved:
        event.blob(200, content_type, unsaved.open().read())
    elif info := files.stat(key):
        send_content(event, files.open(key), info.size, info.modified, content_type, immutable=True)
    else:
        raise NotFoundError


def _owner(app: App, record: Record, field: FileField, name: str) -> Record:
    """The record that stores the file. For a view, that is the record that the file came from."""
    if not record.collection.is_view:
        return record
    if source := views.source_field(app, record.collection, field.name):
        collection, column = source[0], sql.quote(source[1].name)
        for candidate in lookup.where(app, collection, f"instr({column}, ?)", (name,)):
            if name in candidate.get_list(source[1].name):
                return candidate
    raise NotFoundError
