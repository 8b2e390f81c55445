"""What a rule knows of the request."""

from dataclasses import dataclass, field
from typing import Any

from pcx_worker.records.record import Record


@dataclass(slots=True)
class RequestInfo:
    """The parts of a request that a rule can read as `@request`."""

    auth: Record | None = None
    body: dict[str, Any] = field(default_factory=dict)
    query: dict[str, str] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    """Names in lower case, with `_` for `-`."""
    method: str = "GET"
    context: str = "default"

    @property
    def has_superuser_auth(self) -> bool:
        return self.auth is not None and self.auth.is_superuser
