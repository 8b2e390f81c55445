"""Runs an app's JavaScript migrations and hooks, as written for PocketBase.

engine/ holds QuickJS and the bridge to Python objects, stdlib/ the Go types that need no app,
template/ Go's templates, and api/ the views of the records, events and routes that Python apps use.
"""

from pcx_worker.js.loading import load_hooks, load_migration
from pcx_worker.js.survey import unknown_globals, unsupported_names

__all__ = ["load_hooks", "load_migration", "unknown_globals", "unsupported_names"]
