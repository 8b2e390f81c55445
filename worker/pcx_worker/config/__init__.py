"""pocketcontext.json: what SQL exposes, who sees which rows, search, tracing and maintenance."""

from pcx_worker.config.loader import load_config, parse_config
from pcx_worker.config.mistakes import ConfigMistake, suggest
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
    "ConfigMistake",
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
