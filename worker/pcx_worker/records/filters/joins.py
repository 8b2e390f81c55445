"""The LEFT JOINs behind relation paths.

A record matches when some combination of joined rows does. Equal paths share one join, which is
why `tags.name ?= "a" && tags.colour ?= "red"` asks for a single tag that is both.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence

from msgspec import Struct

from pcx_worker.records.collection import Collection
from pcx_worker.records.filters.syntax import FilterError

# Conditions are folded by comparing their text with these.
TRUE = "1"
FALSE = "0"

# SQLite joins at most 64 tables.
MAX_JOINS = 60
ACCOUNT_STEP = "@auth"


class Hop(Struct, frozen=True):
    """One step of a path. `table` and `on` are templates of the aliases `this` and `parent`."""

    key: Hashable
    table: str
    on: str = TRUE
    collection: Collection | None = None
    many: bool = False
    """A comparison without `?` must hold for every row that this step reaches."""
    repeats: bool = True
    """The step may reach several rows, so the query has to drop duplicates."""
    backward: bool = False

    @property
    def place(self) -> str:
        """The column that orders the rows which this step reaches: by the list, or by age."""
        if self.collection is None:
            return "key"
        return "id" if self.collection.is_view else "_rowid_"


ListCondition = Callable[[Collection, str], str]
"""Gives the condition under which the requester may list the row of a collection at an alias."""


def all_of(*conditions: str) -> str:
    return _connect(conditions, " AND ", neutral=TRUE, decisive=FALSE)


def any_of(*conditions: str) -> str:
    return _connect(conditions, " OR ", neutral=FALSE, decisive=TRUE)


def _connect(conditions: tuple[str, ...], word: str, *, neutral: str, decisive: str) -> str:
    if decisive in conditions:
        return decisive
    kept = [condition for condition in conditions if condition != neutral]
    if len(kept) > 1:
        return f"({word.join(kept)})"
    return kept[0] if kept else neutral


def items_of(column: str) -> str:
    """A table with a row for each `value` in a list column, or one row for any other column."""
    return f"json_each(iif({_holds_list(column)}, {column}, json_array({column})))"


def count_of(column: str) -> str:
    return f"iif({_holds_list(column)}, json_array_length({column}), coalesce({column}, '') != '')"


def _holds_list(column: str) -> str:
    return f"{column} GLOB '[[]*' AND json_valid({column})"


class Joins:
    """The joins of one FROM clause."""

    def __init__(self, aliases: Iterator[str]) -> None:
        self._aliases = aliases
        self._joined: dict[tuple[str, Hashable], str] = {}
        self._screened: set[str] = set()
        self._clauses: list[str] = []
        self.conditions: list[str] = []
        """The conditions that keep out joined rows that the requester may not list."""
        self.repeats = False
        self.may_lead = False
        """SQLite may start from a joined table, and give the records in the order of its rows."""
        self.places: list[str] = []
        """A column for each step taken that may reach several rows, which tells those apart."""

    @property
    def sql(self) -> str:
        return "".join(self._clauses)

    def follow(self, root: str, hops: Sequence[Hop], listable: ListCondition | None) -> str:
        """Join what is not joined yet, and return the last alias."""
        alias = root
        for hop in hops:
            key = alias, hop.key
            if key not in self._joined:
                self._joined[key] = self._join(alias, hop, listable)
            elif listable and hop.backward and self._joined[key] not in self._screened:
                self._joined[key] = self._beside(self._joined[key], alias, hop, listable)
            alias = self._joined[key]
            if hop.repeats:
                self.places.append(f"{alias}.{hop.place}")
            if listable and hop.collection and alias not in self._screened:
                self._screened.add(alias)
                self.conditions.append(
                    any_of(f"{alias}.id IS NULL", listable(hop.collection, alias))
                )
        return alias

    def follow_anew(self, root: str, hops: Sequence[Hop], listable: ListCondition | None) -> str:
        """Like `follow`, but shares nothing with the paths joined so far."""
        self._joined.clear()
        return self.follow(root, hops, listable)

    def exists(self, condition: str) -> str:
        """Whether some combination of these joins meets `condition`, as a subquery."""
        where = all_of(*self.conditions, condition)
        return f"EXISTS (SELECT 1 FROM (SELECT 1){self.sql} WHERE {where})"

    def _beside(self, ruled: str, parent: str, hop: Hop, listable: ListCondition) -> str:
        """Joins a back-relation for the client, when the rule has joined it with withheld rows.

        It gets the rule's child where it may list that one, and otherwise any that it may.
        """
        assert hop.collection
        if (allowed := listable(hop.collection, ruled)) == TRUE:
            return ruled
        alias = self._join(parent, hop, listable)
        self._clauses[-1] += f" AND ({alias}.id = {ruled}.id OR ({allowed}) IS NOT TRUE)"
        return alias

    def _join(self, parent: str, hop: Hop, listable: ListCondition | None) -> str:
        if len(self._clauses) == MAX_JOINS:
            raise FilterError(f"more than {MAX_JOINS} joins")
        alias = next(self._aliases)
        on = hop.on.format(this=alias, parent=parent)
        if listable and hop.collection and hop.backward:
            # Screened in WHERE, a record whose children are all withheld would drop out of the
            # list while a childless one stayed, and so reveal that the children exist.
            self._screened.add(alias)
            on = all_of(on, listable(hop.collection, alias))
        self._clauses.append(f" LEFT JOIN {hop.table.format(parent=parent)} {alias} ON {on}")
        self.repeats |= hop.repeats
        self.may_lead |= hop.key != ACCOUNT_STEP
        return alias
