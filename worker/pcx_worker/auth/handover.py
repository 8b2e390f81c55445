"""Says what a disabled account leaves behind, and how to hand it on."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from pcx_worker.access.disabled import is_disabled
from pcx_worker.app import App
from pcx_worker.auth.linking import find_by_address
from pcx_worker.log import log
from pcx_worker.records.actor import DIRECTORY
from pcx_worker.records.collection import SUPERUSERS
from pcx_worker.records.record import Record
from pcx_worker.records.stages import Stages
from pcx_worker.store.sql import quote

_ROLES = ("owner", "assignee")


def notes_on(app: App, account: Record) -> list[str]:
    """Sentences for the operator. They cannot fail, since the account is disabled already."""
    notes = list(_superuser(app, account))
    describers: list[Callable[[Record], Iterable[str]]] = [partial(_assignments, app)]
    for describe in app.handovers + describers:
        try:
            notes += describe(account)
        except Exception as error:
            log.exception("handover failed", account=account.id)
            notes.append(f"The app could not tell all that they owned: {error}")
    return notes


def _superuser(app: App, account: Record) -> Iterator[str]:
    namesake = find_by_address(app, app.collections.require(SUPERUSERS), account["email"])
    if namesake and not is_disabled(app, namesake):
        yield "This address is also a superuser's, which still works. Disable it with --superuser."


def _assignments(app: App, account: Record) -> Iterator[str]:
    """Count the records that name the account as owner or assignee, if another can be named."""
    for target in filter(None, (account.collection, app.collections.get(DIRECTORY))):
        for collection, field in app.collections.references(target):
            stages = app.stages.get(collection.name) or Stages()
            is_fixed = (
                collection.update_rule is None
                or field.name in stages.immutable | stages.server_set
                or field.help.endswith("Set by the server.")
            )
            if field.name not in _ROLES or field.multiple or is_fixed:
                continue
            rows = f"{collection.shape.table} WHERE {quote(field.name)} = ?"
            if count := app.sql(f"SELECT count(*) AS n FROM {rows}", [account.id])[0]["n"]:
                yield (
                    f"They are the {field.name} of {count} in {collection.name}. To hand those on,"
                    f" update the records whose {field.name} is '{account.id}'."
                )
