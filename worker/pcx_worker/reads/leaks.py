"""Finds REST rules that give away what the SQL filters hold back."""

import re

from pcx_worker.config import ContextConfig
from pcx_worker.records.catalog import Catalog

_STRINGS = re.compile(r"'(?:\\.|[^'\\])*'|\"(?:\\.|[^\"\\])*\"|//[^\n]*")
_OPEN_FILTER = re.compile(r"1|true|1==?1|:requester(isnotnull|(!=|<>)'')")
_BLANK = r"(?:''|null)"
# Conditions that an account in good standing meets, whichever row it asks for.
_ANY_ACCOUNT = re.compile(
    rf"@request\.auth\.(?:id|email)\??!={_BLANK}|{_BLANK}\??!=@request\.auth\.(?:id|email)"
    r"|@request\.auth\.(?:collectionName|collectionId)\??!?='.?'"
    r"|@request\.auth\.(?:verified(?:=true|!=false)|disabled(?:=false|!=true))"
)
_ANYONE = re.compile(rf"1=1|true=true|id!={_BLANK}")
_CLOSED, _ACCOUNTS, _EVERYONE = range(3)


def open_rule_warnings(catalog: Catalog, config: ContextConfig) -> list[str]:
    if not config.snapshot:
        return []
    guarded = {
        name: "its SQL filter is not"
        for name, predicate in config.snapshot.filters.items()
        if not _OPEN_FILTER.fullmatch(re.sub(r"[\s()]", "", predicate.lower()))
    } | dict.fromkeys(config.snapshot.policy_tables, "SQL hides it as a policy table")
    filtered = list(guarded)
    for view in (each for each in catalog.all() if each.type == "view"):
        named = set(re.findall(r"\w+", view.view_query.lower()))
        if source := next((name for name in filtered if name.lower() in named), None):
            guarded[view.name] = f"it reads {source}, which SQL does not show to all"
    warnings = []
    for name, contrast in guarded.items():
        if (collection := catalog.get(name)) is None:
            continue
        # An update answers with the record, whatever the view rule says.
        for action in ("list", "view", "update", "delete"):
            if audience := _audience(getattr(collection, f"{action}_rule")):
                warnings.append(
                    f"{collection.name}: {action}Rule is open to "
                    f"{'everyone' if audience == _EVERYONE else 'every account'} while {contrast}. "
                    "Set the rule to null, or narrow it to the same rows."
                )
    return warnings


def _audience(rule: str | None) -> int:
    if rule is None:
        return _CLOSED
    plain = _STRINGS.sub(
        lambda found: "" if found[0][0] == "/" else "''" if len(found[0]) == 2 else "'x'", rule
    )
    plain = re.sub(r"\s", "", plain)
    # Innermost groups first: each is replaced by a condition with the same audience.
    stand_ins = {_CLOSED: "owner", _ACCOUNTS: "@request.auth.id!=''", _EVERYONE: "1=1"}
    count = 1
    while count:
        plain, count = re.subn(r"\(([^()]*)\)", lambda group: stand_ins[_flat(group[1])], plain)
    return _flat(plain) if plain else _EVERYONE


def _flat(rule: str) -> int:
    return max(min(map(_condition, branch.split("&&"))) for branch in rule.split("||"))


def _condition(text: str) -> int:
    return (
        _EVERYONE
        if _ANYONE.fullmatch(text)
        else _ACCOUNTS
        if _ANY_ACCOUNT.fullmatch(text)
        else _CLOSED
    )
