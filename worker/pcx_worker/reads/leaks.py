"""Finds the mistakes in a filtered app's policy that `check` warns of.

It asks the real rules and filters what they give to a guest, to each sample account, and to a
newcomer: an account that nothing refers to.
"""

import re
from collections.abc import Iterator, Sequence

from pcx_worker.config import ContextConfig
from pcx_worker.reads.policy import is_audit_log, shows_every_row
from pcx_worker.reads.sql import text
from pcx_worker.records.collection import RULES, Collection
from pcx_worker.records.fields import RelationField
from pcx_worker.records.filters.plans import Search
from pcx_worker.records.filters.policy import REQUESTER, RULE_NAME, Policy
from pcx_worker.records.filters.syntax import FilterError
from pcx_worker.records.query.selection import Selection
from pcx_worker.records.record import Record
from pcx_worker.records.repository import Repository
from pcx_worker.records.request_info import RequestInfo

# An update answers with the record, whatever the view rule says.
_REACHING = ("list", "view", "update", "delete")
_ASKS_THE_POLICY = re.compile(rf"@request\.auth\.{RULE_NAME}\b(?:\.(\w+))?")
_ENFORCE = 'Set snapshot.enforce to "everywhere"'


def policy_warnings(
    source: Repository, config: ContextConfig, newcomer: Record, samples: Sequence[Record]
) -> list[str]:
    """The warnings for an app with `snapshot`. All the accounts must be stored."""
    return list(_Review(source, config, newcomer, samples).warnings())


class _Review:
    def __init__(
        self,
        source: Repository,
        config: ContextConfig,
        newcomer: Record,
        samples: Sequence[Record],
    ) -> None:
        policy = source.policy.current()
        assert policy and config.snapshot
        self._source = source
        self._policy: Policy = policy
        self._newcomer = newcomer
        self._accounts = [*samples, newcomer]
        self._written = {name.lower(): sql for name, sql in config.snapshot.filters.items()}
        self._policy_tables = {name.lower() for name in config.snapshot.policy_tables}
        self._filtered = {
            each.name.lower(): each
            for each in source.collections.all()
            if each.id in policy.tables and not shows_every_row(self._written[each.name.lower()])
        }

    def warnings(self) -> Iterator[str]:
        for collection in self._source.collections.all():
            for problem in self._problems(collection):
                yield f"{collection.name}: {problem}"

    def _problems(self, collection: Collection) -> Iterator[str]:
        name = collection.name.lower()
        yield from self._idle_rules(collection)
        if name in self._filtered:
            yield from self._same_rows(collection)
            yield from self._whole_parents(collection)
            yield from self._open_files(collection)
        if collection.id in self._policy.tables and not self._policy.is_enforced:
            yield from self._wider_rules(collection)
            yield from self._extra_columns(collection)
            yield from self._open_relations(collection)
            yield from self._open_entries(collection)
        if name in self._policy_tables:
            yield from self._open_rules(collection, "SQL hides it as a policy table")
        if collection.is_view:
            named = set(re.findall(r"\w+", collection.view_query.lower()))
            if read := named & {*self._filtered, *self._policy_tables}:
                contrast = f"it reads {min(read)}, which SQL does not show to all"
                yield from self._open_rules(collection, contrast)

    def _idle_rules(self, collection: Collection) -> Iterator[str]:
        rules = " ".join(getattr(collection, name) or "" for name in RULES)
        for set_name in sorted(set(_ASKS_THE_POLICY.findall(rules))):
            if not self._policy.is_enforced:
                yield f"a rule asks the policy, and so allows nobody. {_ENFORCE}."
                return
            if set_name and set_name not in self._policy.sets:
                yield f'a rule asks for the set "{set_name}". Add that to snapshot.sets.'
            elif not set_name and collection.id not in self._policy.tables:
                yield "a rule leaves it to the policy, but it has no filter. Add it to tables."

    def _same_rows(self, collection: Collection) -> Iterator[str]:
        predicate = self._policy.tables[collection.id].predicate
        if REQUESTER not in text.words(predicate):
            yield (
                "its filter gives every account the same rows, since it never comes to "
                ":requester. A subquery sees its table whole: test a set, or write TRUE."
            )
            return
        first, *others = (self._by_sql(collection, account) for account in self._accounts)
        if first and all(rows == first for rows in others):
            yield (
                "its filter gives every account the same sample rows, even a new one. Correct "
                "it, or add a row that it hides to sample_data.py."
            )

    def _whole_parents(self, collection: Collection) -> Iterator[str]:
        """Finds a subquery that was meant to pass a parent's filter on, and passes every row."""
        predicate = self._policy.tables[collection.id].predicate
        if REQUESTER not in text.words(predicate):
            return
        read = {name for each in _subqueries(predicate) if REQUESTER not in each for name in each}
        rows = Selection(self._source, collection, Search(), None).records()
        for field in collection.fields:
            target = (
                self._source.collections.get(field.collection_id)
                if isinstance(field, RelationField)
                else None
            )
            if target is None or target.name.lower() not in read & self._filtered.keys():
                continue
            for account in self._accounts:
                shown, parents = self._by_sql(collection, account), self._by_sql(target, account)
                if any({*row.get_list(field.name)} - parents for row in rows if row.id in shown):
                    yield (
                        f"its filter shows {self._name(account)} a row whose {field.name} is "
                        f"hidden. A subquery sees {target.name} whole: test a set."
                    )
                    break

    def _open_files(self, collection: Collection) -> Iterator[str]:
        exposure = "on PocketBase, " if self._policy.is_enforced else ""
        for field in collection.shape.files:
            if not field.protected:
                yield (
                    f"the file field {field.name} is not protected, so {exposure}anyone who has "
                    "a file's address can fetch it. Set protected in a migration."
                )

    def _wider_rules(self, collection: Collection) -> Iterator[str]:
        remedy = f"{_ENFORCE}, or narrow the rule to the same rows."
        is_filtered = collection.name.lower() in self._filtered
        for action in _REACHING:
            rule = getattr(collection, f"{action}_rule")
            if is_filtered and (audience := self._open_to(collection, rule)):
                yield f"{action}Rule is open to {audience} while its SQL filter is not. {remedy}"
                continue
            for caller in [*self._accounts, None]:
                extra = self._by_rule(collection, rule, caller) - self._by_sql(collection, caller)
                if extra and (caller or is_filtered):
                    rows = f"{len(extra)} sample row{'s' * (len(extra) > 1)}"
                    yield f"{action}Rule gives {self._name(caller)} {rows} that SQL hides. {remedy}"
                    break

    def _extra_columns(self, collection: Collection) -> Iterator[str]:
        table, fields = self._policy.tables[collection.id], collection.shape.fields
        extra = [name for name in table.unlisted(collection) if not fields[name].hidden]
        rules = (collection.list_rule, collection.view_rule, collection.update_rule)
        if extra and any(rule is not None for rule in rules):
            yield (
                f"the record API returns {', '.join(extra)}, which SQL leaves out. {_ENFORCE}, "
                "or hide or list each."
            )

    def _open_relations(self, collection: Collection) -> Iterator[str]:
        """Tries each stored row as a new one, for the accounts that cannot see what it links to."""
        rows = Selection(self._source, collection, Search(), None).records()
        stages = self._source.stages.get(collection.name)
        for field in collection.fields:
            if not isinstance(field, RelationField) or (stages and field.name in stages.server_set):
                continue
            target = self._source.collections.get(field.collection_id)
            if field.hidden or target is None or target.name.lower() not in self._filtered:
                continue
            for account in self._accounts:
                visible = self._by_sql(target, account)
                foreign = (row for row in rows if {*row.get_list(field.name)} - visible)
                if any(self._may_create(row, account) for row in foreign):
                    yield (
                        f"createRule lets {self._name(account)} point {field.name} at a row of "
                        f"{target.name} that SQL hides. {_ENFORCE}, or test it in the rule."
                    )
                    break

    def _open_entries(self, log: Collection) -> Iterator[str]:
        """Finds an audit entry that an account sees, about a record that it does not."""
        if not is_audit_log(log):
            return
        entries = Selection(self._source, log, Search(), None).records()
        for account in self._accounts:
            shown = self._by_sql(log, account)
            for subject in self._filtered.values():
                about = {
                    e["record"]
                    for e in entries
                    if e.id in shown and e["collection"] == subject.name
                }
                if about - self._by_sql(subject, account):
                    yield (
                        f"its filter shows {self._name(account)} an entry about a row of "
                        f"{subject.name} that SQL hides. {_ENFORCE}, or narrow the filter."
                    )
                    return

    def _open_rules(self, collection: Collection, contrast: str) -> Iterator[str]:
        every_row = self._by_rule(collection, "", None)
        for action in _REACHING:
            rule = getattr(collection, f"{action}_rule")
            audience = self._open_to(collection, rule)
            if (
                not audience
                and every_row
                and self._by_rule(collection, rule, self._newcomer) == every_row
            ):
                audience = "every account"
            if audience:
                yield (
                    f"{action}Rule is open to {audience} while {contrast}. "
                    "Set the rule to null, or narrow it."
                )

    def _open_to(self, collection: Collection, rule: str | None) -> str:
        """Whom the rule allows whatever the row, if that is everyone or every account."""
        for audience, caller in (("everyone", None), ("every account", self._newcomer)):
            try:
                selection = self._select(collection, rule, RequestInfo(caller))
                if selection and not selection.reads_the_row and selection.would_hold({"id": ""}):
                    return audience
            except FilterError:
                break
        return ""

    def _by_rule(self, collection: Collection, rule: str | None, caller: Record | None) -> set[str]:
        try:
            selection = self._select(collection, rule, RequestInfo(caller))
            return selection.ids() if selection else set()
        except FilterError:
            return set()

    def _may_create(self, row: Record, account: Record) -> bool:
        body = {name: row[name] for name in row.collection.shape.names}
        try:
            info = RequestInfo(account, body, method="POST")
            selection = self._select(row.collection, row.collection.create_rule, info)
            return bool(selection and selection.would_hold(row.columns))
        except FilterError:
            return False

    def _select(
        self, collection: Collection, rule: str | None, info: RequestInfo
    ) -> Selection | None:
        return None if rule is None else Selection(self._source, collection, Search(rule), info)

    def _by_sql(self, collection: Collection, account: Record | None) -> set[str]:
        if account is None:
            return set()
        select = f"SELECT id FROM {self._policy.tables[collection.id].rows(collection)}"
        with self._source.db.reading() as connection:
            return {each for (each,) in connection.execute(select, {REQUESTER: account.id})}

    def _name(self, caller: Record | None) -> str:
        if caller is None:
            return "a guest"
        return "a new account" if caller is self._newcomer else caller["email"] or caller.id


def _subqueries(sql: str) -> Iterator[set[str]]:
    """The words of each outermost subquery."""
    depth, outside, start = 0, -1, 0
    for token in text.tokens(sql):
        depth += (token[0] == "(") - (token[0] == ")")
        if outside < 0 and token[0].lower() in ("select", "with"):
            outside, start = depth - 1, token.start()
        elif depth == outside:
            outside = -1
            yield text.words(sql[start : token.start()])
