"""Putting a request's values on a record, and the checks that only a client's writes need."""

from dataclasses import replace

from pcx_worker.records.fields import FileField
from pcx_worker.records.record import Record
from pcx_worker.records.request_info import RequestInfo
from pcx_worker.routing.event import RequestEvent
from pcx_worker.values.convert import to_text_list


def load(event: RequestEvent, record: Record) -> None:
    """Put the values on the record, and coerce `info.body` too, since rules must judge those."""
    collection, body = record.collection, event.info.body
    setters, trusted = collection.shape.setters, event.has_superuser_auth
    for key, files in event.payload.files.items():
        if key in setters and isinstance(setters[key][0], FileField):
            body[key] = [*to_text_list(body.get(key)), *files]
    given = []
    # A plain name is shorter than its modifiers, so it is set before they apply.
    for key in sorted(body, key=len):
        if key in setters:
            field, value = setters[key][0], body.pop(key)
            if trusted or not field.hidden or (collection.is_auth and field.name == "password"):
                record.set(key, value)
                given.append(field.name)
    for name in given:
        body[name] = record.get(name)


def with_uploads(info: RequestInfo, record: Record) -> RequestInfo:
    """Add the uploads for rules, which see each as its `name`, `originalName` and `size`."""
    if not record.new_files:
        return info

    def described(value: object) -> object:
        if isinstance(value, list):
            return [described(item) for item in value]
        file = record.new_files.get(value) if isinstance(value, str) else None
        return file.export() if file else value

    names = {field.name for field in record.collection.shape.files} & info.body.keys()
    return replace(info, body=info.body | {name: described(info.body[name]) for name in names})
