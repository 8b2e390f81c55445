"""Turns the names in a row's relation fields, such as `"project": "WEB"`, into ids."""

from collections.abc import Sequence
from typing import Any

from pcx_worker.api.bulk.finder import Finder
from pcx_worker.api.bulk.request import Row
from pcx_worker.errors import FieldError
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import RelationField
from pcx_worker.records.fields.losses import refuse
from pcx_worker.values.convert import to_text_list

_LONGEST_NAME = 100

Found = dict[str, list[str]]
"""The ids of the records that have each name."""


class Relations:
    """The related records that the rows of one bulk call name.

    A name that no record has as it is written finds those that have it in another letter case.
    """

    def __init__(self, finder: Finder, collection: Collection, rows: Sequence[Row]) -> None:
        self._finder = finder
        self._collection = collection
        self._fields = {
            key: field
            for key, (field, _) in collection.shape.setters.items()
            if isinstance(field, RelationField)
        }
        self._last_row = finder.last_row(collection)
        self._ids: dict[str, Found] = {}
        self._other_case: dict[str, Found] = {}
        for key in self._fields:
            if names := {name for row in rows for name in _names(row.get(key))}:
                self._ids[key] = self._look_up(key, names)
                self._other_case[key] = self._look_up_any_case(key, names - self._ids[key].keys())

    def resolved(self, row: Row) -> Row:
        """The row with ids for its names. A name that finds nothing is left for the write to judge.

        Raises BadRequestError if a name finds several records.
        """
        row, errors = dict(row), {}
        for key in self._ids.keys() & row.keys():
            field, names = self._fields[key], _names(row[key])
            known = self._find(key, set(names))
            for name in names:
                if len(known.get(name, ())) > 1:
                    message = (
                        f"{len(known[name])} records of {self._finder.naming_fields(field)[0].name}"
                        f" are called {name[:_LONGEST_NAME]!r}; give the id of one"
                    )
                    errors[key] = FieldError("validation_invalid_value", message)
            if ids := [known.get(name, [name])[0] for name in names]:
                row[key] = ids if len(ids) > 1 or isinstance(row[key], list) else ids[0]
        refuse(errors)
        return row

    def not_found(self, key: str, row: Row) -> str:
        """A sentence about the name at `key` that found no record, or "" if all found one."""
        given = _names(row.get(key)) if key in self._ids else []
        known = self._find(key, set(given)) if given else {}
        if not (missing := [name for name in given if name not in known]):
            return ""
        target, fields = self._finder.naming_fields(self._fields[key])
        names = [field.name for field in fields]
        named = " or ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
        name = repr(missing[0][:_LONGEST_NAME])
        return f"No record of {target.name} has the {named} {name}." if fields else ""

    def _find(self, key: str, names: set[str]) -> Found:
        exact, other_case = self._ids[key], self._other_case[key]
        made: Found = {}
        if self._fields[key].collection_id == self._collection.id:
            # An earlier row of this call may have made it.
            exact |= self._look_up(key, {name for name in names if name not in exact})
            made = self._look_up_any_case(key, {n for n in names if n not in exact}, only_new=True)
        found = {n: exact.get(n) or [*other_case.get(n, ()), *made.get(n, ())] for n in names}
        return {name: ids for name, ids in found.items() if ids}

    def _look_up_any_case(self, key: str, names: set[str], *, only_new: bool = False) -> Found:
        target, fields = self._finder.naming_fields(self._fields[key])
        if only_new and target.id != self._collection.id:
            return {}
        found: Found = {}
        for field in fields:
            if field.name != "id" and (rest := names - found.keys()):
                after = self._last_row if only_new else 0
                found |= self._finder.in_any_case(target, field, rest, after)
        return found

    def _look_up(self, key: str, names: set[str]) -> Found:
        target, fields = self._finder.naming_fields(self._fields[key])
        found: Found = {}
        for field in fields:
            if rest := [name for name in names if name not in found]:
                matches = self._finder.by_keys(target, [field], [[name] for name in rest])
                found |= {name: ids for name, ids in zip(rest, matches, strict=True) if ids}
        return found


def _names(value: Any) -> list[str]:
    """The ids or names in a value. One of the wrong shape has none, and its write refuses it."""
    items = value if isinstance(value, list) else [value]
    return [] if any(isinstance(item, list | dict) for item in items) else to_text_list(value)
