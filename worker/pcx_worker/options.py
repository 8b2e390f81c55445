"""What the command line says about where an app is."""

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
    """None when no file was named and the default one does not exist."""
    origins: tuple[str, ...] = ("*",)
    maintenance_wait_ms: int | None = None
