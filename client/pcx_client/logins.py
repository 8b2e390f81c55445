"""Saved logins: one private file per URL, so commands against different apps never collide."""

import hashlib
import json
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pcx_client.errors import CommandError
from pcx_client.private_files import config_dir, write_private

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Login:
    token: str
    saved_at: float


def load(url: str) -> Login | None:
    path = _path(url)
    try:
        saved = json.loads(path.read_bytes())
        if saved["version"] == FORMAT_VERSION:
            return Login(str(saved["token"]), float(saved["saved_at"]))
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError):
        pass
    raise CommandError(f"{path} is damaged or from a newer pcx; run `pcx login` again")


def save(url: str, token: str) -> None:
    saved = {"version": FORMAT_VERSION, "url": url, "token": token, "saved_at": time.time()}
    write_private(_path(url), json.dumps(saved).encode())


def forget(url: str) -> bool:
    """Delete a saved login, and return whether there was one."""
    try:
        _path(url).unlink()
    except FileNotFoundError:
        return False
    return True


def saved_urls() -> list[str]:
    urls = []
    for path in (config_dir() / "logins").glob("*.json"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            urls.append(str(json.loads(path.read_bytes())["url"]))
    return sorted(urls)


def _path(url: str) -> Path:
    return config_dir() / "logins" / f"{hashlib.sha256(url.encode()).hexdigest()[:32]}.json"
