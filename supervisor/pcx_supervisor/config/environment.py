"""A worker's environment: its own settings and secrets, and a few inherited variables."""

import os
import re
from pathlib import Path

from pcx_supervisor.config.model import AppConfig
from pcx_supervisor.config.textfile import read_text
from pcx_supervisor.config.values import VARIABLE_NAME, require_encodable
from pcx_supervisor.errors import ConfigError

# Facts about the machine that no app should have to repeat. Everything else stays behind.
_INHERITED = ("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR", "SSL_CERT_FILE", "SSL_CERT_DIR")
# With an arena for each thread, a busy worker comes to hold some 30 MiB that it has freed.
FEW_ARENAS = {"MALLOC_ARENA_MAX": "2"}
# A blank line, a comment, or an assignment. Only a value in quotes may go on over several lines.
_ENTRY = re.compile(
    rf"""[^\S\n]* (?: \#.* | (?:export[^\S\n]+)? (?P<name>{VARIABLE_NAME.pattern}) [^\S\n]* = (?:
        [^\S\n]* (?: "(?P<double>(?:[^"\\]|\\[\s\S])*)" | '(?P<single>[^']*)' ) [^\S\n]* (?:\#.*)?
        | (?P<bare>.*)
    ))? \n""",
    re.VERBOSE,
)
_ESCAPES = {"n": "\n", "t": "\t", '"': '"', "\\": "\\"}


def base_environment() -> dict[str, str]:
    return {name: os.environ[name] for name in _INHERITED if name in os.environ}


def worker_environment(app: AppConfig) -> dict[str, str]:
    """Builds a worker's environment. Secrets are read again, so a start picks up a rotated one."""
    environment = base_environment() | FEW_ARENAS | dict(app.env)
    if app.env_file:
        environment |= read_env_file(app.env_file)
    if app.public_url:
        environment["BASE_URL"] = app.public_url
    if app.memory_limit:
        environment["PCX_MEMORY_LIMIT"] = str(app.memory_limit)
        # Otherwise glibc keeps each thread's largest freed buffers, and the limit counts them.
        environment.setdefault("MALLOC_MMAP_THRESHOLD_", str(1024 * 1024))
    if app.google:
        environment["PCX_GOOGLE_CLIENT_ID"] = app.google.client_id
        environment["PCX_GOOGLE_CLIENT_SECRET"] = read_secret(app.google.client_secret_file)
        if app.google.workspace_domain:
            environment["PCX_GOOGLE_WORKSPACE_DOMAIN"] = app.google.workspace_domain
    return environment | {
        "PCX_TRACES_MAX_BYTES": str(app.traces.max_size),
        "PCX_TRACES_MAX_AGE_SECONDS": str(max(1, round(app.traces.max_age))),
        "PCX_TRACES_KEEP": str(app.traces.keep),
    }


def read_secret(file: Path) -> str:
    secret = read_text(file).strip()
    if not secret or not secret.isprintable():
        raise ConfigError(f"{file} must hold the secret alone, on one line")
    return secret


def read_env_file(file: Path) -> dict[str, str]:
    """Reads `NAME=value` lines. Nothing is expanded, and no message repeats a value."""
    found, text, position, next_number = {}, read_text(file) + "\n", 0, 1
    while position < len(text):
        number, entry = next_number, _ENTRY.match(text, position)
        if entry is None or "\0" in entry[0]:
            raise ConfigError(f"{file}:{number}: expected NAME=value")
        position, next_number = entry.end(), number + entry[0].count("\n")
        if not (name := entry["name"]):
            continue
        if entry["bare"] is None:
            found[name] = entry["single"] if entry["double"] is None else _unescape(entry["double"])
        elif entry["bare"].strip().startswith(("'", '"')):
            raise ConfigError(f"{file}:{number}: {name}: close the quote at the end of the value")
        else:
            found[name] = re.split(r"\s#", entry["bare"])[0].strip()
        try:
            require_encodable(found[name])
        except ValueError as error:
            raise ConfigError(f"{file}:{number}: {name}: {error}") from None
    return found


def _unescape(text: str) -> str:
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[0]), text)
