"""Settings that the operator gives in the environment.

They are laid over the stored settings in memory, and never stored. The two secrets do not enter the
settings at all. A variable listed in `hookVariables` is left to the app's hooks.
"""

import json
import os
import re
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, get_args
from urllib.parse import urlsplit

from pcx_worker.config.loader import load_config
from pcx_worker.config.model import HookVariable
from pcx_worker.errors import StartupError

if TYPE_CHECKING:
    from pcx_worker.settings.model import Settings

COMMON_PREFIX = "PCX"
SUBMISSION_PORT = 587
IMPLICIT_TLS_PORT = 465

_CLIENT_NAMES = ("GOOGLE_CLIENT_ID", "GOOGLE_CLIENT_SECRET")
_PREFIXED_NAMES = (*_CLIENT_NAMES, "GOOGLE_WORKSPACE_DOMAIN", "RATE_LIMITS", "TRUSTED_PROXY_HEADER")
_PREFIXED = re.compile(rf"([A-Z0-9_]+)_(?:{'|'.join(_PREFIXED_NAMES)})")
_NAME = "|".join(get_args(HookVariable))
# At the end of a string, whose start may be put together, or as a member of `process.env`.
_IN_SCRIPT = re.compile(rf"""({_NAME})["'`]|\benv\.\w*?({_NAME})\b""")
_DOMAIN = re.compile(r"(?:[a-z0-9](?:[a-z0-9-]*[a-z0-9])?\.)+[a-z0-9-]{2,}")
_SWITCH = {"true": True, "1": True, "on": True, "false": False, "0": False, "off": False}


@dataclass(frozen=True, slots=True)
class GoogleClient:
    id: str
    secret: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class MailServer:
    host: str
    port: int
    tls: bool
    username: str
    password: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Environment:
    google: GoogleClient | None
    workspace_domain: str
    base_url: str
    mail_server: MailServer | None
    sender: tuple[str, str] | None
    """A name, which may be empty, and an address."""
    rate_limits: bool | None
    unthrottled: bool
    trusted_proxy_header: str


_read_by_app: set[str] = set()


@cache
def current() -> Environment:
    return read_environment(os.environ, Path.cwd().name, _read_by_app)


def leave_to_hooks(hooks_dir: Path, config_file: Path | None) -> None:
    """Stops applying the variables that the app's hooks apply by rules of their own."""
    listed = None
    # Commands such as `migrate` work with a broken config. Those that need it report the mistake.
    with suppress(StartupError):
        listed = load_config(config_file).hook_variables if config_file else None
    _read_by_app.clear()
    _read_by_app.update(_named_in_scripts(hooks_dir) if listed is None else listed)
    current.cache_clear()


def _named_in_scripts(hooks_dir: Path) -> Iterator[str]:
    """The default of `hookVariables`, which apps written for the Go server rely on."""
    for path in hooks_dir.rglob("*.[jt]s"):
        if path.is_file() and "node_modules" not in path.relative_to(hooks_dir).parts:
            data = path.read_bytes()
            script = data.decode(json.detect_encoding(data), errors="replace")
            for found in _IN_SCRIPT.finditer(script):
                yield found[1] or found[2]


def read_environment(
    variables: Mapping[str, str], folder_name: str, read_by_app: Container[str] = ()
) -> Environment:
    """`read_by_app` holds names without the app's prefix."""
    every = {name: value.strip() for name, value in variables.items() if value.strip()}
    given = {name: text for name, text in every.items() if _ours(name, every, read_by_app)}
    prefixes = (COMMON_PREFIX, _app_prefix(every, folder_name))

    def prefix_of(*names: str) -> str:
        """An id and its secret come from one prefix, so that two clients are never mixed."""
        used = (p for p in prefixes if any(f"{p}_{name}" in given for name in names))
        return next(used, COMMON_PREFIX)

    def variable(name: str) -> str:
        return f"{prefix_of(name)}_{name}"

    limits = next(filter(None, (every.get(f"{prefix}_RATE_LIMITS") for prefix in prefixes)), "")
    return Environment(
        google=_google_client(given, prefix_of(*_CLIENT_NAMES)),
        workspace_domain=_domain(given, variable("GOOGLE_WORKSPACE_DOMAIN")),
        base_url=_base_url(given),
        mail_server=_mail_server(given, variables.get("SMTP_PASSWORD", "")),
        sender=_sender(given),
        rate_limits=_switch(given, variable("RATE_LIMITS")),
        unthrottled=_SWITCH.get(limits.lower()) is False,
        trusted_proxy_header=_header_name(given, variable("TRUSTED_PROXY_HEADER")),
    )


def overlay_settings(settings: "Settings") -> None:
    environment = current()
    if environment.base_url:
        settings.meta.app_url = environment.base_url
    if environment.sender:
        name, settings.meta.sender_address = environment.sender
        settings.meta.sender_name = name or settings.meta.sender_name
    if server := environment.mail_server:
        smtp = settings.smtp
        smtp.enabled, smtp.host, smtp.port, smtp.tls = True, server.host, server.port, server.tls
        smtp.username = server.username
    if environment.rate_limits is not None:
        settings.rate_limits.enabled = environment.rate_limits
    if environment.trusted_proxy_header:
        settings.trusted_proxy.headers = [environment.trusted_proxy_header]
        settings.trusted_proxy.use_leftmost_ip = False


def without_overlay(settings: "Settings", stored: "Settings") -> "Settings":
    """What to store of `settings`. A value that came from the environment must end with it."""
    effective, result = stored.copy(), settings.copy()
    overlay_settings(effective)
    for section in ("meta", "smtp", "rate_limits", "trusted_proxy"):
        new, shown, old = (getattr(each, section) for each in (result, effective, stored))
        for name in new.__struct_fields__:
            if getattr(new, name) == getattr(shown, name):
                setattr(new, name, getattr(old, name))
    return result


def _ours(name: str, given: Container[str], read_by_app: Container[str]) -> bool:
    match = _PREFIXED.fullmatch(name)
    if match is None:
        return name not in read_by_app
    # The operator's own client is always held to the domain.
    guards_our_client = "_GOOGLE_" in name and f"{COMMON_PREFIX}_{_CLIENT_NAMES[0]}" in given
    bare = name.removeprefix(f"{match[1]}_")
    return match[1] == COMMON_PREFIX or guards_our_client or bare not in read_by_app


def _app_prefix(given: Mapping[str, str], folder_name: str) -> str:
    present = {match[1] for name in given if (match := _PREFIXED.fullmatch(name))}
    present.discard(COMMON_PREFIX)
    own = re.sub(r"[^A-Z0-9]", "_", folder_name.upper())
    if own in present or not present:
        return own
    if len(present) > 1:
        raise StartupError(
            f"the environment has settings for several apps ({', '.join(sorted(present))}) and"
            f" none is named after this folder ({own}); keep one, or use the prefix PCX_"
        )
    return present.pop()


def _google_client(given: Mapping[str, str], prefix: str) -> GoogleClient | None:
    id_name, secret_name = f"{prefix}_GOOGLE_CLIENT_ID", f"{prefix}_GOOGLE_CLIENT_SECRET"
    if (id_name in given) != (secret_name in given):
        present, absent = (id_name, secret_name) if id_name in given else (secret_name, id_name)
        raise StartupError(f"{present} is set but {absent} is not; set both or neither")
    return GoogleClient(given[id_name], given[secret_name]) if id_name in given else None


def _domain(given: Mapping[str, str], name: str) -> str:
    domain = given.get(name, "").lower()
    if domain and not _DOMAIN.fullmatch(domain):
        raise StartupError(f"{name} must be a domain such as example.com, not {domain!r}")
    return domain


def _base_url(given: Mapping[str, str]) -> str:
    url = given.get("BASE_URL", "")
    try:
        valid = urlsplit(url).scheme in ("http", "https") and bool(urlsplit(url).hostname)
    except ValueError:
        valid = False
    if url and not valid:
        raise StartupError(f"BASE_URL must be a URL such as https://app.example.com, not {url!r}")
    return url.rstrip("/")


def _mail_server(given: Mapping[str, str], password: str) -> MailServer | None:
    host = given.get("SMTP_ADDRESS") or given.get("SMTP_HOST")
    if not host:
        return None
    port = given.get("SMTP_PORT", str(SUBMISSION_PORT))
    if not (port.isascii() and port.isdigit() and 0 < int(port) < 65536):
        raise StartupError(f"SMTP_PORT must be a number from 1 to 65535, not {port!r}")
    tls = _switch(given, "SMTP_TLS")
    if tls is None:
        tls = int(port) == IMPLICIT_TLS_PORT
    return MailServer(host, int(port), tls, given.get("SMTP_USERNAME", ""), password)


def _sender(given: Mapping[str, str]) -> tuple[str, str] | None:
    text = given.get("MAILER_FROM_ADDRESS")
    if not text:
        return None
    match = re.fullmatch(r'"?([^<>]*?)"?\s*<([^<>\s]+@[^<>\s]+)>|([^<>\s]+@[^<>\s]+)', text)
    if not match:
        raise StartupError(
            f"MAILER_FROM_ADDRESS must be an address, or `Name <address>`, not {text!r}"
        )
    return match[1] or "", match[2] or match[3]


def _switch(given: Mapping[str, str], name: str) -> bool | None:
    if name not in given:
        return None
    if given[name].lower() not in _SWITCH:
        raise StartupError(f"{name} must be true or false, not {given[name]!r}")
    return _SWITCH[given[name].lower()]


def _header_name(given: Mapping[str, str], name: str) -> str:
    header = given.get(name, "")
    if not re.fullmatch(r"[A-Za-z0-9_-]*", header):
        raise StartupError(f"{name} must name one header such as X-Forwarded-For, not {header!r}")
    return header
