"""The command line's options that all commands share."""

from dataclasses import dataclass
from pathlib import Path

DEFAULT_CONFIG = "pocketcontext.json"


@dataclass(frozen=True, slots=True)
class Options:
    data_dir: Path
    migrations_dir: Path
    hooks_dir: Path
    public_dir: Path
    context_config: Path | None
    """The config file, or None if none was named and the default one does not exist."""
    origins: tuple[str, ...] = ("*",)
    maintenance_wait_ms: int | None = None
