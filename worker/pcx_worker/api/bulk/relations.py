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
from pcx_worker.records.record import Record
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
        self._spellings: dict[str, set[str]] = {}
        """The names in those relations, by their folded form."""
        self._stale: dict[str, set[str]] = {}
        """For each of those relations, once a row is saved, the names to look for again."""
        for key, field in self._fields.items():
            if names := {name for row in rows for name in _names(row.get(key))}:
                exact = self._exact[key] = self._look_up(key, names, finder.by_names)
                self._other_case[key] = self._look_up(key, names - exact.keys(), finder.in_any_case)
                if finder.naming_fields(field)[0].id == collection.id:
                    self._last_rows[key] = finder.last_row(collection)
                    for name in names:
                        self._spellings.setdefault(name.casefold(), set()).add(name)

    def note_saved(self, record: Record, *, is_new: bool) -> None:
        """Forgets the names that a record of the collection itself has gained or lost."""
        for key in self._last_rows:
            values = set()
            for field in self._finder.naming_fields(self._fields[key])[1]:
                now, before = record[field.name], "" if is_new else record.original()[field.name]
                values |= {now, before} if now != before else set()
            names = {n for value in values for n in self._spellings.get(str(value).casefold(), ())}
            self._stale.setdefault(key, set()).update(names)
            for name in names:
                self._exact[key].pop(name, None)
            if not is_new:
                found = self._look_up(key, names, self._finder.in_any_case)
                self._other_case[key] |= {name: found.get(name, []) for name in names}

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
        if (stale := self._stale.get(key)) is not None:
            # One that has found nothing so far may be that of a record which a hook has made.
            again = {n for n in names if n in stale or not (n in exact or other_case.get(n))}
            stale -= again
            exact |= self._look_up(key, again, self._finder.by_names)
            among_new = partial(self._finder.in_any_case, after=self._last_rows[key])
            new = self._look_up(key, {n for n in again if n not in exact}, among_new)
            other_case |= {n: list({*other_case.get(n, ()), *new[n]}) for n in new}
        return {name: ids for name in names if (ids := exact.get(name) or other_case.get(name))}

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
