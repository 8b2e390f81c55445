"""Serves the built-in page from static/.

The page has some eighty files. It asks for them under a digest of their content, so a browser
keeps them until an upgrade changes one, and never mixes those of two versions.
"""

import hashlib
from functools import cache
from pathlib import Path

from pcx_worker.errors import NotFoundError
from pcx_worker.pages.folder import Folder
from pcx_worker.routing.event import RequestEvent

_STATIC = Path(__file__).with_name("static")
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
        "frame-src blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "referrer-policy": "no-referrer",
}
_KEEP = {"cache-control": "max-age=31536000, immutable"}
_ASSETS = Folder(_STATIC / "assets", headers=_HEADERS | _KEEP, index_fallback=False)


def serve(event: RequestEvent) -> None:
    path = event.request.params["path"]
    if path in ("", "index.html"):
        page = (_STATIC / "index.html").read_text(encoding="utf-8")
        event.response.headers.update(_HEADERS | {"cache-control": "no-cache"})
        event.html(200, page.replace('"assets/', f'"{_asset_prefix()}'))
    elif path.startswith(_asset_prefix()):
        _ASSETS.send(event, path.removeprefix(_asset_prefix()))
    else:
        raise NotFoundError


@cache
def _asset_prefix() -> str:
    digest = hashlib.sha256()
    for path in sorted(_STATIC.rglob("*.*")):
        digest.update(path.name.encode() + path.read_bytes())
    return f"assets/{digest.hexdigest()[:12]}/"
