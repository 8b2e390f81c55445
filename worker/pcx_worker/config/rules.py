"""Checks the rules that tie one key to another. Those that need the database are in reads/."""

import re

from pcx_worker.config.errors import ConfigError
from pcx_worker.config.model import (
    ContextConfig,
    IdentityConfig,
    IndexConfig,
    SearchConfig,
    SnapshotConfig,
    TracingConfig,
)
from pcx_worker.config.sets import Sets

MAX_SETS = 100
MAX_INDEXES = 16
MAX_INDEX_COLUMNS = 16
_IDENTIFIER = re.compile(r"(?!sqlite_)[a-z][a-z0-9_]{0,63}", re.IGNORECASE | re.ASCII)
_HTTPS_ORIGIN = re.compile(r"https://([A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?")
_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_DOMAIN = re.compile(rf"(?=.{{0,253}}$){_LABEL}(\.{_LABEL})+")
_SERVICE = re.compile(r"[A-Za-z0-9_.:-]{1,100}")


def check_rules(config: ContextConfig) -> None:
    if config.auth_collection.startswith("_"):
        raise ConfigError(
            "authCollection", "a system collection cannot query. Name the app's own accounts."
        )
    if not config.tables:
        raise ConfigError("tables", 'it is empty. Add a table, like {"notes": ["id", "title"]}.')
    _check_tables(config.tables, "tables", explicit=config.snapshot is not None)
    if config.snapshot:
        _check_snapshot(config, config.snapshot)
    if config.search:
        _check_search(config, config.search)
    if config.tracing.enabled:
        _check_tracing(config.tracing)
    if config.identity:
        _check_identity(config, config.identity)


def _check_tables(tables: dict[str, list[str]], key: str, *, explicit: bool) -> None:
    _check_distinct(list(tables), key)
    for name, columns in tables.items():
        if explicit and not columns:
            raise ConfigError(f"{key}.{name}", "[] is not allowed with snapshot. List the columns.")
        _check_distinct(columns, f"{key}.{name}")


def _check_distinct(names: list[str], key: str) -> None:
    seen = set()
    for name in names:
        if name.lower() in seen:
            raise ConfigError(key, f'"{name}" is listed twice. Remove one.')
        seen.add(name.lower())


def _check_snapshot(config: ContextConfig, snapshot: SnapshotConfig) -> None:
    for name in snapshot.filters:
        if name not in config.tables:
            raise ConfigError(
                f"snapshot.filters.{name}",
                "no such entry in tables. Add the table there, or remove this filter.",
            )
    for name in config.tables:
        if not snapshot.filters.get(name, "").strip():
            raise ConfigError(
                f"snapshot.filters.{name}",
                'every table needs a filter. Add one; "1" shows every row to every account.',
            )
    _check_tables(snapshot.policy_tables, "snapshot.policyTables", explicit=True)
    exposed = {name.lower() for name in config.tables}
    for name in snapshot.policy_tables:
        if name.lower() in exposed:
            raise ConfigError(
                f"snapshot.policyTables.{name}",
                "it is also in tables. Keep it in one place; filters can read both.",
            )
    _check_sets(snapshot, exposed | {name.lower() for name in snapshot.policy_tables})
    _check_lookups(config, snapshot)
    _check_series(config, snapshot)
    if snapshot.max_concurrent_per_requester > snapshot.max_concurrent:
        raise ConfigError(
            "snapshot.maxConcurrentPerRequester",
            f"it exceeds maxConcurrent. Use a value up to {snapshot.max_concurrent}.",
        )


def _check_lookups(config: ContextConfig, snapshot: SnapshotConfig) -> None:
    if snapshot.lookups and snapshot.background:
        raise ConfigError("snapshot.lookups", "a background snapshot is whole. Remove one of them.")
    for name, columns in snapshot.lookups.items():
        key = f"snapshot.lookups.{name}"
        if name not in config.tables:
            raise ConfigError(key, "no such entry in tables. Add the table there, or remove this.")
        if unknown := [column for column in columns if column not in config.tables[name]]:
            raise ConfigError(key, f'"{unknown[0]}" is not in tables.{name}. Name a column there.')


def _check_series(config: ContextConfig, snapshot: SnapshotConfig) -> None:
    for name in snapshot.series:
        key = f"snapshot.series.{name}"
        if name not in config.tables:
            raise ConfigError(key, "no such entry in tables. Add the table there, or remove this.")
        if snapshot.lookups:
            raise ConfigError(key, "it needs the whole table. Remove it, or snapshot.lookups.")


def _check_sets(snapshot: SnapshotConfig, tables: set[str]) -> None:
    if len(snapshot.sets) > MAX_SETS:
        raise ConfigError("snapshot.sets", f"define {MAX_SETS} sets at most.")
    _check_distinct(list(snapshot.sets), "snapshot.sets")
    for name in snapshot.sets:
        key = f"snapshot.sets.{name}"
        _check_name(name, key)
        if name.lower() in tables:
            raise ConfigError(key, f'a table has this name. Call the set "my_{name}", say.')
    Sets(snapshot.sets)


def _check_name(name: str, key: str) -> None:
    if not _IDENTIFIER.fullmatch(name):
        raise ConfigError(
            key,
            f'"{name}" is not a valid name. Use a letter, then up to 63 letters, '
            "digits or underscores, not starting with sqlite_.",
        )


def _check_search(config: ContextConfig, search: SearchConfig) -> None:
    if not 1 <= len(search.indexes) <= MAX_INDEXES:
        raise ConfigError("search.indexes", f"define from 1 to {MAX_INDEXES} indexes.")
    _check_distinct(list(search.indexes), "search.indexes")
    for alias, index in search.indexes.items():
        key = f"search.indexes.{alias}"
        for name in filter(None, (alias or " ", index.table)):
            _check_name(name, key)
        _check_index_columns(index, key)
        if config.snapshot:
            _check_private_index(index, config.snapshot, key)
        else:
            _check_shared_index(index, key)


def _check_index_columns(index: IndexConfig, key: str) -> None:
    if not 1 <= len(index.columns) <= MAX_INDEX_COLUMNS:
        raise ConfigError(f"{key}.columns", f"list from 1 to {MAX_INDEX_COLUMNS} columns.")
    _check_distinct(index.columns, f"{key}.columns")
    if index.snippet_column not in index.columns:
        raise ConfigError(
            f"{key}.snippetColumn", f"it is not indexed. Use one of: {', '.join(index.columns)}."
        )
    if index.weights and len(index.weights) != len(index.columns):
        raise ConfigError(f"{key}.weights", f"give {len(index.columns)}, one for each column.")


def _check_shared_index(index: IndexConfig, key: str) -> None:
    private_keys = {
        "isolation": index.isolation,
        "members": index.members,
        "where": index.where,
        "unscopedWhere": index.unscoped_where,
        "groupBy": index.group_by,
        "scope.series": index.scope and index.scope.series,
        "snapshotScopeWhere": index.snapshot_scope_where,
    }
    for name, value in private_keys.items():
        if value:
            raise ConfigError(f"{key}.{name}", "it needs a snapshot section. Remove the key.")
    if (index.scope is None) != (index.generation is None):
        raise ConfigError(key, "scope and generation go together. Give both or neither.")


def _check_private_index(index: IndexConfig, snapshot: SnapshotConfig, key: str) -> None:
    if not index.isolation:
        raise ConfigError(
            f"{key}.isolation",
            'a shared index would show rows that the filters hide. Set it to "private".',
        )
    for name, value in {"table": index.table, "generation": index.generation}.items():
        if value:
            raise ConfigError(f"{key}.{name}", "a private index has none. Remove the key.")
    for name, text in {"members": index.members, "unscopedWhere": index.unscoped_where}.items():
        if text and not index.scope:
            raise ConfigError(f"{key}.{name}", "it needs a scope. Add one, or remove the key.")
    if index.snapshot_scope_where and not (index.scope and snapshot.background):
        raise ConfigError(
            f"{key}.snapshotScopeWhere", "it needs scope and snapshot.background. Remove the key."
        )


def _check_tracing(tracing: TracingConfig) -> None:
    if not _SERVICE.fullmatch(tracing.service):
        raise ConfigError(
            "tracing.service", "name the service with 1 to 100 letters, digits or any of _ . : -"
        )
    if tracing.delivery == "file" and not tracing.path.strip():
        raise ConfigError(
            "tracing.path", 'file delivery needs it. Add one, like "./pb_data/traces.jsonl".'
        )


def _check_identity(config: ContextConfig, identity: IdentityConfig) -> None:
    if config.auth_collection != "users":
        raise ConfigError("identity", 'it needs "users" as authCollection. Use that, or remove it.')
    for name, origin in {"issuer": identity.issuer, "audience": identity.audience}.items():
        if not _HTTPS_ORIGIN.fullmatch(origin):
            raise ConfigError(
                f"identity.{name}",
                'write an origin like "https://id.example.com", with no path or closing slash.',
            )
    if not _DOMAIN.fullmatch(identity.workspace_domain):
        raise ConfigError(
            "identity.workspaceDomain", 'write a domain in lower case, like "example.com".'
        )
