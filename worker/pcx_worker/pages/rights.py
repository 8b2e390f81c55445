"""What a collection's rules let the caller write, so that the page offers nothing else.

These answers only foretell. The rules and the hooks still judge each write.
"""

import re

from pcx_worker.config import ContextConfig
from pcx_worker.errors import BadRequestError, NotFoundError
from pcx_worker.records.collection import Collection
from pcx_worker.records.filters.plans import Search
from pcx_worker.records.filters.syntax import FilterError
from pcx_worker.records.query.access import permitted
from pcx_worker.records.query.selection import Selection
from pcx_worker.routing.event import RequestEvent

MAX_IDS = 500
_READS_THE_WRITE = re.compile(r"@request\.(?!auth\b)")


def possible_writes(event: RequestEvent, collection: Collection) -> list[str]:
    """The writes that the caller may be able to make to some record."""
    rules = _rules(event, collection)
    return [action for action, rule in rules.items() if _may_hold(event, collection, rule)]


def send_rights(config: ContextConfig, event: RequestEvent) -> None:
    """`POST /api/context/rights`: which of some records the caller may update or delete."""
    table, ids = event.payload.values.get("table"), event.payload.values.get("ids")
    if not (isinstance(ids, list) and len(ids) <= MAX_IDS and all(type(id) is str for id in ids)):
        raise BadRequestError(f"Give `ids`, a list of at most {MAX_IDS} record ids")
    if not (isinstance(table, str) and table in config.tables):
        raise NotFoundError("Give `table`, the name of a table in the schema")
    collection = event.app.collections.require(table)
    rules = _rules(event, collection)
    allowed = {
        action: _allowed(event, collection, rules[action], ids) if action in rules else []
        for action in ("update", "delete")
    }
    event.json(200, allowed)


def _rules(event: RequestEvent, collection: Collection) -> dict[str, str]:
    """The rule of each write that is neither reserved for superusers nor outside the grant."""
    caller = event.exchange.caller
    if caller and caller.grant and not caller.may_write(collection.name):
        return {}
    rules = {
        "create": collection.create_rule,
        "update": collection.update_rule,
        "delete": collection.delete_rule,
    }
    return {action: rule for action, rule in rules.items() if rule is not None}


def _may_hold(event: RequestEvent, collection: Collection, rule: str) -> bool:
    if not rule or _READS_THE_WRITE.search(rule):
        return True
    try:
        selection = Selection(event.app, collection, Search(rule), event.info)
        return selection.reads_the_row or selection.would_hold({"id": ""})
    except FilterError:
        return False


def _allowed(event: RequestEvent, collection: Collection, rule: str, ids: list[str]) -> list[str]:
    if not ids or _READS_THE_WRITE.search(rule):
        return ids
    try:
        found = permitted(event.app, collection, ids, rule, event.info).ids()
    except FilterError:
        return []
    return [record_id for record_id in ids if record_id in found]
