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


class Relations:
    """The related records that the rows of one bulk call name."""

    def __init__(self, finder: Finder, collection: Collection, rows: Sequence[Row]) -> None:
        self._finder = finder
        self._collection = collection
        self._fields = {
            key: field
            for key, (field, _) in collection.shape.setters.items()
            if isinstance(field, RelationField)
        }
        self._ids: dict[str, dict[str, list[str]]] = {}
        for key in self._fields:
            if names := {name for row in rows for name in _names(row.get(key))}:
                self._ids[key] = self._look_up(key, names)

    def resolved(self, row: Row) -> Row:
        """The row with ids for its names. A name that finds nothing is left for the write to judge.

        Raises BadRequestError if a name finds several records.
        """
        row, errors = dict(row), {}
        for key in self._ids.keys() & row.keys():
            field, known, names = self._fields[key], self._ids[key], _names(row[key])
            if field.collection_id == self._collection.id:
                # An earlier row of this call may have made it.
                known |= self._look_up(key, {name for name in names if name not in known})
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
        missing = key in self._ids and [n for n in _names(row.get(key)) if n not in self._ids[key]]
        if not missing:
            return ""
        target, fields = self._finder.naming_fields(self._fields[key])
        names = [field.name for field in fields]
        named = " or ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
        name = repr(missing[0][:_LONGEST_NAME])
        return f"No record of {target.name} has the {named} {name}." if fields else ""

    def _look_up(self, key: str, names: set[str]) -> dict[str, list[str]]:
        target, fields = self._finder.naming_fields(self._fields[key])
        found: dict[str, list[str]] = {}
        for field in fields:
            if rest := [name for name in names if name not in found]:
                matches = self._finder.by_keys(target, [field], [[name] for name in rest])
                found |= {name: ids for name, ids in zip(rest, matches, strict=True) if ids}
        return found


def _names(value: Any) -> list[str]:
    """The ids or names in a value. One of the wrong shape has none, and its write refuses it."""
    items = value if isinstance(value, list) else [value]
    return [] if any(isinstance(item, list | dict) for item in items) else to_text_list(value)
