"""A collection, as migrations change it and hooks read it."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from pcx_worker.errors import OperationError
from pcx_worker.js.api.fields import FieldsList, field_json
from pcx_worker.js.api.structs import StructView, TypedSlice, fields_of, match_key_case
from pcx_worker.js.engine.coercion import converter
from pcx_worker.js.engine.host import names, view_of
from pcx_worker.js.stdlib.data import plain, to_string
from pcx_worker.js.stdlib.times import parse_date_time
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import Field
from pcx_worker.records.schema.indexes import parse_index
from pcx_worker.values.wire import decode_json

if TYPE_CHECKING:
    from pcx_worker.app import App

_VIEW_KEY = "javascript_twin"
_SCALARS = frozenset({"id", "name", "type", "system"})


def collection_json(data: Any) -> dict[str, Any]:
    """Returns a collection's JSON form, with its keys in the case that the worker reads."""
    given: dict[str, Any] = match_key_case(converter(dict[str, Any])(plain(data)), Collection)
    if isinstance(given.get("fields"), list):
        given["fields"] = [field_json(field) for field in given["fields"]]
    return given


class _Indexes(TypedSlice):
    def string(self) -> str:
        return to_string(self.target)


class CollectionView(StructView[Collection]):
    """A collection as scripts see it. The catalog's own is copied before a script can change it."""

    js_label = "collection"
    js_missing = names(
        "baseModel dbExport integrityChecks markAsNew markAsNotNew postScan rawOptions"
    )
    js_expected = (ValueError,)

    def __init__(self, target: Collection, *, borrowed: bool = False) -> None:
        super().__init__(target)
        self.borrowed = borrowed

    @property
    def js_identity(self) -> int:
        return id(self)

    def js_unwrap(self) -> object:
        return self

    def js_own(self) -> Collection:
        if self.borrowed:
            self.target, self.borrowed = self.target.copy(), False
        return self.target

    def js_keys(self) -> Iterable[str]:
        return fields_of(Collection)

    def js_get(self, key: str) -> object:
        if key in _SCALARS:
            return getattr(self.target, key)
        if key in ("created", "updated"):
            return parse_date_time(getattr(self.target, key))
        if key in fields_of(Collection):
            self.js_own()
        if key == "indexes":
            return _Indexes(self.target.indexes, str)
        return FieldsList(self.target) if key == "fields" else super().js_get(key)

    def js_set(self, key: str, value: Any) -> bool:
        collection = self.js_own()
        if key == "fields":
            collection.fields = converter(list[Field])(value)
            return True
        return super().js_set(key, value)

    def js_json(self) -> object:
        return self.target.export()

    def js_unmarshal(self, data: Any) -> None:
        try:
            self.js_own().update(collection_json(data))
        except ValueError as error:
            raise OperationError(f"json: cannot unmarshal {error}") from None

    def js_save(self, app: "App", *, validate: bool) -> None:
        collection = self.js_own()
        if stored := app.collections.get(collection.id):
            vars(stored).pop(_VIEW_KEY, None)
        app.save(collection, validate=validate)

    def is_new(self) -> bool:
        return self.target.is_new

    def is_auth(self) -> bool:
        return self.target.is_auth

    def is_view(self) -> bool:
        return self.target.is_view

    def is_base(self) -> bool:
        return self.target.type == "base"

    def pk(self) -> str:
        return self.target.id

    base_files_path = pk

    def last_saved_pk(self) -> str:
        return self.target.stored_id

    def table_name(self) -> str:
        return "_collections"

    def add_index(self, name: str, unique: bool, columns: str, where: str) -> None:
        self.js_own().add_index(name, columns, unique=unique, where=where)

    def remove_index(self, name: str) -> None:
        self.js_own().remove_index(name)

    def get_index(self, name: str) -> str:
        for statement in self.target.indexes:
            if (index := parse_index(statement)) and index.name.lower() == name.lower():
                return statement
        return ""

    def string(self) -> str:
        return to_string(self.js_json())

    def marshal_json(self) -> bytes:
        return self.string().encode()

    def unmarshal_json(self, text: bytes) -> None:
        self.js_unmarshal(decode_json(text))


@view_of(Collection)
def cached_view(collection: Collection) -> CollectionView:
    """Returns the view that all scripts share, as on PocketBase. It never changes the original."""
    if _VIEW_KEY not in vars(collection):
        vars(collection)[_VIEW_KEY] = CollectionView(collection, borrowed=True)
    view: CollectionView = vars(collection)[_VIEW_KEY]
    return view


def stored_collection(app: "App", given: object) -> Collection:
    """Returns the stored collection that a script gave as an object, a name or an id."""
    if isinstance(given, CollectionView):
        return app.collections.require(given.target)
    return app.collections.require(converter(str)(given))
