"""Checks API rules. None allows only superusers, "" everyone; superusers pass every rule.

A rule that no longer compiles, say after its field was removed, raises FilterError.
"""

from collections.abc import Collection as Several

from pcx_worker.records.catalog import RecordSource
from pcx_worker.records.collection import Collection
from pcx_worker.records.filters.plans import Search
from pcx_worker.records.query.selection import Selection
from pcx_worker.records.record import Record
from pcx_worker.records.request_info import RequestInfo

# Stands in for an id that the save will generate. No client can submit or guess a match for it.
_DRAFT_ID = "<draft>"


def rule_for(info: RequestInfo, rule: str | None) -> str | None:
    """The rule that applies to this request: the empty rule for a superuser."""
    return "" if info.has_superuser_auth else rule


def permitted(
    source: RecordSource,
    collection: Collection,
    ids: Several[str],
    rule: str,
    info: RequestInfo | None,
) -> Selection:
    return Selection(source, collection, Search(rule), info).among(ids)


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
    if not (rule := rule_for(info, rule)):
        return rule is not None
    selection = Selection(source, record.collection, Search(rule), info)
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


def check_rule(source: RecordSource, collection: Collection, rule: str | None) -> None:
    """Raises FilterError if `rule` could not be applied to `collection`, which may be unsaved."""
    if rule:
        Selection(source, collection, Search(rule), RequestInfo())
