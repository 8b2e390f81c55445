"""Describes a database's schema, exposure and changes, without running the app."""

from collections.abc import Iterator
from pathlib import Path

import apsw

from pcx_worker.backups.contents import columns
from pcx_worker.backups.copies import connect
from pcx_worker.config import ContextConfig
from pcx_worker.store.sql import quote

_RULES = ("listRule", "viewRule", "createRule", "updateRule", "deleteRule")


def describe(database: Path, config: ContextConfig | None) -> dict[str, dict[str, str]]:
    """Describe the schema and exposure as named strings, which the supervisor can compare."""
    with connect(database) as connection:
        return {
            "schema": dict(_schema_facts(connection)),
            "exposure": dict(_exposure_facts(connection, config)) if config else {},
        }


def changes_since(earlier: Path, database: Path) -> dict[str, dict[str, int]]:
    """Count the records created, changed and deleted since `earlier`, per collection."""
    with connect(database) as connection:
        connection.execute("ATTACH ? AS earlier", (str(earlier),))
        connection.execute("BEGIN")
        before, now = _tables(connection, "earlier"), _tables(connection, "main")
        changes = {
            now.get(key) or before[key]: _count_changes(connection, before.get(key), now.get(key))
            for key in before.keys() | now.keys()
        }
    return {name: counts for name, counts in sorted(changes.items()) if any(counts.values())}


def _schema_facts(connection: apsw.Connection) -> Iterator[tuple[str, str]]:
    objects = "SELECT type, name, sql FROM sqlite_schema WHERE name NOT GLOB 'sqlite_*'"
    for kind, name, sql in connection.execute(objects).fetchall():
        if kind == "table":
            yield f"table {name}", ""
            for column, declared in columns(connection, str(name)).items():
                yield f"column {name}.{column}", declared
        else:
            yield f"{kind} {name}", " ".join(str(sql).split())
    if columns(connection, "_collections"):
        for name, *rules in connection.execute(
            f"SELECT name, {','.join(_RULES)} FROM _collections"
        ):
            for action, rule in zip(_RULES, rules, strict=True):
                if rule is not None:
                    yield f"rule {name}.{action}", rule or "(anyone)"


def _exposure_facts(
    connection: apsw.Connection, config: ContextConfig
) -> Iterator[tuple[str, str]]:
    yield "accounts", config.auth_collection
    if config.snapshot and config.snapshot.enforce:
        yield "filters enforced", config.snapshot.enforce
    for name, query in config.snapshot.sets.items() if config.snapshot else ():
        yield f"set {name}", " ".join(query.splitlines())
    for table, exposed in config.tables.items():
        for column in exposed or columns(connection, table):
            yield f"column {table}.{column}", ""
        rows = config.snapshot.filters[table] if config.snapshot else "all"
        yield f"rows of {table}", " ".join(rows.splitlines())


def _tables(connection: apsw.Connection, schema: str) -> dict[str, str]:
    """Return the table names by collection id, which survives a rename."""
    return dict(
        connection.execute(
            f"SELECT id, name FROM {schema}._collections "
            "WHERE type != 'view' AND (NOT system OR name = '_superusers')"
        )
    )


def _count_changes(
    connection: apsw.Connection, before: str | None, now: str | None
) -> dict[str, int]:
    def count(source: str) -> int:
        return int(connection.execute(f"SELECT count(*) FROM {source}").get)

    old, new = f"earlier.{quote(before or '')}", f"main.{quote(now or '')}"
    kept = changed = 0
    if before and now:
        shared = columns(connection, before, "earlier").keys() & columns(connection, now).keys()
        differs = " OR ".join(f"a.{quote(name)} IS NOT b.{quote(name)}" for name in shared)
        pairs = f"{old} a JOIN {new} b ON a.id = b.id"
        kept, changed = count(pairs), count(f"{pairs} WHERE {differs}")
    return {
        "created": count(new) - kept if now else 0,
        "changed": changed,
        "deleted": count(old) - kept if before else 0,
    }
