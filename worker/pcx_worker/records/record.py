"""One row of a collection."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, Literal

from pcx_worker.files.upload import File
from pcx_worker.records.collection import SUPERUSERS, Collection
from pcx_worker.records.fields import AutodateField, Field, PasswordField
from pcx_worker.values import passwords
from pcx_worker.values.convert import random_string, to_datetime, to_text, to_text_list


class Record:
    """One row of a collection, read and set by field name: `record["title"]`, `get` or `set`.

    A key that names no field is kept on the record for other hooks to read, and is never stored.
    """

    __slots__ = (
        "_loaded",
        "_unhashed",
        "_visibility",
        "collection",
        "columns",
        "custom",
        "expand",
        "export_custom",
        "new_files",
        "new_passwords",
        "pinned_dates",
        "requested",
        "show_email",
        "stored_id",
        "touched",
        "unconfirmed",
    )

    def __init__(self, collection: Collection, values: Mapping[str, Any] | None = None) -> None:
        self._start(collection, collection.shape.blank, "")
        if values:
            self.update(values)

    @classmethod
    def from_row(cls, collection: Collection, row: Iterable[Any]) -> "Record":
        """Internal. Build a record from the columns of `collection.fields`, in order."""
        record = cls.__new__(cls)
        columns = dict(zip(collection.shape.names, row))  # noqa: B905 - the keyword slows a list
        record._start(collection, columns, to_text(columns["id"]))
        return record

    def _start(self, collection: Collection, columns: dict[str, Any], stored_id: str) -> None:
        self.collection = collection
        self.expand: dict[str, Record | list[Record]] | None = None
        """Related records by relation name, once they have been expanded."""
        self.show_email = False
        """Export an account's address even though `emailVisibility` is off."""
        self.export_custom = False
        """Export the keys that name no field, too."""
        # The rest is internal. `columns` is shared with `_loaded` until the first change.
        self.columns = self._loaded = columns
        self.stored_id = stored_id
        self.touched: set[str] = set()
        self.custom: dict[str, Any] = {}
        self.new_files: dict[str, File] = {}
        self.new_passwords: dict[str, str] = {}
        self.pinned_dates: tuple[str, ...] = ()
        self.requested: Literal["", "by a client", "by a superuser"] = ""
        """Who asked for the next save through the record API."""
        self.unconfirmed: tuple[tuple[Field, Any], ...] = ()
        self._unhashed: tuple[str, ...] = ()
        self._visibility: dict[str, bool] = {}

    @property
    def id(self) -> str:
        return to_text(self.columns["id"])

    @id.setter
    def id(self, value: str) -> None:
        self.set("id", value)

    @property
    def is_new(self) -> bool:
        return not self.stored_id

    @property
    def is_superuser(self) -> bool:
        return self.collection.name == SUPERUSERS

    def get(self, key: str) -> Any:
        """A field's value, a custom key's value, or None. Lists and JSON are fresh copies."""
        field = self.collection.shape.fields.get(key)
        if field is None:
            return self.custom.get(key)
        return self.new_passwords.get(key) or field.read(self.columns[key])

    def __getitem__(self, key: str) -> Any:
        """As `get`, but a misspelt name is an error."""
        if key not in self.columns and key not in self.custom:
            raise KeyError(f"{self.collection.name} has no field {key!r}")
        return self.get(key)

    def get_list(self, key: str) -> list[str]:
        """A select, relation or file field as a list, whether it holds one value or several."""
        return to_text_list(self.get(key))

    def get_datetime(self, key: str) -> datetime | None:
        return to_datetime(self.get(key))

    def set(self, key: str, value: Any) -> None:
        """Coerce `value` to the field's type. `key` may carry a modifier, as in `tags+`."""
        setter = self.collection.shape.setters.get(key)
        if setter is None:
            self.custom[key] = value
            return
        field, modifier = setter
        name = field.name
        if (kind := field.type) == "autodate":
            return
        if kind == "password":
            self.new_passwords[name] = to_text(value)
            self._unhashed = (*self._unhashed, name)
            value = ""
        elif kind == "file":
            value = self._adopt_files(value)
        column = (
            field.modify(self.columns[name], modifier, value) if modifier else field.coerce(value)
        )
        self.set_column(name, column)

    def __setitem__(self, key: str, value: Any) -> None:
        """As `set`, but a misspelt name is an error. Custom keys start with an underscore."""
        if key not in self.collection.shape.setters and not key.startswith("_"):
            raise KeyError(f"{self.collection.name} has no field {key!r}")
        self.set(key, value)

    def update(self, values: Mapping[str, Any]) -> None:
        for key, value in values.items():
            self[key] = value

    def set_raw(self, key: str, value: Any) -> None:
        """As `set`, but it can also set an autodate, or a password's hash."""
        field = self.collection.shape.fields.get(key)
        if isinstance(field, AutodateField | PasswordField):
            self.new_passwords.pop(key, None)
            self.pinned_dates = (*self.pinned_dates, key)
            self.set_column(key, field.coerce(value))
        else:
            self.set(key, value)

    def set_column(self, name: str, column: Any) -> None:
        """Internal. Set a column to a value in its stored form, and mark it as touched."""
        if self.columns is self._loaded:
            self.columns = dict(self._loaded)
        self.columns[name] = column
        self.touched.add(name)

    def note_commit(self) -> None:
        """Internal. Forget the plain passwords, now that a save has committed."""
        self.new_passwords.clear()

    def changed(self, *names: str) -> bool:
        """Whether any of the fields differs from `original`."""
        before = self.original()
        return any(self[name] != before[name] for name in names)

    def original(self) -> "Record":
        """The record as it was loaded, also after a save. For a new record, a blank one."""
        twin = Record.__new__(Record)
        twin._start(self.collection, self._loaded, to_text(self._loaded["id"]))
        return twin

    def fresh(self) -> "Record":
        """A copy with the present field values, and no custom keys, expansion or visibility."""
        twin = self.original()
        twin.columns, twin.stored_id = dict(self.columns), self.stored_id
        twin.touched, twin.new_files = set(self.touched), dict(self.new_files)
        twin.new_passwords, twin._unhashed = dict(self.new_passwords), self._unhashed
        return twin

    def copy(self) -> "Record":
        twin = self.fresh()
        twin.custom, twin._visibility = dict(self.custom), dict(self._visibility)
        twin.expand = None if self.expand is None else dict(self.expand)
        twin.show_email, twin.export_custom = self.show_email, self.export_custom
        return twin

    def hide(self, *names: str) -> None:
        self._visibility.update(dict.fromkeys(names, False))

    def unhide(self, *names: str) -> None:
        self._visibility.update(dict.fromkeys(names, True))

    def export(self) -> dict[str, Any]:
        """What the API shows. Passwords and token keys are never in it."""
        collection, columns = self.collection, self.columns
        data = {name: read(columns[name]) for name, read in collection.shape.public}
        data["collectionId"] = collection.id
        data["collectionName"] = collection.name
        if self.expand is not None:
            data["expand"] = self.expand
        if self.export_custom:
            data = self.custom | data
        for name, visible in self._visibility.items():
            if not visible:
                data.pop(name, None)
            elif name in columns and name not in data:
                data[name] = collection.shape.fields[name].read(columns[name])
        if collection.type == "auth":
            data.pop("password", None)
            data.pop("tokenKey", None)
            if not self.show_email and not self.get("emailVisibility"):
                data.pop("email", None)
        return data

    def unsaved_files(self, name: str) -> list[File]:
        """The uploads on a file field that the next save will store."""
        return [self.new_files[item] for item in self.get_list(name) if item in self.new_files]

    def check_password(self, plain: str, name: str = "password") -> bool:
        self.hash_passwords()
        return passwords.verify_password(plain, to_text(self.columns.get(name)))

    def set_random_password(self) -> str:
        """Set and return a random password, and end the account's sessions.

        Use it for an account that signs in some other way.
        """
        plain = random_string(30)
        # Thirty random characters cannot be guessed, so the cheapest cost is enough.
        self.set_raw("password", passwords.hash_password(plain, 4))
        self.refresh_token_key()
        return plain

    def discard_password(self) -> None:
        """As `set_random_password`, but it runs no bcrypt and returns no password."""
        self.set_raw("password", passwords.unusable_hash())
        self.refresh_token_key()

    def refresh_token_key(self) -> None:
        """Replace the token key. Once saved, this revokes all of the account's tokens."""
        self.set("tokenKey", random_string(50))

    def hash_passwords(self) -> None:
        """Do the slow part of setting a password now. Call it before opening a transaction."""
        for name in self._unhashed:
            field, plain = self.collection.shape.fields[name], self.new_passwords.get(name)
            if plain and isinstance(field, PasswordField):
                self.set_column(name, passwords.hash_password(plain, field.cost))
        self._unhashed = ()

    def _adopt_files(self, value: Any) -> Any:
        if isinstance(value, File):
            self.new_files[value.name] = value
            return value.name
        if isinstance(value, list | tuple):
            return [self._adopt_files(item) for item in value]
        return value

    def __repr__(self) -> str:
        return f"<{self.collection.name} record {self.id or '(new)'}>"
