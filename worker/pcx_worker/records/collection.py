"""A collection: a table's fields, indexes and API rules."""

import copy
import zlib
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import msgspec

from pcx_worker.records.auth_options import TOKEN_KINDS, AuthOptions
from pcx_worker.records.fields import (
    BoolField,
    EmailField,
    Field,
    PasswordField,
    TextField,
    field_from_json,
)
from pcx_worker.records.schema.indexes import parse_index, unique_index_on
from pcx_worker.records.shape import Shape
from pcx_worker.store.sql import quote
from pcx_worker.values import patterns, structs
from pcx_worker.values.convert import random_string

SUPERUSERS = "_superusers"
RULES = ("list_rule", "view_rule", "create_rule", "update_rule", "delete_rule")
_AUTH_KEYS = AuthOptions.__struct_encode_fields__
_SECRET_LENGTH = 50


class Collection(AuthOptions, dict=True, eq=False):
    """A collection's definition: its fields, indexes and API rules.

    A rule of None allows only superusers; the empty rule allows everyone. The auth options apply to
    collections of type `auth`, and `view_query` to those of type `view`.
    """

    name: str = ""
    fields: list[Field] = []
    type: str = "base"
    id: str = ""
    indexes: list[str] = []
    list_rule: str | None = None
    view_rule: str | None = None
    create_rule: str | None = None
    update_rule: str | None = None
    delete_rule: str | None = None
    view_query: str = ""
    system: bool = False
    created: str = ""
    updated: str = ""

    def __post_init__(self) -> None:
        self.stored_id = ""
        self.generated_id = ""
        self.sorts_columns = False
        self.fill_defaults()

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Collection":
        """Build a collection from PocketBase's JSON form. Raises ValueError."""
        name, kind, given_id = (data.get(key) or "" for key in ("name", "type", "id"))
        if not all(isinstance(text, str) for text in (name, kind, given_id)):
            raise ValueError("name, type and id must be strings")
        collection = cls(name, type=kind or "base", id=given_id)
        # PocketBase orders a table's columns by name, and clients compare schemas in that order.
        collection.sorts_columns = True
        collection.update(data)
        collection.fill_defaults()
        return collection

    @property
    def is_new(self) -> bool:
        return not self.stored_id

    @property
    def is_auth(self) -> bool:
        return self.type == "auth"

    @property
    def is_view(self) -> bool:
        return self.type == "view"

    @cached_property
    def shape(self) -> Shape:
        """Internal. The cached `Shape`; records use the stored collection, which is fixed."""
        return Shape(self.name, self.fields)

    def field(self, name: str) -> Field | None:
        for field in self.fields:
            if field.name == name:
                return field
        return None

    def field_by_id(self, field_id: str) -> Field | None:
        return next((field for field in self.fields if field.id == field_id), None)

    def add_fields(self, *fields: Field, at: int | None = None) -> None:
        """Add fields. Each replaces the field with its id, or with its name if it has no id."""
        for offset, field in enumerate(fields):
            replaced = self.field_by_id(field.id) if field.id else self.field(field.name)
            if not field.id:
                field.id = replaced.id if replaced else self._unused_field_id(field)
            place = len(self.fields)
            if replaced:
                place = [each is replaced for each in self.fields].index(True)
                del self.fields[place]
            self.fields.insert(place if at is None else at + offset, field)
        self.__dict__.pop("shape", None)

    def remove_fields(self, *names: str) -> None:
        self.fields[:] = [field for field in self.fields if field.name not in names]
        self.__dict__.pop("shape", None)

    def add_index(self, name: str, columns: str, *, unique: bool = False, where: str = "") -> None:
        """Add or replace the index `name`. `columns` is SQL, as in `project, created DESC`."""
        self.remove_index(name)
        self.indexes.append(
            f"CREATE {'UNIQUE ' if unique else ''}INDEX {quote(name)} ON {quote(self.name)} "
            f"({columns}){f' WHERE {where}' if where else ''}"
        )

    def remove_index(self, name: str) -> None:
        self.indexes[:] = [
            statement
            for statement in self.indexes
            if not (index := parse_index(statement)) or index.name.lower() != name.lower()
        ]

    def copy(self) -> "Collection":
        twin = Collection(**copy.deepcopy(msgspec.structs.asdict(self)))
        twin.stored_id, twin.generated_id = self.stored_id, self.generated_id
        return twin

    def update(self, data: Mapping[str, Any]) -> None:
        """Apply keys of the JSON form. Objects merge and lists replace. Raises ValueError."""
        secrets = {provider.name: provider.client_secret for provider in self.oauth2.providers}
        structs.patch(self, {key: value for key, value in data.items() if key != "fields"})
        # Exports leave secrets out, so sending one back must not erase them.
        for provider in self.oauth2.providers:
            provider.client_secret = provider.client_secret or secrets.get(provider.name, "")
        if "fields" in data:
            given = data["fields"] or []
            if not isinstance(given, list):
                raise ValueError("fields must be a list")
            self.fields = []
            self.add_fields(*map(field_from_json, given))

    def export(self) -> dict[str, Any]:
        """PocketBase's JSON form, without secrets."""
        data = self.export_with_secrets()
        if self.is_auth:
            for key, value in data.items():
                if key.endswith("Token"):
                    del value["secret"]
            for provider in data["oauth2"]["providers"]:
                del provider["clientSecret"]
        return data

    def export_with_secrets(self) -> dict[str, Any]:
        data: dict[str, Any] = msgspec.to_builtins(self)
        data["fields"] = [field.export() for field in self.fields]
        for key in (
            *(() if self.is_auth else _AUTH_KEYS),
            *(() if self.is_view else ["viewQuery"]),
        ):
            del data[key]
        return data

    def fill_defaults(self) -> None:
        """Add whatever the collection's type requires and it lacks."""
        self.type = self.type or "base"
        if not self.id:
            self.id = self.generated_id = self.default_id()
        given, self.fields = self.fields, []
        self.add_fields(*given)
        if self.is_view:
            return
        self._require(_id_field(), "primary_key", "required", "hidden", at=0)
        primary_key = self.field("id")
        if isinstance(primary_key, TextField):
            primary_key.pattern = primary_key.pattern or patterns.ID_PATTERN
        if self.is_auth:
            self._fill_auth_defaults()

    def default_id(self) -> str:
        return f"pbc_{zlib.crc32((self.type + self.name).encode())}"

    def _fill_auth_defaults(self) -> None:
        token_key = TextField(
            "tokenKey", min=30, max=60, autogenerate_pattern=patterns.TOKEN_KEY_GENERATOR
        )
        for secret in (PasswordField("password", min=8), token_key):
            secret.hidden = secret.required = True
            self._require(secret, "hidden", "required")
        self._require(EmailField("email", required=True), "hidden")
        self._require(BoolField("emailVisibility"))
        self._require(BoolField("verified"))
        for column, where in (("tokenKey", ""), ("email", "`email` != ''")):
            if not unique_index_on(self.indexes, column):
                name = f"idx_{column}_{self.id}"[:64]
                self.add_index(name, quote(column), unique=True, where=where)
        for kind in TOKEN_KINDS:
            token = getattr(self, kind)
            token.secret = token.secret or random_string(_SECRET_LENGTH)

    def _require(self, default: Field, *fixed: str, at: int | None = None) -> None:
        """Add a system field, or reset the options of it that may not change."""
        field = self.field(default.name)
        if field is None or field.type != default.type:
            # A new id keeps the field of the same name, so that the checks refuse the duplicate.
            default.id = self._unused_field_id(default)
            self.add_fields(field := default, at=at)
        field.system = True
        for option in fixed:
            setattr(field, option, getattr(default, option))

    def _unused_field_id(self, field: Field) -> str:
        base = candidate = f"{field.type}{zlib.crc32(field.name.encode())}"
        number = 2
        while self.field_by_id(candidate):
            candidate, number = f"{base}{number}", number + 1
        return candidate


def _id_field() -> TextField:
    return TextField(
        "id",
        primary_key=True,
        required=True,
        min=15,
        max=15,
        pattern=patterns.ID_PATTERN,
        autogenerate_pattern=patterns.ID_GENERATOR,
    )
