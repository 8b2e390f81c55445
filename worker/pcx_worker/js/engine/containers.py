"""Dictionaries, lists and bytes as Go's maps and slices: JavaScript changes them in place."""

from collections.abc import Iterable
from typing import Any

from pcx_worker.js.engine.coercion import to_integer
from pcx_worker.js.engine.errors import ArgumentError
from pcx_worker.js.engine.host import UNDEFINED, Host, View, live, stringified, view_of

MAX_GAP = 100_000


@view_of(dict)
class Map(View[dict[str, Any]]):
    def js_keys(self) -> Iterable[str]:
        return self.target

    def js_get(self, key: str) -> object:
        return live(self.target.get(key, UNDEFINED))

    def js_set(self, key: str, value: Any) -> bool:
        self.target[key] = value
        return True

    def js_delete(self, key: str) -> bool:
        self.target.pop(key, None)
        return True

    def js_json(self) -> object:
        return {key: stringified(value) for key, value in self.target.items()}


class Indexed(Host):
    """A host object that JavaScript treats as an array."""

    js_kind = "slice"

    def js_items(self) -> Any:
        raise NotImplementedError

    def js_keys(self) -> Iterable[str]:
        return map(str, range(len(self.js_items())))

    def js_get(self, key: str) -> object:
        items = self.js_items()
        if key == "length":
            return len(items)
        if key.isdecimal():
            return self.js_shown(items[int(key)]) if int(key) < len(items) else UNDEFINED
        return super().js_get(key)

    def js_shown(self, item: object) -> object:
        return live(item)

    def js_json(self) -> object:
        return [stringified(self.js_shown(item)) for item in self.js_items()]


@view_of(list, tuple)
class Slice(Indexed, View[list[Any]]):
    def js_items(self) -> list[Any]:
        return self.target

    def js_item(self, value: Any) -> object:
        """Converts `value` to an element. Null gives the zero value, which also fills gaps."""
        return value

    def js_set(self, key: str, value: Any) -> bool:
        if key == "length":
            self._grow(length := to_integer(value))
            del self.target[length:]
        elif key.isdecimal():
            item = self.js_item(value)
            self._grow(int(key))
            self.target[int(key) : int(key) + 1] = [item]
        else:
            return False
        return True

    def js_delete(self, key: str) -> bool:
        return True

    def _grow(self, length: int) -> None:
        # One call fills the gap, and nothing could stop it on its way.
        if not 0 <= length <= len(self.target) + MAX_GAP:
            raise ArgumentError(f"invalid array length {length}")
        self.target.extend(self.js_item(None) for _ in range(length - len(self.target)))


@view_of(bytes)
class Bytes(Indexed, View[bytes]):
    def js_items(self) -> bytes:
        return self.target

    def js_json(self) -> object:
        return list(self.target)
