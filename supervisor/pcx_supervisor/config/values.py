"""Readers for single values. Each raises ValueError with what was wrong and what to write."""

import ipaddress
import json
import math
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

_OFFSITE_URL = re.compile(r"s3://[\w.-]+(/(?!\.+(/|$))[\w.=-]+)*/?|file:///[^\0/][^\0]*")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DURATION_PART = r"([0-9]+(?:\.[0-9]+)?) *(ms|s|m|h|d|w) *"
_BYTES = {"b": 1} | {
    letter + suffix: base**power
    for power, letter in enumerate("kmgt", 1)
    for suffix, base in (("", 1024), ("ib", 1024), ("b", 1000))
}


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    @property
    def is_wildcard(self) -> bool:
        return ipaddress.ip_address(self.host).is_unspecified

    @property
    def local_url(self) -> str:
        """The URL at which a client on this machine reaches the address."""
        loopback = "::1" if ":" in self.host else "127.0.0.1"
        return f"http://{self._replace(host=loopback) if self.is_wildcard else self}"

    def overlaps(self, other: "Address") -> bool:
        """Whether only one of the two can be bound. IPv6 ports are bound as IPv6 only."""
        if self.port != other.port or (":" in self.host) != (":" in other.host):
            return False
        return self.host == other.host or self.is_wildcard or other.is_wildcard


def expected(what: str, value: object) -> ValueError:
    if isinstance(value, dict | list):
        found = "a table" if isinstance(value, dict) else "a list"
    else:
        found = json.dumps(value, ensure_ascii=False, default=str)
    return ValueError(f"expected {what}, found {found}")


def text(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise expected("text in double quotes", value)
    return value


def path(value: object) -> Path:
    try:
        found = Path(text(value)).expanduser()
    except (ValueError, RuntimeError):
        raise expected('a path in double quotes, such as "../apps/tasks"', value) from None
    require_encodable(str(found))
    return found


def require_encodable(content: str) -> None:
    """Raises ValueError if the locale cannot encode a path or an environment value."""
    try:
        os.fsencode(content)
    except UnicodeEncodeError as error:
        raise ValueError(
            f"the locale's encoding, {error.encoding}, lacks a character of this value;"
            " run with LC_ALL=C.UTF-8"
        ) from None


def count(value: object) -> int:
    if not isinstance(value, int) or isinstance(value, bool) or value < 1:
        raise expected("a whole number of 1 or more, without quotes", value)
    return value


def flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise expected("true or false, without quotes", value)
    return value


def command(value: object) -> tuple[str, ...]:
    words = value if isinstance(value, list) else []
    if not words or not all(isinstance(word, str) and "\0" not in word for word in words):
        raise expected('a program and its arguments, such as ["/usr/local/bin/page-me"]', value)
    return tuple(words)


def one_of(*choices: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        if not isinstance(value, str) or value not in choices:
            raise expected(" or ".join(f'"{choice}"' for choice in choices), value)
        return value

    return read


def or_off(read: Callable[[object], object]) -> Callable[[object], object]:
    """Lets one app switch off what [defaults] switched on, since TOML has no null."""

    def read_or_off(value: object) -> object:
        try:
            return None if value == "off" else read(value)
        except ValueError as error:
            raise ValueError(f'{error} ("off" switches it off)') from None

    return read_or_off


def duration(value: object) -> float:
    """Reads a duration such as `1h 30m`, and returns seconds."""
    if isinstance(value, str) and re.fullmatch(f"(?:{_DURATION_PART})+", value.strip()):
        parts = re.findall(_DURATION_PART, value)
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in parts)
        if 0 < seconds < math.inf:
            return seconds
    raise expected('a duration above zero such as "500ms", "30s", "15m", "12h" or "1d"', value)


def size(value: object) -> int:
    """Reads a size such as `512MiB`, and returns bytes."""
    if isinstance(value, str):
        match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) *([a-z]+)", value.strip().lower())
        if match and (total := int(float(match[1]) * _BYTES.get(match[2], 0))):
            return total
    raise expected('a size above zero such as "64KiB", "512MiB" or "2GB"', value)


def address(value: object) -> Address:
    wrong = expected('an IP address and a port, such as "127.0.0.1:8091" or "[::1]:8091"', value)
    match = isinstance(value, str) and re.fullmatch(
        r"(?:\[(.+)\]|([^:]+)):([0-9]{1,9})", value.strip()
    )
    if not match:
        raise wrong
    host, port = match[1] or match[2], int(match[3])
    if not 1 <= port <= 65535:
        raise expected("a port from 1 to 65535", value)
    try:
        return Address(
            str(ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)), port
        )
    except ValueError:
        raise wrong from None


def loopback_address(value: object) -> Address:
    found = address(value)
    if not ipaddress.ip_address(found.host).is_loopback:
        raise expected(f'a loopback address such as "127.0.0.1:{found.port}"', value)
    return found


def url(value: object) -> str:
    wrong = expected('a URL such as "https://tasks.example.com"', value)
    try:
        parts = urlsplit(text(value))
    except ValueError:
        raise wrong from None
    if parts.scheme not in ("http", "https") or not parts.hostname or " " in parts.geturl():
        raise wrong
    return parts.geturl().rstrip("/")


def webhook(value: object) -> str:
    try:
        url(value)
    except ValueError:
        # The address is often a secret, so it is not repeated.
        raise ValueError('expected a URL such as "https://example.com/hook"') from None
    return str(value)


def offsite_url(value: object) -> str:
    if isinstance(value, str) and re.match(r"s3://[^/]*@", value):
        raise ValueError("put the keys in a file, and name that with env_file")
    if not isinstance(value, str) or not _OFFSITE_URL.fullmatch(value):
        raise expected('"s3://bucket/folder", or "file:///folder" with three slashes', value)
    require_encodable(value)
    return value.rstrip("/")


def origins(value: object) -> tuple[str, ...]:
    if not isinstance(value, list) or not value:
        raise expected('a list such as ["https://tasks.example.com"]', value)
    return tuple("*" if origin == "*" else url(origin) for origin in value)


def variables(value: object) -> dict[str, str]:
    if not isinstance(value, dict):
        raise expected('a table such as { SMTP_PORT = "587" }', value)
    for name, content in value.items():
        if not VARIABLE_NAME.fullmatch(name):
            raise expected("a variable name of letters, digits and underscores", name)
        # The value may be a secret, so it is not repeated.
        if not isinstance(content, str) or "\0" in content:
            raise ValueError(f"the value of {name} must be text in double quotes")
        require_encodable(content)
    return value


def format_duration(seconds: float) -> str:
    """Formats a duration in its two largest units, such as `3h 20m`."""
    if seconds < 10:
        return f"{round(seconds, 1):g}s"
    rest, parts = int(seconds), list[tuple[int, str]]()
    for unit in "dhms":
        amount, rest = divmod(rest, int(_SECONDS[unit]))
        if amount or parts:
            parts.append((amount, unit))
    return " ".join(f"{amount}{unit}" for amount, unit in parts[:2] if amount)


def format_size(total: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if total < 1024 or unit == "GiB":
            break
        total /= 1024
    return f"{round(total, 1 if total < 10 else 0):g} {unit}"
