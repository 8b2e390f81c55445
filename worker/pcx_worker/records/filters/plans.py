"""Compiled queries, and the cache that lets a request skip parsing and compiling."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import Struct

from pcx_worker.records.catalog import Schema
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import RelationField
from pcx_worker.records.filters.compiler import Compiler, Statement, parse
from pcx_worker.records.filters.joins import TRUE, Joins, all_of
from pcx_worker.records.filters.policy import REQUESTER, Policy
from pcx_worker.records.filters.syntax import Comparison, Junction, Name, Value
from pcx_worker.records.filters.ties import Ties, break_ties
from pcx_worker.records.filters.values import (
    Inputs,
    Parameters,
    Reader,
    Scalar,
    Shape,
    like_pattern,
    shape_of,
)
from pcx_worker.records.schema.indexes import parse_index
from pcx_worker.store.sql import quote

ROW = "t0"
"""The alias of the searched collection's row in every plan."""

CACHED_SEARCHES = 512
# A client picks the shapes of `@request.body`, and so could grow one search's tree without end.
CACHED_PLANS_PER_SEARCH = 32


class Search(NamedTuple):
    rule: str = ""
    filter: str = ""
    sort: str = ""
    trusted: bool = True
    """Whether `filter` and `sort` may see everything. A rule always may."""
    one: bool = False
    """Whether it will be narrowed to one record."""


class Plan(Struct, frozen=True):
    columns: str
    table: str
    joins: str
    where: str
    order: str
    """The clauses that follow WHERE in a statement that lists."""
    filtered: bool
    """`table` holds only the rows that the policy shows."""
    head: str
    """For a list in the table's own order: the visible rows among its first `:head`. Or else ""."""
    repeats: bool
    """The joins may yield a record more than once."""
    constants: dict[str, Scalar]
    patterns: frozenset[str]

    def bind(self, values: Sequence[Scalar]) -> dict[str, Any]:
        bindings = self.constants.copy()
        for index, value in enumerate(values):
            bindings[f"v{index}"] = value
        for name in self.patterns:
            bindings[f"{name}p"] = like_pattern(bindings[name])
        return bindings


@dataclass(slots=True)
class _Fork:
    """A step in the tree of cached plans: it reads one input and branches on its shape."""

    read: Reader
    branches: dict[Shape, "_Fork | Plan"] = field(default_factory=dict)


class _Plans:
    """The plans of one search, which differ in the shapes of the inputs they were compiled for."""

    def __init__(self) -> None:
        self._root: dict[Shape, _Fork | Plan] = {}
        self._count = 0

    def find(self, inputs: Inputs) -> tuple[Plan | None, list[Scalar]]:
        node, values = self._root.get(None), []
        while isinstance(node, _Fork):
            values.append(value := node.read(inputs))
            node = node.branches.get(shape_of(value))
        return node, values

    def add(self, readings: Sequence[tuple[Reader, Scalar]], plan: Plan) -> None:
        if self._count >= CACHED_PLANS_PER_SEARCH:
            self._root, self._count = {}, 0
        self._count += 1
        branches = self._root
        shape: Shape = None
        for reader, value in readings:
            fork = branches.setdefault(shape, _Fork(reader))
            assert isinstance(fork, _Fork), "equal shapes lead the compiler to equal readings"
            branches, shape = fork.branches, shape_of(value)
        branches[shape] = plan


@lru_cache(maxsize=CACHED_SEARCHES)
def _plans_for(*key: object) -> _Plans:
    return _Plans()


def prepare(
    schema: Schema, collection: Collection, search: Search, inputs: Inputs, policy: Policy | None
) -> tuple[Plan, dict[str, Any]]:
    """The plan and its bindings. Raises FilterError."""
    info = inputs.info
    auth_id = info.auth.collection.id if info and info.auth else ""
    # Only a stored collection is known not to change.
    if schema.by_key.get(collection.id) is collection:
        plans = _plans_for(schema, collection.id, search, auth_id, info is None, policy)
    else:
        plans = _Plans()
    plan, values = plans.find(inputs)
    if plan is None:
        parameters = Parameters(inputs)
        plan = _compile(schema, collection, search, parameters, auth_id, info is not None, policy)
        plans.add(parameters.readings, plan)
        values = [value for _, value in parameters.readings]
    bindings = plan.bind(values)
    if policy and info and info.auth:
        bindings[REQUESTER] = info.auth.id
    return plan, bindings


def _compile(
    schema: Schema,
    collection: Collection,
    search: Search,
    parameters: Parameters,
    auth_id: str,
    has_request: bool,
    policy: Policy | None,
) -> Plan:
    def lookup(key: str) -> Collection | None:
        # A collection whose rules are being checked is not in the schema yet, or not in this form.
        if key == collection.id or key.lower() == collection.name.lower():
            return collection
        return schema.by_key.get(key) or schema.by_key.get(key.lower())

    aliases = (f"t{number}" for number in itertools.count(1))
    statement = Statement(
        lookup, parameters, has_request, schema.by_key.get(auth_id), aliases, policy
    )
    joins = Joins(aliases)
    conditions = []
    # The rule goes first, so that it never inherits a join that was narrowed for the client.
    if search.rule:
        author = Compiler(statement, collection, ROW, joins, trusted=True)
        conditions.append(author.rule(search.rule))
    client = Compiler(statement, collection, ROW, joins, trusted=search.trusted)
    if search.filter:
        conditions.append(client.condition(parse(search.filter)))
    joins.places.clear()
    keys = [_sort_key(client, term.strip()) for term in search.sort.split(",") if search.sort]
    ties, grouping = Ties(quote(collection.name), ()), ""
    shown = policy.tables.get(collection.id) if policy else None
    filtered = shown is not None and shown.predicate != TRUE
    are_few = search.one or (filtered and _names_a_parent(collection, search.filter))
    if not search.trusted:
        resorted = bool(keys or joins.sql)
        # The index that serves a filter, or one on an unlisted column, must not set the order.
        joined = joins.may_lead or filtered or bool(shown and shown.unlisted(collection))
        ties = break_ties(lookup, collection, ROW, joined=joined, resorted=resorted)
        grouping = _first_related(collection, joins.places)
    elif collection.is_view:
        # The same rows as a client's list, where the view's LIMIT cuts through a tie.
        table = break_ties(lookup, collection, ROW, joined=False, resorted=False).table
        ties = Ties(table, ())
    is_plain = not (search.trusted or search.filter or search.sort)
    keys += ties.keys
    return Plan(
        columns=", ".join(f"{ROW}.{quote(each.name)}" for each in collection.fields),
        table=shown.rows(collection, one=are_few) if shown else ties.table,
        filtered=filtered,
        head=shown.head(collection) if shown and filtered and is_plain else "",
        joins=joins.sql,
        where=all_of(*conditions, *joins.conditions),
        order=f"{grouping} ORDER BY {', '.join(keys)}" if keys else "",
        repeats=joins.repeats,
        constants=parameters.constants,
        patterns=frozenset(parameters.patterns),
    )


def _names_a_parent(collection: Collection, text: str) -> bool:
    """Whether a filter asks for one id, or for one value of an indexed relation.

    That leaves few rows, and looking each up in the policy's sets beats computing the sets.
    """
    if not text:
        return False
    indexes = filter(None, map(parse_index, collection.indexes))
    leading = {index.columns[0] for index in indexes if not index.where}
    keys = {"id", *(name for name in leading if isinstance(collection.field(name), RelationField))}
    tree = parse(text)
    for part in tree.parts if isinstance(tree, Junction) and tree.operator == "AND" else (tree,):
        match part:
            case Comparison(Name(name), "=", Value(value)) if value and name in keys:
                return True
    return False


def _first_related(collection: Collection, places: list[str]) -> str:
    """The GROUP BY that makes a sort read the first related row, whatever index is used.

    In a group, SQLite takes every column from the row on which the one `min` is found.
    """
    if not places:
        return ""
    place = " || ".join(f"printf('%20s', {column})" for column in places)
    record = "id" if collection.is_view else "_rowid_"
    return f" GROUP BY {ROW}.{record} HAVING min({place}) IS NOT NULL"


def _sort_key(compiler: Compiler, term: str) -> str:
    if term.startswith("-"):
        return f"{compiler.sort_key(term[1:])} DESC"
    return compiler.sort_key(term.removeprefix("+"))
