"""The HTTP client for one app.

This uses urllib because an assistant starts `pcx` once per question, and importing httpx would
take longer than all the rest of a command.
"""

import base64
import json
import re
import time
import urllib.request
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPException, HTTPMessage, HTTPResponse
from typing import Any, Protocol
from urllib.error import URLError
from urllib.parse import quote, urlsplit

from pcx_client import outbound
from pcx_client.errors import CommandError, HttpError, UsageError

# A write may wait 30 seconds for a maintenance lock before the server answers.
TIMEOUT_SECONDS = 120
BUSY_RETRIES = 3
QUERY_PATH = "/api/context/query"
SEARCH_PATH = "/api/context/search"
RESULT_KEYS = ("columns", "rows", "truncated")
SCHEMA_PATH = "/api/context/schema"
_FOREIGN_ANSWER = "the answer is not what was asked for; is this the URL of a pcx app?"
_RECORD_API = re.compile(r"/api/(batch|collections/[^/]+/records)")


@dataclass(frozen=True)
class Upload:
    content_type: str
    length: int
    chunks: Iterable[bytes]


@dataclass(frozen=True)
class Reply:
    headers: HTTPMessage
    content: bytes

    def json(self, *keys: str) -> Any:
        """Parses the answer. With `keys`, it must be an object that has them."""
        try:
            answer = json.loads(self.content) if self.content else None
        except ValueError:
            raise CommandError(_FOREIGN_ANSWER) from None
        if keys and not (isinstance(answer, dict) and answer.keys() >= set(keys)):
            raise CommandError(_FOREIGN_ANSWER)
        return answer


class Observer(Protocol):
    """Adds headers to requests and is told of their answers."""

    @property
    def headers(self) -> Mapping[str, str]: ...

    def answered(self, headers: HTTPMessage, started: float) -> None: ...


class Server:
    def __init__(self, url: str, token: str = "", observer: Observer | None = None) -> None:
        if not (token.isascii() and token.isprintable()):
            raise UsageError("the token holds a line break or another character no token has")
        self.url = url
        self.token = token
        self._observer = observer
        self._opener = outbound.opener_for(url)

    @property
    def claims(self) -> dict[str, Any]:
        """The token's claims, unverified. Only the server can tell whether they are true."""
        try:
            claims = json.loads(base64.urlsafe_b64decode(self.token.split(".")[1] + "=="))
        except (IndexError, ValueError):
            claims = None
        if not isinstance(claims, dict) or not {"id", "collectionId"} <= claims.keys():
            raise CommandError("the token is not a login token; run `pcx login`")
        return claims

    @property
    def expiry(self) -> str:
        """When the token says that it expires."""
        return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(self.claims.get("exp", 0)))

    def call(self, method: str, path: str, body: Any = None, *, keys: Sequence[str] = ()) -> Any:
        return self.send(method, path, body).json(*keys)

    def send(self, method: str, path: str, body: Any = None) -> Reply:
        with self.stream(method, path, body) as response:
            return Reply(response.headers, response.read())

    def read(self, path: str, body: Mapping[str, Any]) -> Reply:
        """POST a query or a search. It changes nothing, so a busy server is asked again."""
        for _ in range(BUSY_RETRIES):
            try:
                return self.send("POST", path, body)
            except HttpError as error:
                if error.status not in (429, 503) or error.retry_after is None:
                    raise
            time.sleep(1)
        return self.send("POST", path, body)

    def select(self, sql: str, params: Sequence[Any] | Mapping[str, Any]) -> list[dict[str, Any]]:
        """Run a query of pcx's own, whose answer must be whole."""
        result = self.read(QUERY_PATH, {"sql": sql, "params": params}).json(*RESULT_KEYS)
        if result["truncated"]:
            raise CommandError("the answer is larger than this app's limits allow")
        return [dict(zip(result["columns"], row, strict=True)) for row in result["rows"]]

    @contextmanager
    def stream(self, method: str, path: str, body: Any = None) -> Iterator[HTTPResponse]:
        started = time.time()
        try:
            request = self._build(method, path, body)
            with self._opener.open(request, timeout=TIMEOUT_SECONDS) as response:
                if self._observer:
                    self._observer.answered(response.headers, started)
                if response.status in (400, 403, 404) and _RECORD_API.match(path):
                    self._require_valid_token()
                if response.status >= 300:
                    raise _error_from(response)
                yield response
        except URLError as error:
            raise CommandError(
                f"cannot reach {self.url}: {outbound.explain(error.reason)}"
            ) from None
        except (HTTPException, ConnectionError, TimeoutError) as error:
            changes = method != "GET" and path not in (QUERY_PATH, SEARCH_PATH)
            advice = "; check whether the change was made before you repeat it" if changes else ""
            raise CommandError(f"no whole answer from {self.url} ({error!r}){advice}") from None

    def _require_valid_token(self) -> None:
        """Raises a 401 if the token is invalid, which the record API would treat as a guest's."""
        try:
            Server(self.url, self.token).send("GET", SCHEMA_PATH)
        except CommandError as error:
            if isinstance(error, HttpError) and error.status == 401:
                raise

    def _build(self, method: str, path: str, body: Any) -> urllib.request.Request:
        headers = {"User-Agent": "pcx", **(self._observer.headers if self._observer else {})}
        headers["X-Context-Strict"] = "1"  # A name or value is taken as it is meant, or refused.
        if self.token:
            headers["Authorization"] = self.token
        data: Iterable[bytes] | bytes | None = None
        if isinstance(body, Upload):
            headers |= {"Content-Type": body.content_type, "Content-Length": str(body.length)}
            data = body.chunks
        elif body is not None:
            headers["Content-Type"] = "application/json"
            data = json.dumps(body, ensure_ascii=False).encode()
        return urllib.request.Request(self.url + path, data, headers, method=method)


def api_path(*segments: str) -> str:
    """Join segments under /api, so that none of them can add to the path or the query."""
    if any(segment in ("", ".", "..") for segment in segments):
        raise UsageError("a collection, id or file name cannot be empty, `.` or `..`")
    return "/api/" + "/".join(quote(segment, safe="") for segment in segments)


def normalize_url(url: str) -> str:
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or parts.query or parts.fragment or "@" in parts.netloc:
        raise UsageError(
            "an app's URL looks like https://tasks.example.com or http://127.0.0.1:8091"
        )
    return f"{parts.scheme}://{parts.netloc.lower()}{quote(parts.path.rstrip('/'), safe='/%')}"


def _error_from(response: HTTPResponse) -> HttpError:
    try:
        body = json.loads(response.read())
    except ValueError:
        body = None
    if response.status < 400:
        location = response.headers.get("Location")
        body = {"message": f"the server redirects to {location}; use that address as the URL"}
    elif not isinstance(body, dict):
        body = {"message": response.reason}
    elif cause := response.headers.get("X-Query-Error"):
        body["message"] = cause
    return HttpError(response.status, body, response.headers.get("Retry-After"))
