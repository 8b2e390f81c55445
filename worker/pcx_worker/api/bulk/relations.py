"""Turns the names in a row's relation fields, such as `"project": "WEB"`, into ids."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from pcx_worker.api.bulk.finder import Finder, Found
from pcx_worker.api.bulk.request import Row
from pcx_worker.errors import FieldError
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import Field, RelationField
from pcx_worker.records.fields.losses import refuse
from pcx_worker.values.convert import to_text_list

_LONGEST_NAME = 100


class Relations:
    """The related records that the rows of one bulk call name.

    A name that no record has as it is written finds those that have it in another letter case.
    """

    def __init__(self, finder: Finder, collection: Collection, rows: Sequence[Row]) -> None:
        self._finder = finder
        self._fields = {
            key: field
            for key, (field, _) in collection.shape.setters.items()
            if isinstance(field, RelationField)
        }
        self._exact: dict[str, Found] = {}
        self._other_case: dict[str, Found] = {}
        self._last_rows: dict[str, int] = {}
        """For each relation to the collection itself, where this call's new records begin."""
        for key, field in self._fields.items():
            if names := {name for row in rows for name in _names(row.get(key))}:
                exact = self._exact[key] = self._look_up(key, names, finder.by_names)
                self._other_case[key] = self._look_up(key, names - exact.keys(), finder.in_any_case)
                if finder.naming_fields(field)[0].id == collection.id:
                    self._last_rows[key] = finder.last_row(collection)

    def resolved(self, row: Row) -> Row:
        """The row with ids for its names. A name that finds nothing is left for the write to judge.

        Raises BadRequestError if a name finds several records.
        """
        row, errors = dict(row), {}
        for key in self._exact.keys() & row.keys():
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
        given = _names(row.get(key)) if key in self._exact else []
        known = self._find(key, set(given)) if given else {}
        if not (missing := [name for name in given if name not in known]):
            return ""
        target, fields = self._finder.naming_fields(self._fields[key])
        names = [field.name for field in fields]
        named = " or ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))
        name = repr(missing[0][:_LONGEST_NAME])
        return f"No record of {target.name} has the {named} {name}." if fields else ""

    def _find(self, key: str, names: set[str]) -> Found:
        exact, other_case = self._exact[key], self._other_case[key]
        new: Found = {}
        if key in self._last_rows:
            # An earlier row of this call may have made it.
            exact |= self._look_up(key, {n for n in names if n not in exact}, self._finder.by_names)
            among_new = partial(self._finder.in_any_case, after=self._last_rows[key])
            new = self._look_up(key, {n for n in names if n not in exact}, among_new)
        found = {n: exact.get(n) or [*other_case.get(n, ()), *new.get(n, ())] for n in names}
        return {name: ids for name, ids in found.items() if ids}

    def _look_up(
        self, key: str, names: set[str], find: Callable[[Collection, Field, set[str]], Found]
    ) -> Found:
        """What `find` gives for each name, in the first naming field that has it."""
        target, fields = self._finder.naming_fields(self._fields[key])
        found: Found = {}
        for field in fields:
            if rest := names - found.keys():
                found |= find(target, field, rest)
        return found


def _names(value: Any) -> list[str]:
    """The ids or names in a value. One of the wrong shape has none, and its write refuses it."""
    items = value if isinstance(value, list) else [value]
    return [] if any(isinstance(item, list | dict) for item in items) else to_text_list(value)
