"""The pages under `/_/` that mail links and the OAuth2 popup lead to."""

from functools import partial
from pathlib import Path

from pcx_worker.routing.event import RequestEvent
from pcx_worker.routing.router import Router

CONTENT_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self';"
    " base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_FILES = {
    "/_/{$}": ("index.html", "text/html"),
    "/_/auth.css": ("auth.css", "text/css"),
    "/_/auth.js": ("auth.js", "text/javascript"),
}


def add_routes(router: Router) -> None:
    for pattern, (name, content_type) in _FILES.items():
        router.add("GET", pattern, partial(_serve, Path(__file__).with_name(name), content_type))


def _serve(path: Path, content_type: str, event: RequestEvent) -> None:
    event.response.headers |= {
        "cache-control": "no-cache",
        "content-security-policy": CONTENT_POLICY,
        "referrer-policy": "no-referrer",
    }
    event.blob(200, f"{content_type}; charset=utf-8", path.read_bytes())
