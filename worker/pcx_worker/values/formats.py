"""Whether text is an email address, a domain or a URL."""

import ipaddress
import re
from urllib.parse import urlsplit

_WIDE = "\u00a0-\ud7ff\uf900-\ufdcf\ufdf0-\uffef"
_MAX_URL = 2082
_SCHEMES = ("http", "https", "ftp", "tcp", "udp", "ws", "wss")
_PORT = re.compile(r"(^|@)[^:]*$|\]$|:[0-9]{1,5}$")


def is_email(text: str) -> bool:
    local, _, domain = text.rpartition("@")
    labels = domain.removesuffix(".").split(".")
    return (
        (
            all(_only(part, r"A-Za-z0-9!#$%&'*+/=?^_`{|}~-") for part in local.split("."))
            or re.fullmatch(r'"([ !#-\[\]-~]|\\[ -~])*"', local) is not None
        )
        and len(labels) > 1
        and all(_is_label(label) for label in labels)
        and labels[-1][0].isalpha()
        and labels[-1][-1].isalpha()
    )


def is_domain(text: str) -> bool:
    label = r"[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
    return len(text) <= 255 and bool(
        re.fullmatch(rf"({label}\.)+([A-Za-z]{{1,63}}|xn--[a-z0-9]{{1,59}})", text)
    )


def is_url(text: str) -> bool:
    """Whether `text` is a URL. The scheme may be left out, as in `example.com/page`."""
    if not 3 < len(text) <= _MAX_URL or re.search(r"[\x00-\x20\x7f]", text):
        return False
    try:
        parts = urlsplit(text if re.match(r"[A-Za-z0-9+.-]+://", text) else f"http://{text}")
    except ValueError:
        return False
    host = parts.hostname or ""
    # PocketBase reads `ssh://git@host` as a user named ssh, and so lets any scheme have a user.
    known = parts.scheme in _SCHEMES or (parts.username and "script" not in parts.scheme)
    if not known or not _PORT.search(parts.netloc) or re.search("%(?![0-9A-Fa-f]{2})", parts.path):
        return False
    try:
        ipaddress.ip_address(host)
    except ValueError:
        labels = host.removesuffix(".").split(".")
        bare_word = len(labels) == 1 and ":" not in text
        return not bare_word and all(map(_is_label, labels)) and not labels[-1].isdigit()
    return True


def url_host(text: str) -> str:
    return urlsplit(text).netloc.rpartition("@")[2]


def _is_label(label: str) -> bool:
    return _only(label, "A-Za-z0-9_~-") and label[0] not in "_~-" and label[-1] not in "_~-"


def _only(text: str, characters: str) -> bool:
    wide = "" if text.isascii() else _WIDE
    return re.fullmatch(f"[{wide}{characters}]+", text) is not None
