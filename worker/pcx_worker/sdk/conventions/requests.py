"""Rules for what a client may put in a request body. They do not bind hooks or migrations."""

from pcx_worker.app import App
from pcx_worker.records.fields.losses import Losses, refuse
from pcx_worker.routing.hooks import RecordRequestEvent
from pcx_worker.sdk.conventions.integrity import immutable
from pcx_worker.sdk.conventions.needs import needs
from pcx_worker.sdk.conventions.writes import Write, before_save, guard, require, stages


def strict(app: App, *collections: str) -> None:
    """Refuse unknown keys and unreadable values, which the record API would silently drop."""
    for name in collections:
        steps = stages(app, name).on_request
        if _check_body not in steps:
            steps.insert(0, _check_body)


def accept(app: App, collection: str, *keys: str) -> None:
    """Take body keys that are not fields. Steps read each as `record.get("_<key>")`."""
    stages(app, collection).extra_keys.update(keys)


def server_set(app: App, collection: str, *names: str) -> None:
    """Refuse a request that gives one of these fields a new value."""
    needs(app, collection, *names)

    def check(e: RecordRequestEvent) -> None:
        for name in filter(e.record.touched.__contains__, names):
            remedy = "leave it out"
            if name == "revision" and not e.record.is_new:
                remedy = "if you read this value, the record has changed since: read it again"
            message = f"The field {name} is set by the server; {remedy}"
            require(not e.record.changed(name), name, message)

    stages(app, collection).server_set.update(names)
    stages(app, collection).on_request.append(check)


def owned(app: App, collection: str, name: str = "owner") -> None:
    """Set the field to the account that creates the record, and refuse later changes."""
    needs(app, collection, name)
    not_yours = f"The {name} must be your own account"

    @before_save(app, collection)
    def set_owner(write: Write) -> None:
        record = write.record
        if write.before:
            require(not write.changed(name), name, f"The field {name} cannot be changed")
        elif write.actor:
            require(record[name] in ("", write.actor), name, not_yours)
            record[name] = write.actor

    @guard(app, collection)
    def keep_guests_from_naming_one(write: Write) -> None:
        require(write.before or write.record[name] == write.actor, name, not_yours)


def inherited(app: App, collection: str, *names: str, through: str) -> None:
    """Copy the fields from the record that the relation `through` names. None of them can change.

    A row that carries its parent's owner or space needs no join in its filter.
    """
    server_set(app, collection, *names)
    immutable(app, collection, through, *names)

    @before_save(app, collection)
    def copy(write: Write) -> None:
        if not write.before:
            parent = write.related(through)
            write.record.update({name: parent[name] for name in names})


def _check_body(e: RecordRequestEvent) -> None:
    extra_keys = stages(e.app, e.collection.name).extra_keys
    losses = Losses(e.collection, extra_keys, trusted=e.has_superuser_auth)
    given = e.payload.values | e.payload.files
    refuse(losses.unknown_errors(losses.unknown_keys(given)) | losses.value_errors(given))
