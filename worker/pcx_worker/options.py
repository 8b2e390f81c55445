"""The command line's options that all commands share."""

import os
from dataclasses import dataclass
from pathlib import Path

DEFAULT_CONFIG = "pocketcontext.json"
BACKUPS_VARIABLE = "PCX_BACKUPS_DIR"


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

    @property
    def backups_dir(self) -> Path:
        """Where backups are, unless a command names a folder. The supervisor sets the variable."""
        # Two data folders side by side must not prune each other's backups.
        name = self.data_dir.name
        beside = self.data_dir.parent / ("pb_backups" if name == "pb_data" else f"{name}_backups")
        return Path(os.environ.get(BACKUPS_VARIABLE) or beside).absolute()
