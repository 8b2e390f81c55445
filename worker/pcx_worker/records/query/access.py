"""Checks API rules. None allows only superusers, "" everyone; superusers pass every rule.

An enforced policy narrows every check of a stored record to the rows that its filter shows.
A rule that no longer compiles, say after its field was removed, raises FilterError.
"""

import re
from collections.abc import Collection as Several

from pcx_worker.errors import FieldError
from pcx_worker.records import lookup
from pcx_worker.records.catalog import RecordSource
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import RelationField
from pcx_worker.records.filters.plans import Search, prepare
from pcx_worker.records.filters.policy import read_rule
from pcx_worker.records.filters.syntax import FilterError
from pcx_worker.records.filters.values import Inputs
from pcx_worker.records.query.selection import Selection
from pcx_worker.records.record import Record
from pcx_worker.records.request_info import RequestInfo

# Stands in for an id that the save will generate. No client can submit or guess a match for it.
_DRAFT_ID = "<draft>"


def rule_for(info: RequestInfo, rule: str | None) -> str | None:
    """The rule that applies to this request: the empty rule for a superuser."""
    return "" if info.has_superuser_auth else rule


def list_rule(source: RecordSource, collection: Collection, info: RequestInfo) -> str | None:
    """The list rule that applies to this request."""
    return rule_for(info, read_rule(source.policy.table(collection, info), collection.list_rule))


def view_rule(source: RecordSource, collection: Collection, info: RequestInfo) -> str | None:
    """The view rule that applies to this request."""
    return rule_for(info, read_rule(source.policy.table(collection, info), collection.view_rule))


def permitted(
    source: RecordSource,
    collection: Collection,
    ids: Several[str],
    rule: str,
    info: RequestInfo | None,
) -> Selection:
    return Selection(source, collection, Search(rule, one=len(ids) == 1), info).among(ids)


def find_visible(
    source: RecordSource,
    collection: Collection,
    record_id: str,
    rule: str | None,
    info: RequestInfo,
) -> Record | None:
    if (rule := rule_for(info, rule)) is None:
        return None
    found = permitted(source, collection, (record_id,), rule, info).records(limit=1)
    return found[0] if found else None


def can_access(source: RecordSource, record: Record, rule: str | None, info: RequestInfo) -> bool:
    """Whether the rule allows the record's stored row. Values in memory are not tested."""
    if (rule := rule_for(info, rule)) is None:
        return False
    if not (rule or source.policy.table(record.collection, info)):
        return True
    selection = Selection(source, record.collection, Search(rule, one=True), info)
    if selection.verdict is not None:
        return selection.verdict
    return selection.among((record.id,)).exists()


def can_access_draft(
    source: RecordSource, record: Record, rule: str | None, info: RequestInfo
) -> bool:
    """Whether the rule allows a record that is not saved yet."""
    if not (rule := rule_for(info, rule)):
        return rule is not None
    selection = Selection(source, record.collection, Search(rule), info)
    if selection.verdict is not None:
        return selection.verdict
    columns = {**record.columns, "id": record.id or _DRAFT_ID}
    # PocketBase's draft holds doubles, which `~` reads as `7.0`.
    columns |= {name: float(value) for name, value in columns.items() if type(value) is int}
    if record.collection.is_auth:
        # Otherwise a sign-up could meet a manage rule on `verified` just by claiming it.
        columns["verified"] = False
    return selection.would_hold(columns)


def unseen_relations(source: RecordSource, record: Record, info: RequestInfo) -> list[str]:
    """The relation fields that the request's body newly points at a record that it cannot see.

    A missing record counts as unseen, so that the answer does not tell the two apart. Text that
    cannot be an id, such as an address, is left for hooks to resolve or validation to refuse.
    """
    if (policy := source.policy.enforced_on(info)) is None:
        return []
    unseen, before = [], record.original()
    for field in record.collection.fields:
        if not (isinstance(field, RelationField) and field.name in info.body):
            continue
        added = {*record.get_list(field.name)} - {*before.get_list(field.name)}
        if added and field.collection_id in policy.tables:
            target = source.collections.require(field.collection_id)
            others = added - permitted(source, target, added, "", info).ids()
            if any(_could_be_id(source, target, each) for each in others):
                unseen.append(field.name)
    return unseen


def _could_be_id(source: RecordSource, collection: Collection, text: str) -> bool:
    try:
        collection.shape.fields["id"].validate(text)
    except FieldError:
        return lookup.by_id(source, collection, text) is not None
    return True


def check_rule(source: RecordSource, collection: Collection, rule: str | None) -> None:
    """Raises FilterError if `rule` could not be applied to `collection`, which may be unsaved."""
    if rule:
        # No policy can break a rule, and a migration would compile one anew for each collection.
        prepare(source.collections.schema(), collection, Search(rule), Inputs(RequestInfo()), None)


def refuses_any_body(
    source: RecordSource, collection: Collection, rule: str | None, info: RequestInfo
) -> bool:
    """Whether the rule refuses this caller whatever it sends. `info` need not hold the body."""
    if not (rule := rule_for(info, rule)):
        return rule is None
    try:
        verdict = Selection(source, collection, Search(rule), info).verdict
    except FilterError:
        return False
    return verdict is False and not re.search(r"@request\.(?!auth\b)", rule)
