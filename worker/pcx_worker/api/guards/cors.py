"""Cross-origin access for the origins named by `--origins`. Cookies are never allowed."""

import re
from collections.abc import Sequence

from pcx_worker.routing.event import RequestEvent

ALLOWED_METHODS = "GET,HEAD,PUT,PATCH,POST,DELETE"
PREFLIGHT_CACHE_SECONDS = 600
MAX_ORIGIN_LENGTH = 270
_EXPOSED_PREFIXES = ("x-context-", "x-query-error", "retry-after", "www-authenticate")


class CorsPolicy:
    """Decides which origins may read answers, and sets the headers that say so."""

    def __init__(self, origins: Sequence[str]) -> None:
        names = [name.strip().rstrip("/") for item in origins for name in item.split(",")]
        self._open_to_all = not names or "*" in names
        patterns = (
            re.escape(name).replace(r"\*", "[^/]*").replace(r"\?", "[^/]") for name in names
        )
        self._pattern = re.compile("|".join(patterns), re.IGNORECASE)

    def __call__(self, event: RequestEvent) -> None:
        request, headers = event.request, event.response.headers
        origin = request.headers.get("origin", "")
        headers["vary"] = "Origin"
        if request.method == "OPTIONS":
            self._answer_preflight(event, origin)
            return
        if origin:
            # Only the final answer, which may be an error, shows which headers to expose.
            event.exchange.on_complete.append(lambda: self.decorate(headers, origin))
        event.next()

    def decorate(self, headers: dict[str, str], origin: str) -> None:
        """Let `origin`, if it is allowed, read the answer that has these headers."""
        if not (allowed := self.allowed(origin)):
            return
        headers.setdefault("access-control-allow-origin", allowed)
        exposed = [name.title() for name in headers if name.startswith(_EXPOSED_PREFIXES)]
        if by_handler := headers.get("access-control-expose-headers"):
            exposed.insert(0, by_handler)
        if exposed:
            headers["access-control-expose-headers"] = ", ".join(exposed)

    def allowed(self, origin: str) -> str:
        """The value of `Access-Control-Allow-Origin` for `origin`; empty if it is refused."""
        if not origin or len(origin) > MAX_ORIGIN_LENGTH:
            return ""
        if self._open_to_all:
            return "*"
        return origin if self._pattern.fullmatch(origin) else ""

    def _answer_preflight(self, event: RequestEvent, origin: str) -> None:
        if allowed := self.allowed(origin):
            headers = event.response.headers
            headers["vary"] += ", Access-Control-Request-Method, Access-Control-Request-Headers"
            headers["access-control-allow-origin"] = allowed
            headers["access-control-allow-methods"] = ALLOWED_METHODS
            headers["access-control-max-age"] = str(PREFLIGHT_CACHE_SECONDS)
            if wanted := event.request.headers.get("access-control-request-headers"):
                headers["access-control-allow-headers"] = wanted
        event.no_content()
