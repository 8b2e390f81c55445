"""pocketcontext.json: what SQL exposes, who sees which rows, search, tracing and maintenance."""

from pcx_worker.config.errors import ConfigError, suggest
from pcx_worker.config.loader import load_config, parse_config
from pcx_worker.config.model import (
    BackgroundConfig,
    ContextConfig,
    GenerationConfig,
    IndexConfig,
    MaintenanceConfig,
    ScopeConfig,
    SearchConfig,
    SnapshotConfig,
    TracingConfig,
)

__all__ = [
    "BackgroundConfig",
    "ConfigError",
    "ContextConfig",
    "GenerationConfig",
    "IndexConfig",
    "MaintenanceConfig",
    "ScopeConfig",
    "SearchConfig",
    "SnapshotConfig",
    "TracingConfig",
    "load_config",
    "parse_config",
    "suggest",
]
