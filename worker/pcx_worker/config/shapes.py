"""Turns parsed JSON into the model's sections.

msgspec's own conversion hides dictionary keys in its error paths and offers no remedy.
"""

import json
from types import UnionType
from typing import Annotated, Any, Literal, get_args, get_origin

from msgspec.structs import fields

from pcx_worker.config.errors import ConfigError, suggest
from pcx_worker.config.model import LINES, Between, Section

_WANTED = {
    bool: "true or false",
    int: "a whole number, without quotes",
    float: "a number, without quotes",
    str: "text in double quotes",
    list: "a list, like [...]",
    dict: "an object, like {...}",
}


def convert(value: object, shape: Any, key: str) -> Any:
    origin, arguments = get_origin(shape), get_args(shape)
    if shape is Any:
        return value
    if origin is UnionType:
        return convert(value, arguments[0], key)
    if origin is Annotated and arguments[1] is LINES:
        lines = convert(value, list[str], key) if type(value) is list else [value]
        return "\n".join(_expect(line, str, key) for line in lines)
    if origin is Annotated:
        return _within(convert(value, arguments[0], key), arguments[1], key)
    if origin is Literal:
        return _one_of(value, arguments, key)
    if origin is list:
        # Go writes an empty list as null.
        items = _expect([] if value is None else value, list, key)
        return [convert(item, arguments[0], f"{key}[{i}]") for i, item in enumerate(items)]
    if origin is dict:
        entries = _expect(value, dict, key).items()
        return {
            _expect(name, str, key): convert(item, arguments[1], f"{key}.{name}")
            for name, item in entries
        }
    if issubclass(shape, Section):
        return _section(_expect(value, dict, key), shape, key)
    return _expect(value, shape, key)


def _section(given: dict[str, object], shape: type[Section], key: str) -> Section:
    prefix = f"{key}." if key else ""
    known = {field.encode_name: field for field in fields(shape)}
    for name in given:
        if name not in known:
            guess = suggest(name, known)
            remedy = f'Did you mean "{guess}"?' if guess else f"Use one of: {', '.join(known)}."
            raise ConfigError(prefix + name, f"unknown key. {remedy}")
    values = {}
    for name, field in known.items():
        value = given.get(name)
        if not _means_default(value, field.type):
            values[field.name] = convert(value, field.type, prefix + name)
        elif field.required:
            raise ConfigError(prefix + name, "this key is required. Add it with a value.")
    return shape(**values)


def _means_default(value: object, shape: Any) -> bool:
    if get_origin(shape) is Annotated and type(value) is int and value == 0:
        return bool(get_args(shape)[1].zero_is_default)
    return value is None or (value == "" and (shape is str or get_origin(shape) is Literal))


def _expect(value: Any, kind: type, key: str) -> Any:
    if type(value) is not kind and not (kind is float and type(value) is int):
        raise ConfigError(key, f"found {_shown(value)}. Write {_WANTED[kind]}.")
    if isinstance(value, str) and any(c == "\0" or "\ud800" <= c <= "\udfff" for c in value):
        raise ConfigError(key, f"{_shown(value)} holds an invalid character. Remove it.")
    return value


def _within(number: float, bounds: Between, key: str) -> float:
    if not bounds.low <= number <= bounds.high:
        remedy = f"Use a value from {bounds.low} to {bounds.high}."
        raise ConfigError(key, f"{_shown(number)} is out of range. {remedy}")
    return number


def _one_of(value: object, choices: tuple[object, ...], key: str) -> object:
    if not any(type(value) is type(choice) and value == choice for choice in choices):
        listed = " or ".join(_shown(choice) for choice in choices if choice != "")
        raise ConfigError(key, f"found {_shown(value)}. Write {listed}.")
    return value


def _shown(value: object) -> str:
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    text = json.dumps(value)
    return text if len(text) <= 60 else text[:57] + "..."
