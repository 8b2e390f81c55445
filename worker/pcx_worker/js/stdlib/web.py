"""Go's views of HTTP: headers, query values, addresses and cookies."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import format_datetime
from typing import Any
from urllib.parse import parse_qs, unquote, urlencode

from pcx_worker.js.engine.coercion import converter
from pcx_worker.js.engine.containers import Map
from pcx_worker.js.engine.host import UNDEFINED, Host, names
from pcx_worker.routing.messages import Request

_SAME_SITE = {2: "Lax", 3: "Strict", 4: "None"}
_TOKEN = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def canonical_header(name: str) -> str:
    return "-".join(word.capitalize() for word in name.split("-"))


class Headers(Host):
    """Go's `http.Header`, over the worker's headers: lower-case names with one value each."""

    js_label = "Header"
    js_missing = names("write writeSubset")

    def __init__(self, headers: dict[str, str], cookies: list[str] | None = None) -> None:
        self.headers = headers
        self.cookies = [] if cookies is None else cookies

    def js_keys(self) -> Iterable[str]:
        return [*map(canonical_header, self.headers), *(["Set-Cookie"] if self.cookies else [])]

    def js_get(self, key: str) -> object:
        return (self.values(key) if key == canonical_header(key) else None) or super().js_get(key)

    def js_set(self, key: str, value: Any) -> bool:
        self.del_(key)
        for item in converter(list[str])(value):
            self.add(key, item)
        return True

    def js_delete(self, key: str) -> bool:
        self.del_(key)
        return True

    def get(self, name: str) -> str:
        return next(iter(self.values(name)), "")

    def values(self, name: str) -> list[str]:
        name = name.lower()
        if name == "set-cookie":
            return list(self.cookies)
        return [self.headers[name]] if name in self.headers else []

    def set(self, name: str, value: str) -> None:
        self.del_(name)
        self.add(name, value)

    def add(self, name: str, value: str) -> None:
        # As in Go, a line break cannot start another header, and a bad name is dropped.
        name, value = name.lower(), re.sub(r"[\r\n\0]", " ", value).strip()
        if name == "set-cookie":
            self.cookies.append(value)
        elif _TOKEN.fullmatch(name):
            self.headers[name] = ", ".join([*self.values(name), value])

    def del_(self, name: str) -> None:
        self.headers.pop(name.lower(), None)
        if name.lower() == "set-cookie":
            self.cookies.clear()

    def clone(self) -> Host:
        return Headers(dict(self.headers), list(self.cookies))


class Values(Map):
    """A query string's values, each a list."""

    def get(self, name: str) -> str:
        return next(iter(self.target.get(name, ())), "")

    def has(self, name: str) -> bool:
        return name in self.target

    def set(self, name: str, value: str) -> None:
        self.target[name] = [value]

    def add(self, name: str, value: str) -> None:
        self.target.setdefault(name, []).append(value)

    def del_(self, name: str) -> None:
        self.target.pop(name, None)

    def clone(self) -> Host:
        return Values({name: list(values) for name, values in self.target.items()})

    def encode(self) -> str:
        return urlencode(sorted(self.target.items()), doseq=True)


class Url(Host):
    """A request's address. As in Go, it has no scheme or host."""

    js_label = "request.url"
    js_missing = names(
        "appendBinary clone escapedFragment forceQuery joinPath marshalBinary omitHost parse "
        "redacted resolveReference unmarshalBinary user"
    )

    def __init__(self, request: Request) -> None:
        self.request = request

    def js_get(self, key: str) -> object:
        found = super().js_get(key)
        empty = key in ("scheme", "host", "opaque", "fragment", "rawPath", "rawFragment")
        return "" if found is UNDEFINED and empty else found

    @property
    def path(self) -> str:
        return unquote(self.request.path)

    @property
    def raw_query(self) -> str:
        return self.request.query_string

    @raw_query.setter
    def raw_query(self, text: str) -> None:
        self.request.query_string = text
        vars(self.request).pop("query", None)

    def query(self) -> Values:
        return Values(parse_qs(self.raw_query, keep_blank_values=True))

    def escaped_path(self) -> str:
        return self.request.path

    def string(self) -> str:
        return self.request.path + (f"?{self.raw_query}" if self.raw_query else "")

    request_uri = string

    def hostname(self) -> str:
        return ""

    port = hostname

    def is_abs(self) -> bool:
        return False


@dataclass(eq=False)
class Cookie(Host):
    js_label = "Cookie"
    js_missing = names("quoted raw rawExpires unparsed valid")

    name: str = ""
    value: str = ""
    path: str = ""
    domain: str = ""
    expires: datetime | None = None
    max_age: int = 0
    secure: bool = False
    http_only: bool = False
    same_site: int = 0
    partitioned: bool = False

    def string(self) -> str:
        """The value of a Set-Cookie header."""
        if not _TOKEN.fullmatch(self.name):
            return ""
        value, path, domain = (
            re.sub(r'[^ -~]|[";\\]', "", text) for text in (self.value, self.path, self.domain)
        )
        expires = self.expires and format_datetime(self.expires.astimezone(UTC), usegmt=True)
        parts = [
            f'{self.name}="{value}"' if " " in value or "," in value else f"{self.name}={value}",
            path and f"Path={path}",
            domain and f"Domain={domain.lstrip('.')}",
            expires and f"Expires={expires}",
            self.max_age and f"Max-Age={max(self.max_age, 0)}",
            self.http_only and "HttpOnly",
            self.secure and "Secure",
            self.same_site in _SAME_SITE and f"SameSite={_SAME_SITE[self.same_site]}",
            self.partitioned and "Partitioned",
        ]
        return "; ".join(str(part) for part in parts if part)


def parse_cookies(header: str) -> list[Cookie]:
    pairs = (part.strip().partition("=") for part in header.split(";"))
    return [Cookie(name, value.strip('"')) for name, _, value in pairs if _TOKEN.fullmatch(name)]


def parse_set_cookie(header: str) -> Cookie | None:
    if not (parts := parse_cookies(header)):
        return None
    cookie, given = parts[0], {part.name.lower(): part.value for part in parts[1:]}
    cookie.js_load({"path": given.get("path"), "domain": given.get("domain")})
    cookie.js_load({"maxAge": given.get("max-age")})
    cookie.secure, cookie.http_only = "secure" in given, "httponly" in given
    return cookie
