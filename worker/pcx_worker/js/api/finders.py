"""The app's methods that only read. When one finds nothing, it throws Go's `sql.ErrNoRows`."""

from collections.abc import Sequence
from typing import Any, TypeVar

from pcx_worker.access import tokens
from pcx_worker.app import App
from pcx_worker.errors import MissingError, OperationError
from pcx_worker.js.api.collection import CollectionView, cached_view, stored_collection
from pcx_worker.js.api.database import Select
from pcx_worker.js.api.record import AuthRow
from pcx_worker.js.engine.errors import UnsupportedError
from pcx_worker.js.engine.host import Host
from pcx_worker.js.engine.vm import Function
from pcx_worker.js.stdlib.data import plain
from pcx_worker.js.stdlib.sql import Dbx, Expression, joined
from pcx_worker.records.query.access import can_access
from pcx_worker.records.query.present import expand_records
from pcx_worker.records.record import Record
from pcx_worker.records.request_info import RequestInfo

T = TypeVar("T")


def _first(found: Sequence[T | None]) -> T:
    if not found or found[0] is None:
        raise MissingError("nothing was found")
    return found[0]


def _by_record(table: str) -> Any:
    def find(self: "Finders", record: Record) -> list[AuthRow]:
        return self.js_auth_rows(table, collectionRef=record.collection.id, recordRef=record.id)

    return find


def _by_collection(table: str) -> Any:
    def find(self: "Finders", collection: CollectionView) -> list[AuthRow]:
        return self.js_auth_rows(table, collectionRef=collection.target.id)

    return find


def _by_id(table: str) -> Any:
    def find(self: "Finders", row_id: str) -> AuthRow:
        return AuthRow(self.app.find_record(table, row_id))

    return find


class Finders(Host):
    def __init__(self, app: App) -> None:
        self.app = app

    def find_collection_by_name_or_id(self, key: str) -> Host:
        return CollectionView(self.app.collections.require(key), borrowed=True)

    def find_cached_collection_by_name_or_id(self, key: str) -> Host:
        return cached_view(self.app.collections.require(key))

    def find_all_collections(self, *types: str) -> list[Host]:
        wanted = (each for each in self.app.collections.all() if not types or each.type in types)
        return [CollectionView(each, borrowed=True) for each in wanted]

    def is_collection_name_unique(self, name: str, *excluded_ids: str) -> bool:
        others = (each for each in self.app.collections.all() if each.id not in excluded_ids)
        return bool(name) and all(each.name.lower() != name.lower() for each in others)

    def record_query(self, collection: Any) -> Select:
        return Select(self.app, stored_collection(self.app, collection))

    def find_record_by_id(
        self, collection: Any, record_id: str, *filters: Function | None
    ) -> Record:
        if any(filters):
            return _first(self.find_records_by_ids(collection, [record_id], *filters))
        return self.app.find_record(stored_collection(self.app, collection), record_id)

    def find_records_by_ids(
        self, collection: Any, ids: list[str], *filters: Function | None
    ) -> list[Record]:
        query = self.record_query(collection)
        query.where(Dbx().in_(f"{query.tables[0]}.id", *ids))
        for narrow in filter(None, filters):
            narrow(query)
        return query.js_records()

    def find_all_records(self, collection: Any, *conditions: Expression | None) -> list[Record]:
        return self.record_query(collection).where(joined("AND", conditions)).js_records()

    def count_records(self, collection: Any, *conditions: Expression | None) -> object:
        query = self.record_query(collection).select("count(*) AS total")
        return query.where(joined("AND", conditions)).js_rows()[0]["total"]

    def find_first_record_by_data(self, collection: Any, key: str, value: Any) -> Record:
        if not stored_collection(self.app, collection).field(key):
            raise OperationError(f"invalid or missing field {key}")
        query = self.record_query(collection).where(Dbx().hash_exp({key: value}))
        return _first(query.limit(1).js_records())

    def find_records_by_filter(
        self,
        collection: Any,
        text: str,
        sort: str,
        limit: int,
        offset: int,
        *params: dict[str, Any],
    ) -> list[Record]:
        values = {key: plain(value) for each in reversed(params) for key, value in each.items()}
        stored = stored_collection(self.app, collection)
        return self.app.find_records(stored, text, values, sort=sort, limit=limit, offset=offset)

    def find_first_record_by_filter(
        self, collection: Any, text: str, *params: dict[str, Any]
    ) -> Record:
        return _first(self.find_records_by_filter(collection, text, "", 1, 0, *params))

    def find_auth_record_by_email(self, collection: Any, email: str) -> Record:
        stored = stored_collection(self.app, collection)
        if not stored.is_auth:
            raise OperationError(f'"{stored.name}" is not an auth collection')
        return _first([self.app.find_account(stored, email)])

    def find_auth_record_by_token(self, token: str, *types: str) -> Record:
        if (record := tokens.find_by_token(self.app, token, *types)) is None:
            raise OperationError("missing, invalid or expired token")
        return record

    def can_access_record(self, record: Record, info: RequestInfo, rule: str | None) -> bool:
        return can_access(self.app, record, rule, info)

    def expand_record(self, record: Record, paths: list[str], fetch: Any) -> object:
        return self.expand_records([record], paths, fetch)

    def expand_records(self, records: list[Record], paths: list[str], fetch: Any) -> object:
        if fetch is not None:
            raise UnsupportedError("a fetch function for app.expandRecords")
        return expand_records(self.app, records, paths) if records else {}

    def js_auth_rows(self, table: str, **equal: str) -> list[AuthRow]:
        """Returns the matching rows of a system auth collection, newest first."""
        rows = self.app.find_all_by(table, **equal)[::-1]
        return [AuthRow(row) for row in sorted(rows, key=lambda row: row["created"], reverse=True)]

    find_all_otps_by_record = _by_record("_otps")
    find_all_mfas_by_record = _by_record("_mfas")
    find_all_external_auths_by_record = _by_record("_externalAuths")
    find_all_auth_origins_by_record = _by_record("_authOrigins")
    find_all_otps_by_collection = _by_collection("_otps")
    find_all_mfas_by_collection = _by_collection("_mfas")
    find_all_external_auths_by_collection = _by_collection("_externalAuths")
    find_all_auth_origins_by_collection = _by_collection("_authOrigins")
    find_otp_by_id = _by_id("_otps")
    find_mfa_by_id = _by_id("_mfas")
    find_auth_origin_by_id = _by_id("_authOrigins")

    def find_first_external_auth_by_expr(self, condition: Expression) -> AuthRow:
        return AuthRow(_first(self.find_all_records("_externalAuths", condition)))

    def has_table(self, name: str) -> bool:
        query = "SELECT 1 FROM sqlite_schema WHERE type IN ('table', 'view') AND lower(name) = ?"
        return bool(self.app.sql(query, [name.lower()]))

    def table_columns(self, table: str) -> list[str]:
        return [
            row["name"] for row in self.app.sql("SELECT name FROM pragma_table_info(?)", [table])
        ]

    def table_indexes(self, table: str) -> dict[str, str]:
        query = "SELECT name, sql FROM sqlite_schema WHERE type = 'index' AND tbl_name = ?"
        return {row["name"]: row["sql"] for row in self.app.sql(query, [table]) if row["sql"]}
