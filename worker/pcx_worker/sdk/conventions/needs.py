"""Checks at start that the collections and fields which an app's conventions name exist.

Hooks load before migrations run, so a name cannot be checked where it is given. Unchecked, a
misspelt collection would go without its rules, and nothing would say so.
"""

import difflib

from pcx_worker.app import App, AppEvent
from pcx_worker.errors import StartupError


def needs(app: App, collection: str, *fields: str) -> None:
    if not isinstance(collection, str):
        raise TypeError(f"expected a collection's name, got {collection!r}")
    if __name__ not in app.store:
        app.store[__name__] = {}
        app.on.serve.bind(_check)
    app.store[__name__].setdefault(collection, set()).update(fields)


def _check(e: AppEvent) -> None:
    stored = {each.name: [field.name for field in each.fields] for each in e.app.collections.all()}
    for collection, fields in e.app.store[__name__].items():
        if collection not in stored:
            raise _missing(f"the collection {collection}", collection, list(stored))
        if absent := sorted(fields - set(stored[collection])):
            raise _missing(f"the field {collection}.{absent[0]}", absent[0], stored[collection])
    e.next()


def _missing(what: str, name: str, known: list[str]) -> StartupError:
    near = difflib.get_close_matches(name, known, n=1)
    remedy = f"did you mean {near[0]}?" if near else "add it in a migration"
    return StartupError(f"a convention in pb_hooks needs {what}, which does not exist; {remedy}")
