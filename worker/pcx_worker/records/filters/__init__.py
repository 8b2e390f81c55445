"""PocketBase's filter and rule language, compiled to SQL with bound parameters.

Text becomes a tree (`grammar`, `syntax`). The `compiler` resolves the tree's names against the
schema (`paths`, `joins`) and the request (`request`, `macros`), and `plans` caches the outcome.
"""

from pcx_worker.records.filters.syntax import FilterError

__all__ = ["FilterError"]
