"""Host objects: Python objects that JavaScript holds by reference.

PocketBase hands Go values to JavaScript by reference. A `Host` does the same for a Python value:
its public methods, properties and annotated attributes appear under their Go-style names, and the
members whose names start with `js_` answer everything else that JavaScript can ask of an object.
"""

import inspect
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, Final, Generic, Literal, TypeVar, get_origin, get_type_hints

from pcx_worker.js.engine.coercion import Converter, Signature, converter
from pcx_worker.js.engine.errors import UnsupportedError

T = TypeVar("T")
V = TypeVar("V", bound="Callable[[Any], Host]")

UNDEFINED: Final = object()
_ACRONYMS = {
    word.lower(): word
    for word in (
        *("DB", "DST", "FS", "IP", "JSON", "JWT", "MFA", "MFAs", "OAuth2"),
        *("OTP", "OTPs", "PK", "TLS", "URI", "URL"),
    )
}


def js_name(name: str) -> str:
    first, *rest = name.rstrip("_").split("_")
    return first + "".join(_ACRONYMS.get(word) or word.capitalize() for word in rest)


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


@dataclass(frozen=True, slots=True)
class Boxed:
    """A Go pointer to a scalar, which JavaScript sees as an object: an empty one is truthy."""

    value: str | float | bool


def boxed(value: str | float | bool | None) -> Boxed | None:
    return None if value is None else Boxed(value)


class Host:
    js_kind: ClassVar[Literal["object", "slice", "function"]] = "object"
    """JavaScript can call one of the kind `function`, which runs its method `func`."""
    js_label: ClassVar[str] = "object"
    """What an error calls it."""
    js_missing: ClassVar[frozenset[str]] = frozenset()
    """Members that it has on PocketBase and not here. Reading one raises."""
    js_expected: ClassVar[tuple[type[Exception], ...]] = ()
    """Exceptions of its methods that are the script's mistake, not the server's."""
    js_continuation: ClassVar[str | None] = None
    """The method that runs the rest of a chain. Its time does not count as the script's."""

    @classmethod
    def js_lacks(cls, key: str) -> bool:
        return key in cls.js_missing

    @property
    def js_identity(self) -> int:
        """A constant number. Hosts of one class that share it are one JavaScript object."""
        return id(self)

    def js_unwrap(self) -> object:
        """Returns what Python receives when JavaScript passes this object back."""
        return self

    def js_keys(self) -> Iterable[str]:
        return members(type(self)).fields

    def js_get(self, key: str) -> object:
        if attribute := members(type(self)).fields.get(key):
            return live(getattr(self, attribute))
        if self.js_lacks(key):
            raise UnsupportedError(f"{self.js_label}.{key}")
        return UNDEFINED

    def js_set(self, key: str, value: Any) -> bool:
        known = members(type(self))
        if self.js_lacks(key):
            raise UnsupportedError(f"{self.js_label}.{key}")
        if key not in known.fields:
            return False
        if key not in known.setters:
            raise UnsupportedError(f"assigning to {self.js_label}.{key}")
        setattr(self, known.fields[key], known.setters[key](value))
        return True

    def js_delete(self, key: str) -> bool:
        return False

    def js_text(self) -> str | None:
        """`String(object)`, or None for JavaScript's default."""
        string = getattr(self, "string", None)
        return string() if string and not members(type(self)).methods["string"].arity else None

    def js_json(self) -> object:
        """The plain data that `JSON.stringify` writes."""
        return {key: stringified(self.js_get(key)) for key in self.js_keys()}

    def export(self) -> object:
        """The data that goes into a response or a JSON field."""
        return self.js_json()

    def js_load(self, data: dict[str, Any] | None) -> None:
        for key, value in (data or {}).items():
            self.js_set(key, value)


class View(Host, Generic[T]):
    """A host object that wraps one of the worker's own objects."""

    def __init__(self, target: T) -> None:
        self.target = target

    @property
    def js_identity(self) -> int:
        return id(self.target)

    def js_unwrap(self) -> object:
        return self.target


_views: dict[type, Callable[[Any], Host]] = {}


def view_of(*kinds: type) -> Callable[[V], V]:
    """Show every instance of `kinds` to JavaScript through the decorated class or function."""

    def register(view: V) -> V:
        _views.update(dict.fromkeys(kinds, view))
        _view_for.cache_clear()
        return view

    return register


@cache
def _view_for(kind: type) -> Callable[[Any], Host] | None:
    return next((_views[base] for base in kind.__mro__ if base in _views), None)


def as_host(value: object) -> Host:
    if isinstance(value, Host):
        return value
    kind: type = type(value)
    if view := _view_for(kind):
        return view(value)
    what = "a function" if callable(value) else f"a Python {kind.__name__}"
    raise UnsupportedError(f"{what} as a stored or returned value")


def live(value: object) -> object:
    """Passes a list or a dictionary by reference. Without this, JavaScript gets a copy."""
    return as_host(value) if isinstance(value, dict | list) else value


def stringified(value: object) -> object:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Boxed):
        return value.value
    return as_host(value).js_json()


@dataclass(frozen=True, slots=True)
class Members:
    methods: dict[str, Signature]
    fields: dict[str, str]
    """Python's attribute for each of JavaScript's names."""
    setters: dict[str, Converter]


_members: dict[type, Members] = {}


def members(kind: type[Host]) -> Members:
    return _members.get(kind) or _members.setdefault(kind, _find_members(kind))


def _find_members(kind: type[Host]) -> Members:
    def public(name: str) -> bool:
        return not name.startswith(("_", "js_")) and name not in ("export", "target")

    found = Members({}, {}, {})
    for name, hint in get_type_hints(kind).items():
        if public(name) and get_origin(hint) is not ClassVar:
            found.fields[js_name(name)] = name
            found.setters[js_name(name)] = converter(hint)
    declared = {name: item for base in kind.__mro__[::-1] for name, item in vars(base).items()}
    for name, item in declared.items():
        if public(name) and isinstance(item, property):
            found.fields[js_name(name)] = name
            if item.fset:
                found.setters[js_name(name)] = Signature(item.fset).convert_one
        elif public(name) and inspect.isfunction(item):
            found.methods[js_name(name)] = Signature(item)
    return found
