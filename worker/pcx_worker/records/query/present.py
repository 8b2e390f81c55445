"""Getting records ready for a client: hooks, what it may see of each, and expansion."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from pcx_worker.errors import InternalServerError, OperationError
from pcx_worker.log import log
from pcx_worker.records.filters.syntax import FilterError, RuleError
from pcx_worker.records.hooks import RecordEnrichEvent
from pcx_worker.records.query.access import can_access, permitted, view_rule
from pcx_worker.records.query.expand import Expansion, parse_paths
from pcx_worker.records.query.picking import pick_fields
from pcx_worker.records.record import Record
from pcx_worker.records.repository import Repository
from pcx_worker.records.request_info import RequestInfo

__all__ = ["enrich", "enrich_written", "expand_records", "pick_fields"]


def enrich(
    repo: Repository,
    records: Sequence[Record],
    info: RequestInfo,
    *,
    expand: Iterable[str] = (),
    strict: bool = False,
) -> None:
    """Prepare records of one collection for a client: run hooks, reveal fields and expand.

    An expand path that is unknown or forbidden is left out, but `strict` refuses an unknown one.
    """
    asked = info.query.get("expand")
    if not (asked or expand):
        _present(repo, records, info)
        return
    nested = replace(info, context="expand")
    expansion = Expansion(
        repo, info, lambda related: _present(repo, related, nested), strict=strict
    )
    tree = parse_paths([*expand, *expansion.client_paths(asked or "")])

    def expand_batch(batch: Sequence[Record]) -> None:
        for name, error in expansion.run(batch, tree).items():
            if isinstance(error, RuleError):
                log.warning("a view rule is broken", expand=name, error=str(error))

    _present(repo, records, info, expand_batch)


def enrich_written(repo: Repository, record: Record, info: RequestInfo) -> None:
    """Prepare the answer to a write. If an enforced policy hides the record, it is only the id."""
    collection = record.collection
    try:
        is_hidden = repo.policy.table(collection, info) and not can_access(
            repo, record, view_rule(repo, collection, info), info
        )
    except FilterError:
        is_hidden = True
    if is_hidden:
        record.hide(*(name for name in collection.shape.names if name != "id"))
        record.expand, record.export_custom = None, False
    else:
        enrich(repo, [record], info)


def expand_records(
    repo: Repository, records: Sequence[Record], paths: Iterable[str]
) -> dict[str, FilterError]:
    """Expand with no rules, for trusted code. Returns the failed paths by their first step."""
    return Expansion(repo).run(records, parse_paths(paths))


def _present(
    repo: Repository,
    records: Sequence[Record],
    info: RequestInfo,
    then: Callable[[Sequence[Record]], None] | None = None,
) -> None:
    def finish(batch: Sequence[Record]) -> None:
        _reveal(repo, batch, info)
        if then:
            then(batch)

    if not records:
        return
    collection, hook = records[0].collection, repo.on.record_enrich
    if not hook or not hook.handlers((collection.name, collection.id)):
        finish(records)
        return
    # One at a time, so that a handler sees its record enriched only after `next`.
    for record in records:
        try:
            hook.trigger(
                RecordEnrichEvent(repo, record, info), lambda event: finish([event.record])
            )
        except OperationError as error:
            # Not a 400: the request was good, and a write that it made is committed.
            raise InternalServerError("Failed to enrich record") from error


def _reveal(repo: Repository, records: Sequence[Record], info: RequestInfo) -> None:
    """Decides which fields show.

    Superusers get the hidden ones. A private email shows to them, its owner and its managers. An
    enforced policy takes away the columns that it does not list.
    """
    collection, auth = records[0].collection, info.auth
    if info.has_superuser_auth:
        names = [field.name for field in collection.fields if field.hidden]
        for record in records:
            record.unhide(*names)
            record.show_email = True
    elif table := repo.policy.table(collection, info):
        unlisted = table.unlisted(collection)
        for record in records if unlisted else ():
            record.hide(*unlisted)
    elif collection.is_auth:
        shown = {auth.id} if auth and auth.collection.id == collection.id else set()
        private = [record.id for record in records if record.id not in shown]
        if private and collection.manage_rule:
            try:
                shown |= permitted(repo, collection, private, collection.manage_rule, info).ids()
            except FilterError as error:
                log.warning("a manage rule is broken", collection=collection.name, error=str(error))
        for record in records:
            record.show_email |= record.id in shown
