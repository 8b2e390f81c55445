"""Builds the answer of the schema route: tables, columns and limits."""

from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from pcx_worker.config import ContextConfig
from pcx_worker.reads.search import definition
from pcx_worker.reads.sql.messages import TableShape
from pcx_worker.reads.tables import StoredSchema
from pcx_worker.records.fields import Field, RelationField, SelectField

DATE_FIELDS = ("date", "autodate")
SQL_NOTES = (
    "The dialect is SQLite, not Postgres.",
    "Dates are UTC text with a space, such as '2025-06-10 12:00:00.000Z'. Compare them with text "
    "in that form or with date() and datetime(), never with '2025-06-10T12:00:00Z'. For all of one "
    "day, compare date(column).",
    "An unset text, date, select or relation is '', not NULL, and '' is less than every date: "
    "write due != '' AND due < date('now').",
    "LIKE and lower() know the case of ASCII letters only. fold() removes case and accents in any "
    "language: fold(name) LIKE fold('%øster%').",
    "A column with `multiple` holds a JSON array: read it with json_each().",
)


def describe_tables(tables: Sequence[TableShape], schema: StoredSchema) -> list[dict[str, Any]]:
    described = []
    for table in tables:
        collection = schema.collection(table.name, "base", "tables")
        fields = {field.name.lower(): field for field in collection.fields}
        columns = [
            {"name": column.name, "type": column.type}
            | _describe_field(fields[column.name.lower()], tables, schema)
            for column in table.columns
        ]
        described.append({"name": table.name, "columns": columns})
    return described


def _describe_field(
    field: Field, tables: Sequence[TableShape], schema: StoredSchema
) -> dict[str, Any]:
    facts = {
        "field": field.type,
        "required": field.required,
        "multiple": field.multiple,
        "description": field.help,
    }
    if isinstance(field, SelectField):
        facts["values"] = list(field.values)
    if isinstance(field, RelationField):
        target = schema.name_of(field.collection_id)
        # An unexposed table is not even named.
        if any(table.name == target for table in tables):
            facts["relation"] = target
    return {key: value for key, value in facts.items() if value}


def describe_settings(config: ContextConfig, aliases: Iterable[str]) -> dict[str, Any]:
    snapshot = config.snapshot
    described: dict[str, Any] = {
        "notes": SQL_NOTES,
        "permissionModel": "filtered-snapshot" if snapshot else "shared",
        "limits": {
            "timeoutMs": config.timeout_ms,
            "maxRows": config.max_rows,
            "maxBytes": config.max_bytes,
        },
    }
    if snapshot:
        described["snapshotLimits"] = {
            "timeoutMs": snapshot.timeout_ms,
            "maxRows": snapshot.max_rows,
            "maxBytes": snapshot.max_bytes,
            "maxConcurrent": snapshot.max_concurrent,
            "maxConcurrentPerRequester": snapshot.max_concurrent_per_requester,
        }
    if snapshot and snapshot.background:
        resources = msgspec.to_builtins(snapshot.background)
        described["snapshot"] = {
            "mode": "background",
            "defaultConsistency": "available",
            "consistency": ["available", "fresh"],
            "generationChecks": True,
            "statusPath": "/api/context/snapshot",
            "resources": {key: value for key, value in resources.items() if value},
            "legacyRowByteLimitsApplyTo": "filtered-reads",
        }
    if config.search:
        limits = {
            "maxQueryBytes": definition.MAX_QUERY_BYTES,
            "maxTerms": definition.MAX_TERMS,
            "maxOffset": definition.MAX_OFFSET,
            "maxScopeMembers": definition.MAX_SCOPE_MEMBERS,
            "maxLimit": min(definition.MAX_LIMIT, config.max_rows),
            "defaultLimit": min(definition.DEFAULT_LIMIT, config.max_rows),
        }
        search = described["search"] = {"indexes": sorted(aliases), "limits": limits}
        if snapshot:
            search["isolation"] = "private"
            if snapshot.background:
                search["storage"] = "snapshot-disk"
            else:
                limits["maxIndexBytes"] = config.search.max_index_bytes
    return described
