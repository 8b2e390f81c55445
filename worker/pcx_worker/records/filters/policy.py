"""A filtered app's policy, in the form that record queries use. docs/policy.md describes it."""

from dataclasses import dataclass, field

from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import Field
from pcx_worker.records.filters.joins import FALSE, TRUE
from pcx_worker.store.sql import quote

REQUESTER = "requester"
RULE_NAME = "_policy"
"""A rule asks the policy as `@request.auth._policy`. To PocketBase that is a missing field."""


@dataclass(frozen=True, slots=True)
class TablePolicy:
    """The rows and columns of one table that an account may see."""

    columns: frozenset[str]
    """The listed columns in lower case, and `id`."""
    predicate: str = FALSE
    """SQL on a row of the table, under the table's own name. It binds `:requester`."""
    for_one_row: str = FALSE
    """The same condition, which looks the row up in each set and computes no whole set."""
    scope: str = ""
    """The WITH clause under which the conditions read only the listed columns of other rows."""

    def lists(self, name: str) -> bool:
        return name.lower() in self.columns

    def unlisted(self, collection: Collection) -> list[str]:
        return [name for name in collection.shape.names if not self.lists(name)]

    def rows(self, collection: Collection, *, one: bool = False) -> str:
        """What to read the visible rows from. SQLite merges it into the query around it."""
        table, predicate = quote(collection.name), self.for_one_row if one else self.predicate
        if predicate == TRUE:
            return table
        return f"({self.scope}SELECT _rowid_ AS _rowid_, * FROM main.{table} WHERE {predicate})"

    def head(self, collection: Collection) -> str:
        """Like `rows`, but of the table's first `:head` rows only. It computes no whole set."""
        table = f"main.{quote(collection.name)}"
        first = f"SELECT _rowid_ FROM {table} ORDER BY _rowid_ LIMIT :head"
        return (
            f"({self.scope}SELECT _rowid_ AS _rowid_, * FROM {table} NOT INDEXED "
            f"WHERE _rowid_ IN ({first}) AND {self.for_one_row})"
        )

    def admits(self, collection: Collection, alias: str) -> str:
        """The condition that the row at `alias` is visible."""
        if self.predicate in (TRUE, FALSE):
            return self.predicate
        return f"EXISTS (SELECT 1 FROM {self.rows(collection)} WHERE _rowid_ = {alias}._rowid_)"


@dataclass(frozen=True, slots=True)
class Policy:
    """The sets and filters of pocketcontext.json, for one version of the schema."""

    auth_collection_id: str
    is_enforced: bool
    tables: dict[str, TablePolicy] = field(hash=False)
    """By collection id."""
    sets: dict[str, str] = field(hash=False)
    """The query of each set."""

    def for_guests(self) -> "Policy":
        """The policy for a caller who is not one of the app's accounts: no rows, and no sets."""
        closed = {key: TablePolicy(table.columns) for key, table in self.tables.items()}
        return Policy("", self.is_enforced, closed, {})

    def rule_condition(self, collection: Collection, path: list[str]) -> str:
        """SQL for `@request.auth._policy`, or with a `path` for `@request.auth._policy.SET`."""
        if not path:
            return TRUE if self.auth_collection_id and collection.id in self.tables else FALSE
        query = self.sets.get(".".join(path))
        return f"EXISTS (\n{query}\n)" if query else FALSE


def is_shown(policy: Policy | None, collection: Collection, each: Field) -> bool:
    """Whether a client other than a superuser may know a field's values."""
    table = policy.tables.get(collection.id) if policy else None
    return not each.hidden and (table is None or table.lists(each.name))


def read_rule(table: TablePolicy | None, rule: str | None) -> str | None:
    """A list or view rule as it applies: under the policy, a locked one adds nothing to it."""
    return "" if table and rule is None else rule
