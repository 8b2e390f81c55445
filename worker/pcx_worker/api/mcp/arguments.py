"""A tool's arguments: their JSON schema, and reading them as real clients send them."""

from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import inspect

from pcx_worker.values.wire import decode_json

T = TypeVar("T", bound=msgspec.Struct)

_PYTHON_TYPES: dict[type[inspect.Type], tuple[type, ...]] = {
    inspect.BoolType: (bool,),
    inspect.IntType: (int,),
    inspect.FloatType: (int, float),
    inspect.ListType: (list,),
    inspect.DictType: (dict,),
    inspect.StructType: (dict,),
}


def read_arguments(given: object, kind: type[T]) -> T:
    """Raises msgspec.ValidationError, which names the argument at fault."""
    return msgspec.convert(_as_declared({} if given is None else given, _type_of(kind)), kind)


def schema_of(kind: type[msgspec.Struct]) -> dict[str, Any]:
    """The schema in its plainest form: no `$ref`, which not every client follows."""
    components = msgspec.json.schema_components([kind], ref_template="{name}")[1]

    def plain(node: Any) -> Any:
        if isinstance(node, list):
            return [plain(item) for item in node]
        if not isinstance(node, dict):
            return node
        if "$ref" in node:
            return plain(components[node["$ref"]])
        # Some clients take an object that lists no properties for one that may have none.
        is_free = node.get("type") == "object" and "additionalProperties" not in node
        written = {key: plain(value) for key, value in node.items()}
        return written | {"additionalProperties": True} if is_free else written

    schema = plain(components[kind.__name__])
    return {key: schema[key] for key in ("type", "properties", "required", "additionalProperties")}


@cache
def _type_of(kind: type[msgspec.Struct]) -> inspect.Type:
    return inspect.type_info(kind)


def _as_declared(value: object, declared: inspect.Type) -> object:
    """Mends a value whose type is not the declared one, where its meaning is beyond doubt."""
    options = _options(declared)
    takes_text = any(isinstance(option, inspect.StrType) for option in options)
    if isinstance(value, str):
        value = _from_json_text(value, options, takes_text=takes_text)
    elif type(value) is int and takes_text and len(options) == 1:
        return str(value)
    for option in options:
        if isinstance(option, inspect.ListType):
            if isinstance(value, list):
                return [_as_declared(item, option.item_type) for item in value]
            is_of_text = isinstance(option.item_type, inspect.StrType)
            if isinstance(value, str) and is_of_text and not takes_text:
                return [value]
        if isinstance(option, inspect.StructType) and isinstance(value, dict):
            return _members_as_declared(value, option)
    return value


def _members_as_declared(given: dict[str, Any], struct: inspect.StructType) -> dict[str, Any]:
    fields = {field.encode_name: field for field in struct.fields}
    members = {}
    for name, value in given.items():
        field = fields.get(name)
        # Some models give null, or empty text, for each argument that they leave out.
        if value is None or (value == "" and field and not field.required):
            continue
        members[name] = _as_declared(value, field.type) if field else value
    return members


def _from_json_text(text: str, options: list[inspect.Type], *, takes_text: bool) -> object:
    wanted = [kind for option in options for kind in _PYTHON_TYPES.get(type(option), ())]
    # Where text is allowed too, "5" stays text. Only a list or an object is taken out of it.
    wanted = [kind for kind in wanted if kind in (list, dict) or not takes_text]
    if wanted:
        with suppress(ValueError):
            if type(decoded := decode_json(text)) in wanted:
                return decoded
    return text


def _options(declared: inspect.Type) -> list[inspect.Type]:
    if isinstance(declared, inspect.Metadata):
        return _options(declared.type)
    if isinstance(declared, inspect.UnionType):
        return [option for each in declared.types for option in _options(each)]
    return [declared]
