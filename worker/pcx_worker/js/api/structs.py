"""Settings, options and fields as Go structs that JavaScript changes in place."""

import copy
from collections.abc import Iterable
from functools import cache
from types import NoneType
from typing import Any, TypeVar, get_args, get_origin

import msgspec
from msgspec import Struct
from msgspec.structs import FieldInfo

from pcx_worker.errors import OperationError
from pcx_worker.js.engine.coercion import converter, to_number
from pcx_worker.js.engine.containers import Slice
from pcx_worker.js.engine.errors import ArgumentError
from pcx_worker.js.engine.host import View, boxed, live, names, view_of
from pcx_worker.js.stdlib.data import plain, to_string
from pcx_worker.js.stdlib.times import Duration
from pcx_worker.records.auth_options import MFA, OTP, OAuth2, OAuth2Provider, TokenOptions
from pcx_worker.settings.model import Settings
from pcx_worker.values import convert, structs

S = TypeVar("S", bound=Struct)


@cache
def fields_of(kind: type[Struct]) -> dict[str, FieldInfo]:
    return {info.encode_name: info for info in msgspec.structs.fields(kind)}


def convert_for_field(value: Any, hint: Any, old: Any = None) -> Any:
    """Converts `value` as goja does to assign it to a Go field of this type that holds `old`."""
    choices = get_args(hint)
    if isinstance(hint, type) and issubclass(hint, Struct):
        # Copied whole, since its JSON form leaves out secrets.
        return copy.deepcopy(value) if isinstance(value, hint) else _struct(value, hint, old)
    if get_origin(hint) is list:
        items = converter(list[Any])(plain(value) if not isinstance(value, list) else value)
        return [convert_for_field(item, choices[0]) for item in items]
    if float in choices and value is not None:
        return convert.to_number(to_number(value))
    return None if value is None and NoneType in choices else converter(hint)(plain(value))


def _struct(value: Any, kind: type[S], old: S | None) -> S:
    """Builds a struct from an object. A key that the object lacks keeps its old value."""
    given = value if isinstance(value, dict) else converter(dict[str, Any])(plain(value))
    parts = {}
    for key, info in fields_of(kind).items():
        present = getattr(old, info.name, None)
        is_kept = old is not None and value is not None and key not in given
        parts[info.name] = (
            present if is_kept else convert_for_field(given.get(key), info.type, present)
        )
    return kind(**parts)


def match_key_case(data: Any, kind: Any) -> Any:
    """Respells JSON keys in the case that `kind` uses, since Go's decoder ignores case."""
    if isinstance(data, list) and get_origin(kind) is list:
        return [match_key_case(item, get_args(kind)[0]) for item in data]
    if not (isinstance(data, dict) and isinstance(kind, type) and issubclass(kind, Struct)):
        return data
    known = {key.lower(): info for key, info in fields_of(kind).items()}
    respelt = {}
    for key, value in data.items():
        info = known.get(key.lower())
        respelt[info.encode_name if info else key] = (
            match_key_case(value, info.type) if info else value
        )
    return respelt


class TypedSlice(Slice):
    def __init__(self, target: list[Any], item_type: Any) -> None:
        super().__init__(target)
        self.item_type = item_type

    def js_item(self, value: Any) -> object:
        return convert_for_field(value, self.item_type)


@view_of(Struct)
class StructView(View[S]):
    js_label = "options"
    js_missing = names("findRateLimitRule marshalJSON unmarshalJSON validate")

    def js_keys(self) -> Iterable[str]:
        return fields_of(type(self.target))

    def js_get(self, key: str) -> object:
        info = fields_of(type(self.target)).get(key)
        if info is None:
            return super().js_get(key)
        value = getattr(self.target, info.name)
        if isinstance(value, list):
            return TypedSlice(value, get_args(info.type)[0])
        if isinstance(value, dict | Struct):
            return live(value)
        return boxed(value) if NoneType in get_args(info.type) else value

    def js_set(self, key: str, value: Any) -> bool:
        info = fields_of(type(self.target)).get(key)
        if info is None:
            return super().js_set(key, value)
        try:
            old = getattr(self.target, info.name)
            setattr(self.target, info.name, convert_for_field(value, info.type, old))
        except ArgumentError as error:
            raise ArgumentError(f"{key}: {error}") from None
        return True

    def js_unmarshal(self, data: Any) -> None:
        try:
            structs.patch(self.target, match_key_case(data or {}, type(self.target)))
        except (ValueError, TypeError) as error:
            raise OperationError(f"json: cannot unmarshal {error}") from None


@view_of(OTP, MFA, TokenOptions)
class TimedView(StructView[OTP | MFA | TokenOptions]):
    def duration_time(self) -> Duration:
        return Duration(self.target.duration * 10**9)


@view_of(OAuth2)
class OAuth2View(StructView[OAuth2]):
    def get_provider_config(self, name: str) -> list[object]:
        found = [provider for provider in self.target.providers if provider.name == name]
        return [found[0], True] if found else [OAuth2Provider(), False]


@view_of(Settings)
class SettingsView(StructView[Settings]):
    js_label = "settings"
    js_missing = names("dbExport lastSavedPK markAsNew markAsNotNew postScan postValidate")

    def js_json(self) -> object:
        return self.target.export()

    def clone(self) -> Settings:
        return self.target.copy()

    def merge(self, other: Settings) -> None:
        self.target.update(msgspec.to_builtins(other))

    def string(self) -> str:
        return to_string(self.js_json())

    def marshal_json(self) -> bytes:
        return self.string().encode()

    def table_name(self) -> str:
        return "_params"

    def pk(self) -> str:
        return "settings"

    def is_new(self) -> bool:
        return False
