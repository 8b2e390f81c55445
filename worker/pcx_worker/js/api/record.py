"""A record, with the value types that PocketBase's getters give."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pcx_worker.access import tokens
from pcx_worker.files.upload import File
from pcx_worker.js.api.collection import cached_view
from pcx_worker.js.engine.host import Host, View, live, names, view_of
from pcx_worker.js.stdlib.data import RawJson, cast_text, plain, to_string, unmarshal
from pcx_worker.js.stdlib.times import DateTime, parse_date_time
from pcx_worker.records.fields import (
    AutodateField,
    DateField,
    Field,
    FileField,
    GeoPointField,
    JSONField,
    PasswordField,
)
from pcx_worker.records.record import Record
from pcx_worker.values import convert
from pcx_worker.values.wire import decode_json, encode_stored, to_plain


@dataclass(eq=False)
class GeoPoint(Host):
    js_label = "GeoPoint"
    js_missing = names("scan value")

    lon: float
    lat: float

    def string(self) -> str:
        return f'{{"lon":{encode_stored(self.lon)},"lat":{encode_stored(self.lat)}}}'

    def as_map(self) -> object:
        return self.js_json()


@dataclass(eq=False)
class PasswordValue(Host):
    hash: str
    plain: str


def shown(field: Field, column: Any) -> object:
    """Converts a stored column to the Go type of its field."""
    if isinstance(field, JSONField):
        return RawJson(b"" if column is None else convert.to_text(column).encode())
    value = field.read(column)
    if isinstance(field, DateField | AutodateField):
        return parse_date_time(value)
    return GeoPoint(**value) if isinstance(field, GeoPointField) else value


def with_uploads(value: Any, uploads: Mapping[str, File]) -> object:
    """A file field's value, with the files that are not stored yet in place of their names."""
    if isinstance(value, list):
        return [with_uploads(item, uploads) for item in value]
    return uploads.get(value, value) if isinstance(value, str) else value


def storable(field: Field | None, value: Any) -> Any:
    """Converts a script's value to one that the field accepts."""
    if isinstance(value, RawJson):
        return value.text or None
    if isinstance(field, JSONField | GeoPointField):
        return plain(value)
    if isinstance(value, list):
        return [storable(field, item) for item in value]
    if isinstance(field, DateField | AutodateField) and isinstance(value, int | float):
        return parse_date_time(value).string()
    return cast_text(value) if isinstance(value, Host) else value


@view_of(Record)
class RecordView(View[Record]):
    js_label = "record"
    js_missing = names("baseModel dbExport postScan replaceModifiers")
    js_expected = (ValueError,)

    @property
    def id(self) -> str:
        return self.target.id

    @id.setter
    def id(self, value: str) -> None:
        self.target.id = value

    def js_json(self) -> object:
        record, exported = self.target, self.target.export()
        for field in record.collection.shape.files if record.new_files else ():
            if field.name in exported:
                exported[field.name] = self.get(field.name)
        # Scripts compare records by their JSON text, so the keys have Go's fixed order.
        return dict(sorted(to_plain(exported).items()))

    def js_unmarshal(self, data: Any) -> None:
        self.load(data or {})

    def collection(self) -> Host:
        return cached_view(self.target.collection)

    def get(self, key: str) -> object:
        record = self.target
        field = record.collection.shape.fields.get(key)
        if isinstance(field, PasswordField):
            return record.get(key)
        if isinstance(field, FileField) and record.new_files:
            return with_uploads(record.get(key), record.new_files)
        if field:
            return shown(field, record.columns[key])
        name, _, part = key.partition(":")
        if part == "hash" and isinstance(record.collection.field(name), PasswordField):
            record.hash_passwords()
            return record.columns[name]
        if part == "unsaved":
            return record.unsaved_files(name)
        return self.expand() if key == "expand" else live(record.get(key))

    def get_raw(self, key: str) -> object:
        if isinstance(self.target.collection.shape.fields.get(key), PasswordField):
            return PasswordValue(self.get_string(f"{key}:hash"), self.get_string(key))
        return self.get(key)

    def get_string(self, key: str) -> str:
        value = self.get(key)
        return cast_text(value) or ""

    def get_bool(self, key: str) -> bool:
        return convert.to_bool(self.get(key))

    def get_float(self, key: str) -> float:
        return convert.to_number(self.get(key))

    def get_int(self, key: str) -> int:
        number = self.get_float(key)
        return int(number) if math.isfinite(number) else 0

    get_int64 = get_int

    def get_date_time(self, key: str) -> DateTime:
        value = self.get(key)
        return value if isinstance(value, DateTime) else parse_date_time(value)

    def get_geo_point(self, key: str) -> GeoPoint:
        return GeoPoint(**GeoPointField().read(plain(self.get(key))))

    def get_string_slice(self, key: str) -> list[str]:
        return convert.to_text_list(plain(self.get(key)))

    def get_unsaved_files(self, key: str) -> list[File]:
        return self.target.unsaved_files(key.removesuffix(":unsaved"))

    get_uploaded_files = get_unsaved_files

    def set(self, key: str, value: Any) -> None:
        if key == "expand":
            self.set_expand(value or {})
        elif not self.set_if_field_exists(key, value):
            self.target.set(key, _custom(value))

    def set_if_field_exists(self, key: str, value: Any) -> Field | None:
        field, _ = self.target.collection.shape.setters.get(key, (None, None))
        if field:
            self.target.set(key, storable(field, value))
        return field

    def set_raw(self, key: str, value: Any) -> None:
        field = self.target.collection.shape.fields.get(key)
        if isinstance(field, PasswordField) and isinstance(value, PasswordValue):
            value = value.hash
        self.target.set_raw(key, storable(field, value) if field else _custom(value))

    def load(self, data: dict[str, Any]) -> None:
        for key, value in data.items():
            self.set(key, value)

    def unmarshal_json_field(self, key: str, result: Any) -> None:
        unmarshal(decode_json(self.get_string(key)), result)

    def unmarshal_json(self, text: bytes) -> None:
        self.js_unmarshal(decode_json(text))

    def marshal_json(self) -> bytes:
        return to_string(self.js_json()).encode()

    def fields_data(self) -> dict[str, object]:
        return {name: self.get(name) for name in self.target.collection.shape.names}

    def custom_data(self) -> dict[str, Any]:
        return self.target.custom

    def public_export(self) -> dict[str, object]:
        exported, columns = self.target.export(), self.target.columns
        return {key: self.get(key) if key in columns else exported[key] for key in sorted(exported)}

    def original(self) -> Record:
        return self.target.original()

    def fresh(self) -> Record:
        return self.target.fresh()

    def clone(self) -> Record:
        return self.target.copy()

    def is_new(self) -> bool:
        return self.target.is_new

    def mark_as_new(self) -> None:
        self.target.stored_id = ""

    def mark_as_not_new(self) -> None:
        self.target.stored_id = self.id

    def pk(self) -> str:
        return self.id

    def last_saved_pk(self) -> str:
        return self.target.stored_id

    def table_name(self) -> str:
        return self.target.collection.name

    def hook_tags(self) -> list[str]:
        return [self.target.collection.name, self.target.collection.id]

    def base_files_path(self) -> str:
        return f"{self.target.collection.id}/{self.target.stored_id or self.id}"

    def find_file_field_by_file(self, name: str) -> Field | None:
        fields = self.target.collection.shape.files
        return next((field for field in fields if name in self.target.get_list(field.name)), None)

    def hide(self, *keys: str) -> Record:
        self.target.hide(*keys)
        return self.target

    def unhide(self, *keys: str) -> Record:
        self.target.unhide(*keys)
        return self.target

    def with_custom_data(self, state: bool) -> Record:
        self.target.export_custom = state
        return self.target

    def ignore_email_visibility(self, state: bool) -> Record:
        self.target.show_email = state
        return self.target

    def ignore_unchanged_fields(self) -> Record:
        """Does nothing, since a save already writes only the columns that were set."""
        return self.target

    def expand(self) -> dict[str, Any]:
        return dict(self.target.expand or {})

    def set_expand(self, related: dict[str, Any]) -> None:
        self.target.expand = related

    def merge_expand(self, related: dict[str, Any]) -> None:
        for name, added in related.items():
            present = self.expand().get(name)
            merged = list({each.id: each for each in _listed(present) + _listed(added)}.values())
            several = isinstance(present, list) or isinstance(added, list)
            self.set_expand(self.expand() | {name: merged if several else present or added})

    def expanded_all(self, name: str) -> list[Record]:
        return _listed(self.expand().get(name))

    def expanded_one(self, name: str) -> Record | None:
        return next(iter(self.expanded_all(name)), None)

    def is_superuser(self) -> bool:
        return self.target.is_superuser

    def email(self) -> str:
        return self.get_string("email")

    def set_email(self, email: str) -> None:
        self.set("email", email)

    def email_visibility(self) -> bool:
        return self.get_bool("emailVisibility")

    def set_email_visibility(self, visible: bool) -> None:
        self.set("emailVisibility", visible)

    def verified(self) -> bool:
        return self.get_bool("verified")

    def set_verified(self, verified: bool) -> None:
        self.set("verified", verified)

    def token_key(self) -> str:
        return self.get_string("tokenKey")

    def set_token_key(self, key: str) -> None:
        self.set("tokenKey", key)

    def refresh_token_key(self) -> None:
        self.target.refresh_token_key()

    def set_password(self, password: str) -> None:
        self.set("password", password)

    def set_random_password(self) -> str:
        return self.target.set_random_password()

    def validate_password(self, password: str) -> bool:
        return self.target.check_password(password)

    def new_auth_token(self) -> str:
        return tokens.auth_token(self.target)

    def new_static_auth_token(self, nanoseconds: int) -> str:
        return tokens.static_token(self.target, nanoseconds // 10**9)

    def new_file_token(self) -> str:
        return tokens.file_token(self.target)

    def new_verification_token(self) -> str:
        return tokens.verification_token(self.target)

    def new_password_reset_token(self) -> str:
        return tokens.password_reset_token(self.target)

    def new_email_change_token(self, new_email: str) -> str:
        return tokens.email_change_token(self.target, new_email)


def _custom(value: Any) -> Any:
    """Converts a custom key's value to one that `withCustomData` can put in a response."""
    if isinstance(value, dict):
        return {key: _custom(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_custom(item) for item in value]
    return DateTime(value) if isinstance(value, datetime) else value


def _listed(related: Any) -> list[Record]:
    return list(related) if isinstance(related, list) else [related] if related else []


def _accessors(key: str) -> tuple[Any, Any]:
    def read(self: RecordView) -> str:
        return self.get_string(key)

    def write(self: RecordView, value: str) -> None:
        self.set(key, value)

    return read, write


class AuthRow(RecordView):
    """A record of `_otps`, `_mfas`, `_externalAuths` or `_authOrigins`, with its accessors."""

    collection_ref, set_collection_ref = _accessors("collectionRef")
    record_ref, set_record_ref = _accessors("recordRef")
    sent_to, set_sent_to = _accessors("sentTo")
    provider, set_provider = _accessors("provider")
    provider_id, set_provider_id = _accessors("providerId")
    fingerprint, set_fingerprint = _accessors("fingerprint")
    method, set_method = _accessors("method")

    @property
    def record(self) -> Record:
        return self.target

    def proxy_record(self) -> Record:
        return self.target

    def created(self) -> DateTime:
        return self.get_date_time("created")

    def updated(self) -> DateTime:
        return self.get_date_time("updated")

    def has_expired(self, nanoseconds: int) -> bool:
        return DateTime(datetime.now(UTC)).sub(self.created().target).value > nanoseconds
