"""Compiles a filter's tree, or a sort, into SQL over one aliased row."""

import re
from collections.abc import Iterator
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import Field, ListField, RelationField
from pcx_worker.records.filters import functions, request
from pcx_worker.records.filters.joins import ACCOUNT_STEP, FALSE, TRUE, Hop, Joins, all_of, any_of
from pcx_worker.records.filters.macros import MACROS
from pcx_worker.records.filters.operands import NULL, Kind, Operand, boolean, compare
from pcx_worker.records.filters.paths import (
    Lookup,
    Path,
    PathResolver,
    UnknownFieldError,
    hop_to,
    split_modifier,
)
from pcx_worker.records.filters.policy import RULE_NAME, Policy, read_rule
from pcx_worker.records.filters.syntax import (
    Call,
    Comparison,
    Expression,
    FilterError,
    Name,
    Placeholder,
    RuleError,
    Term,
    Value,
)
from pcx_worker.records.filters.values import Parameters

_FIELD_PATH = re.compile(r"\w[\w.:]*", re.ASCII)
_REQUEST_PATH = re.compile(r"@request\.(context|method|(auth|body|query|headers)\..*\w)")
_COLLECTION_PATH = re.compile(r"@collection\.(\w+)(?::(\w+))?\.(.*\w)")


@lru_cache(maxsize=512)
def parse(text: str) -> Expression:
    # Importing lark and building its tables would add tens of milliseconds to every start.
    from pcx_worker.records.filters import grammar

    return grammar.parse(text)


class Statement(Struct, frozen=True):
    """The state that all parts of one statement share."""

    lookup: Lookup
    parameters: Parameters
    has_request: bool
    auth: Collection | None
    aliases: Iterator[str]
    policy: Policy | None


class Compiler:
    """Compiles against the row of `collection` at `alias`, and adds what it needs to `joins`.

    Rules, an app's own code and superusers are `trusted`. Anyone else sees no hidden field, no
    private email, and only the related records that their collections' list rules allow.
    """

    def __init__(
        self, statement: Statement, collection: Collection, alias: str, joins: Joins, trusted: bool
    ) -> None:
        self._statement = statement
        self._parameters = statement.parameters
        self._collection = collection
        self._alias = alias
        self._joins = joins
        self._trusted = trusted
        self._paths = PathResolver(statement.lookup, statement.policy, trusted=trusted)

    def rule(self, text: str) -> str:
        try:
            return self.condition(parse(text))
        except FilterError as error:
            raise RuleError(str(error)) from None

    def condition(self, node: Expression) -> str:
        if isinstance(node, Comparison):
            return self._comparison(node)
        parts = [self.condition(part) for part in node.parts]
        return all_of(*parts) if node.operator == "AND" else any_of(*parts)

    def sort_key(self, name: str) -> str:
        if name == "@random":
            return "random()"
        if name == "@rowid":
            return f"{self._alias}._rowid_"
        operand = self._name(name) if _FIELD_PATH.fullmatch(name.removeprefix("@")) else NULL
        if operand.kind in (Kind.EMPTY, Kind.FILLED):
            raise FilterError(f'invalid sort field "{name}"')
        # The order of private emails would give them away one comparison at a time.
        return (
            operand.sql if operand.guard == TRUE else f"iif({operand.guard}, {operand.sql}, NULL)"
        )

    def _comparison(self, node: Comparison) -> str:
        left, right = self._side(node.left, "left"), self._side(node.right, "right")
        matched = all_of(compare(left, node.operator, right), left.guard, right.guard)
        if node.any_of or not (left.every or right.every):
            return matched
        joins = Joins(self._statement.aliases)
        left, right = _one_of_all(left, joins), _one_of_all(right, joins)
        fails = all_of(left.guard, right.guard, f"NOT ({compare(left, node.operator, right)})")
        return all_of(matched, f"NOT {joins.exists(fails)}")

    def _side(self, term: Term, side: str) -> Operand:
        try:
            return self._term(term)
        except FilterError as error:
            if isinstance(term, Name):
                raise type(error)(f'invalid {side} operand "{term.text}" - {error}') from None
            raise

    def _term(self, term: Term) -> Operand:
        match term:
            case Value(None):
                return NULL
            case Value(bool(truth)):
                return boolean(truth)
            case Value(value):
                return self._parameters.constant(value)
            case Placeholder(name):
                return self._parameters.variable(request.placeholder(name))
            case Call():
                return functions.call(term, self._term)
            case Name(text) if macro := MACROS.get(text):
                return self._parameters.variable(lambda inputs: macro(inputs.now))
        return self._name(term.text)

    def _name(self, text: str) -> Operand:
        if _FIELD_PATH.fullmatch(text):
            return self._reach(self._paths.resolve(self._collection, text.split(".")))
        if self._trusted and _REQUEST_PATH.fullmatch(text):
            return self._request(text.split(".")[1:]) if self._statement.has_request else NULL
        if self._trusted and (match := _COLLECTION_PATH.fullmatch(text)):
            name, alias, rest = match.groups()
            other = self._statement.lookup(name)
            if other is None:
                raise FilterError(f'failed to load collection "{name}" from field path "{text}"')
            hop = hop_to(other, ("@collection", other.id, alias), many=True)
            return self._reach(self._paths.resolve(other, rest.split("."), hop))
        raise FilterError(f'failed to resolve field "{text}"')

    def _reach(self, path: Path) -> Operand:
        listable = None if self._trusted else self._listable
        operand = path.operand(self._joins.follow(self._alias, path.hops, listable))
        if not any(hop.many for hop in path.hops):
            return operand
        return replace(
            operand,
            every=lambda joins: path.operand(joins.follow_anew(self._alias, path.hops, listable)),
        )

    def _listable(self, collection: Collection, alias: str) -> str:
        policy = self._statement.policy
        table = policy.tables.get(collection.id) if policy else None
        if (rule := read_rule(table, collection.list_rule)) is None:
            raise FilterError(f'only superusers can filter by the fields of "{collection.name}"')
        visible = table.admits(collection, alias) if table else TRUE
        if not rule:
            return visible
        joins = Joins(self._statement.aliases)
        author = Compiler(self._statement, collection, alias, joins, trusted=True)
        condition = author.rule(rule)
        return all_of(
            visible, joins.exists(condition) if joins.sql and condition != FALSE else condition
        )

    def _request(self, path: list[str]) -> Operand:
        if path[0] == "auth":
            return self._auth(path[1:])
        if path[0] == "body":
            name, modifier = split_modifier(path[1])
            field = self._collection.field(name)
            if isinstance(field, RelationField) and len(path) > 2:
                return self._submitted_relation(field, path[2:])
            if field and len(path) == 2 and modifier not in ("", "isset"):
                return self._submitted(field, modifier)
        return self._request_value(path)

    def _auth(self, parts: list[str]) -> Operand:
        auth = self._statement.auth
        if auth is None:
            return NULL
        if parts[0] == RULE_NAME and (policy := self._statement.policy):
            holds = policy.rule_condition(self._collection, parts[1:])
            return boolean(holds == TRUE) if holds in (TRUE, FALSE) else Operand(holds, Kind.FILLED)
        # A plan is for one auth collection, so the usual test of it needs no SQL.
        if parts in (["collectionId"], ["collectionName"]):
            return self._parameters.constant(auth.id if parts == ["collectionId"] else auth.name)
        if len(parts) == 1 and parts[0] in request.AUTH_VALUES:
            return self._parameters.variable(request.auth_value(parts[0]))
        account = self._parameters.variable(request.auth_value("id"))
        hop = hop_to(auth, ACCOUNT_STEP, f"{{this}}.id = {account.sql}", repeats=False)
        return self._reach_or_null(auth, parts, hop)

    def _submitted_relation(self, field: RelationField, parts: list[str]) -> Operand:
        target = self._statement.lookup(field.collection_id)
        ids = self._parameters.variable(request.submitted_ids(field.name))
        if target is None or ids.kind is Kind.EMPTY:
            return NULL
        on = f"{{this}}.id IN (SELECT value FROM json_each({ids.sql}))"
        return self._reach_or_null(
            target, parts, hop_to(target, ("@body", field.name), on, many=field.multiple)
        )

    def _reach_or_null(self, collection: Collection, parts: list[str], hop: Hop) -> Operand:
        """Resolves a path, or gives NULL for a field that this auth collection lacks."""
        try:
            return self._reach(self._paths.resolve(collection, parts, hop))
        except UnknownFieldError:
            return NULL

    def _submitted(self, field: Field, modifier: str) -> Operand:
        name, variable = field.name, self._parameters.variable
        if modifier == "lower":
            return _lowered(variable(request.submitted_text(name)))
        if modifier == "changed":
            sent = variable(request.is_set(("body", name)))
            if not sent.truth:
                return boolean(False)
            differs = compare(self._request_value(["body", name]), "!=", self._name(name))
            return Operand(f"({differs})", Kind.JSON)
        if not isinstance(field, ListField):
            raise FilterError(f'field "{name}" doesn\'t support multivalue operations')
        if modifier == "length":
            return variable(request.submitted_count(name))
        items = variable(request.submitted_items(name))
        hop = Hop(("@body", name, "each"), f"json_each({items.sql})", many=field.multiple)
        item = self._reach(Path((hop,), lambda alias: Operand(f"{alias}.value")))
        return replace(item, kind=Kind.SUBMITTED)

    def _request_value(self, path: list[str]) -> Operand:
        name, modifier = split_modifier(path[-1])
        keys = (*path[:-1], name)
        if modifier == "isset":
            return self._parameters.variable(request.is_set(keys))
        if modifier not in ("", "lower"):
            raise FilterError(f"invalid modifier sequence {name}:{modifier}")
        field = self._collection.field(name)
        kind = field.type if field else ""
        if field and kind in ("json", "geoPoint") and keys == ("body", name):
            reader = request.submitted_json(field)
        else:
            reader = request.value_at(keys, numeric=kind == "number")
        value = self._parameters.variable(reader)
        return _lowered(value) if modifier else value


def _one_of_all(operand: Operand, joins: Joins) -> Operand:
    if operand.every:
        return operand.every(joins)
    # Against each of many values, PocketBase reads a JSON value as it does any other column.
    return replace(operand, kind=Kind.UNKNOWN) if operand.kind is Kind.JSON else operand


def _lowered(value: Operand) -> Operand:
    pattern = value.pattern
    return Operand(
        f"lower({value.sql})", value.kind, pattern=pattern and (lambda: f"lower({pattern()})")
    )
