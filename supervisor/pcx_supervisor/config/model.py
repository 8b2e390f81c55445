"""Every key of apps.toml, declared once with its reader and its default."""

# `_key` and `_table` return dataclass fields, not shared defaults.
# ruff: noqa: RUF009

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pcx_supervisor.config import values
from pcx_supervisor.config.values import Address

_REQUIRED: Any = object()


def _key(read: Callable[[object], object], default: object = _REQUIRED, example: str = "") -> Any:
    """Declares a key. Its default is written as it would be in the file."""
    metadata = {"read": read, "example": example}
    if default is _REQUIRED:
        return dataclasses.field(metadata=metadata)
    return dataclasses.field(
        default_factory=lambda: None if default is None else read(default), metadata=metadata
    )


def _table(kind: type, *, optional: bool = False) -> Any:
    return dataclasses.field(
        default_factory=(lambda: None) if optional else kind,
        metadata={"table": kind, "optional": optional},
    )


@dataclass(frozen=True, kw_only=True)
class Google:
    client_id: str = _key(values.text, example='"1234.apps.googleusercontent.com"')
    client_secret_file: Path = _key(values.path, example='"tasks.secret"')
    workspace_domain: str | None = _key(values.text, None)


@dataclass(frozen=True, kw_only=True)
class Health:
    interval: float = _key(values.duration, "2s")
    timeout: float = _key(values.duration, "5s")
    failures: int = _key(values.count, 3)
    stuck_after: float | None = _key(values.duration, None)


@dataclass(frozen=True, kw_only=True)
class Backoff:
    initial: float = _key(values.duration, "500ms")
    max: float = _key(values.duration, "30s")
    reset_after: float = _key(values.duration, "30s")


@dataclass(frozen=True, kw_only=True)
class Traces:
    max_size: int = _key(values.size, "16MiB")
    max_age: float = _key(values.duration, "1d")
    keep: int = _key(values.count, 14)


@dataclass(frozen=True, kw_only=True)
class Logs:
    max_size: int = _key(values.size, "8MiB")
    keep: int = _key(values.count, 3)


@dataclass(frozen=True, kw_only=True)
class Backups:
    every: float | None = _key(values.or_off(values.duration), "off")
    keep: int = _key(values.count, 7)


@dataclass(frozen=True, kw_only=True)
class Offsite:
    url: str = _key(values.offsite_url, example='"s3://bucket/pcx"')
    env_file: Path | None = _key(values.path, None)
    host_role: bool = _key(values.flag, False)
    continuous: bool = _key(values.flag, False)
    drill_every: float | None = _key(values.or_off(values.duration), "1d")
    keep_for: float = _key(values.duration, "14d")
    max_lag: float = _key(values.duration, "5m")
    max_buffer: int = _key(values.size, "1GiB")


@dataclass(frozen=True, kw_only=True)
class Alerts:
    command: tuple[str, ...] | None = _key(values.command, None)
    webhook: str | None = _key(values.webhook, None)


@dataclass(frozen=True, kw_only=True)
class AppConfig:
    """One `[apps.NAME]` table over `[defaults]`. Paths are absolute, durations in seconds."""

    name: str
    path: Path = _key(values.path, example='"../apps/taskcontext"')
    listen: Address = _key(values.address, example='"127.0.0.1:8091"')
    data_dir: Path = _key(values.path)  # The loader supplies the default.
    public_url: str | None = _key(values.url, None)
    origins: tuple[str, ...] | None = _key(values.origins, None)
    start: str = _key(values.one_of("always", "on-demand"), "always")
    idle_stop: float | None = _key(values.or_off(values.duration), "15m")
    start_timeout: float = _key(values.duration, "60s")
    stop_timeout: float = _key(values.duration, "15s")
    user: str | None = _key(values.text, None)
    worker: Path | None = _key(values.path, None)
    version_pin: str = _key(values.one_of("warn", "enforce"), "warn")
    memory_limit: int | None = _key(values.or_off(values.size), "off")
    keep_releases: int = _key(values.count, 5)
    env: Mapping[str, str] = _key(values.variables, {})
    env_file: Path | None = _key(values.path, None)
    google: Google | None = _table(Google, optional=True)
    health: Health = _table(Health)
    backoff: Backoff = _table(Backoff)
    traces: Traces = _table(Traces)
    logs: Logs = _table(Logs)
    backups: Backups = _table(Backups)
    offsite: Offsite | None = _table(Offsite, optional=True)

    @property
    def on_demand(self) -> bool:
        return self.start == "on-demand"

    @property
    def url(self) -> str:
        return self.public_url or self.listen.local_url


@dataclass(frozen=True, kw_only=True)
class SupervisorConfig:
    state_dir: Path = _key(values.path)  # The loader supplies the default.
    metrics: Address | None = _key(values.loopback_address, None)
    alerts: Alerts = _table(Alerts)


@dataclass(frozen=True, kw_only=True)
class Config:
    file: Path
    supervisor: SupervisorConfig
    apps: Mapping[str, AppConfig]
    # "file:line: apps.NAME.KEY" for a key of an app, to begin a message with.
    locate: Callable[[str, str], str] = dataclasses.field(compare=False)


def keys_of(kind: type) -> dict[str, dataclasses.Field[Any]]:
    return {field.name: field for field in dataclasses.fields(kind) if field.metadata}
