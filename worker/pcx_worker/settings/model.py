"""The app's settings, stored where PocketBase stores them."""

import copy
from collections.abc import Mapping
from typing import Any

import apsw
import msgspec
from msgspec import field

from pcx_worker.errors import StartupError
from pcx_worker.files.store import Bucket
from pcx_worker.values import structs
from pcx_worker.values.convert import now
from pcx_worker.values.wire import Confidential, decode_json


class _Section(Confidential, rename="camel"):
    pass


class Meta(_Section):
    """The app's name, URL and mail sender."""

    app_name: str = "Acme"
    app_url: str = field(default="http://localhost:8090", name="appURL")
    sender_name: str = "Support"
    sender_address: str = "support@example.com"
    hide_controls: bool = False
    accent_color: str = "#1055c9"


class SMTP(_Section):
    """The server that mail is sent through."""

    enabled: bool = False
    host: str = "smtp.example.com"
    port: int = 587
    username: str = ""
    password: str = ""
    auth_method: str = ""
    tls: bool = False
    local_name: str = ""


class S3(_Section):
    """PocketBase's settings for S3 storage."""

    enabled: bool = False
    bucket: str = ""
    region: str = ""
    endpoint: str = ""
    access_key: str = ""
    secret: str = ""
    force_path_style: bool = False

    @property
    def address(self) -> Bucket | None:
        """Internal. The bucket, if it is enabled."""
        keys = self.access_key, self.secret
        bucket = Bucket(self.bucket, self.region, self.endpoint, *keys, self.force_path_style)
        return bucket if self.enabled else None


class Backups(_Section):
    """PocketBase's settings for scheduled backups."""

    cron: str = ""
    cron_max_keep: int = 3
    s3: S3 = field(default_factory=S3)


class RateLimitRule(_Section):
    """A rate limit for the requests that match `label`."""

    label: str = ""
    audience: str = ""
    duration: int = 0
    max_requests: int = 0


class RateLimits(_Section):
    """The rate limit rules, and whether they apply."""

    enabled: bool = False
    rules: list[RateLimitRule] = field(
        default_factory=lambda: [
            RateLimitRule("*:auth", "", 3, 2),
            RateLimitRule("*:create", "", 5, 20),
            RateLimitRule("/api/batch", "", 1, 3),
            RateLimitRule("/api/", "", 10, 300),
        ]
    )
    excluded_ips: list[str] = field(default_factory=list, name="excludedIPs")


class TrustedProxy(_Section):
    """The proxy headers that give a client's address."""

    headers: list[str] = []
    use_leftmost_ip: bool = field(default=False, name="useLeftmostIP")


class Batch(_Section):
    """Whether `/api/batch` is enabled, and its limits."""

    enabled: bool = False
    max_requests: int = 50
    timeout: int = 3
    max_body_size: int = 0


class Logs(_Section):
    """PocketBase's settings for request logs."""

    max_data_size: int = 0
    max_days: int = 5
    min_level: int = 0
    log_ip: bool = field(default=True, name="logIP")
    log_auth_id: bool = False


class Settings(_Section):
    """All of an app's settings."""

    meta: Meta = field(default_factory=Meta)
    smtp: SMTP = field(default_factory=SMTP)
    s3: S3 = field(default_factory=S3)
    backups: Backups = field(default_factory=Backups)
    rate_limits: RateLimits = field(default_factory=RateLimits)
    trusted_proxy: TrustedProxy = field(default_factory=TrustedProxy)
    batch: Batch = field(default_factory=Batch)
    logs: Logs = field(default_factory=Logs)
    superuser_ips: list[str] = field(default_factory=list, name="superuserIPs")

    def copy(self) -> "Settings":
        return copy.deepcopy(self)

    def update(self, data: Mapping[str, Any]) -> None:
        """Apply keys of the JSON form. Objects merge and lists replace. Raises ValueError."""
        structs.patch(self, data)


def load_settings(connection: apsw.Connection) -> Settings:
    settings = Settings()
    stored = connection.execute("SELECT value FROM _params WHERE id = 'settings'").get
    if stored is not None:
        try:
            data = decode_json(stored)
        except (ValueError, TypeError):
            raise StartupError(
                "the stored settings are encrypted, and pcx does not support encrypted settings; "
                "note them down in PocketBase, remove them from data.db with "
                "DELETE FROM _params WHERE id = 'settings', and enter them again"
            ) from None
        settings.update(data)
    return settings


def store_settings(connection: apsw.Connection, settings: Settings) -> None:
    connection.execute(
        "INSERT INTO _params (id, value, created, updated) VALUES ('settings', ?1, ?2, ?2) "
        "ON CONFLICT (id) DO UPDATE SET value = ?1, updated = ?2 WHERE value IS NOT ?1",
        (msgspec.json.encode(settings), now()),
    )
