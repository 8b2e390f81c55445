"""Shorthand for migrations.

Old migrations call these functions on new databases, so what they create must never change.
"""

from collections.abc import Sequence

from pcx_worker.app import App
from pcx_worker.records.actor import ACCOUNTS, DIRECTORY
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import Field, RelationField
from pcx_worker.records.filters.policy import RULE_NAME

SIGNED_IN = f'@request.auth.collectionName = "{ACCOUNTS}"'
"""The API rule that allows every account."""

BY_POLICY = f"@request.auth.{RULE_NAME} = true"
"""The API rule that leaves a write to the enforced policy. Without one it allows nobody."""

_BATCH_SECONDS = 10


def configure(app: App, title: str, *, batch_requests: int = 50) -> None:
    """Name the app in pages and mail, and turn on /api/batch."""
    settings = app.settings.copy()
    settings.meta.app_name = title
    settings.batch.enabled = True
    settings.batch.max_requests = batch_requests
    settings.batch.timeout = _BATCH_SECONDS
    app.save(settings)


def relation_field(name: str, target: str, help: str, *, required: bool = False) -> RelationField:
    """A link to one record of the collection named `target`."""
    return RelationField(name, collection_id=target, max_select=1, required=required, help=help)


def account_field(name: str, help: str, *, required: bool = False) -> RelationField:
    """A link to an account. It points at the directory, which SQL can join and `users` is not."""
    return relation_field(name, DIRECTORY, help, required=required)


def create_collection(
    app: App, name: str, *fields: Field, unique: Sequence[str] = (), index: Sequence[str] = ()
) -> None:
    """Create a collection, for superusers only until `allow`. Single relations get indexes.

    An entry of `unique` or `index` is SQL: `"project, number"`, or `"email WHERE email != ''"`.
    """
    collection = Collection(name, list(fields))
    leading = {spec.split(",")[0] for spec in (*unique, *index)}
    relations = [
        field.name
        for field in fields
        if isinstance(field, RelationField)
        and not field.multiple
        and field.name not in {*leading, "created_by", "updated_by"}
    ]
    for number, spec in enumerate((*unique, *index, *relations), 1):
        columns, _, where = spec.partition(" WHERE ")
        collection.add_index(f"idx_{name}_{number}", columns, unique=spec in unique, where=where)
    app.save(collection)


def drop_collections(app: App, *names: str) -> None:
    """Drop collections, the last first. Name them in the order of their creation."""
    for name in reversed(names):
        app.delete(app.find_collection(name))


def having(set_name: str) -> str:
    """The API rule that the account's set is not empty. It needs an enforced policy too."""
    return f"@request.auth.{RULE_NAME}.{set_name} = true"


def allow(
    app: App,
    *collections: str,
    read: str | None = None,
    create: str | None = None,
    update: str | None = None,
    delete: str | None = None,
) -> None:
    """Replace all the API rules. An action that is not named is left to superusers.

    Each rule also demands an account: to a rule, a guest's empty id equals an empty relation.
    Under an enforced policy, leave `read` out: the table's filter then decides alone.
    """
    for name in collections:
        collection = app.find_collection(name)
        collection.list_rule = collection.view_rule = _for_accounts(read)
        collection.create_rule = _for_accounts(create)
        collection.update_rule = _for_accounts(update)
        collection.delete_rule = _for_accounts(delete)
        app.save(collection)


def _for_accounts(rule: str | None) -> str | None:
    if rule is None:
        return None
    return SIGNED_IN if rule in ("", SIGNED_IN) else f"{SIGNED_IN} && ({rule})"
