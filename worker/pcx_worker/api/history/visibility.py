"""What history may show to one account: the rows and columns that it can read now."""

from collections.abc import Collection as Several

from pcx_worker.config.model import HistoryConfig
from pcx_worker.records.collection import Collection
from pcx_worker.records.fields import Field
from pcx_worker.records.filters.syntax import FilterError
from pcx_worker.records.query.access import permitted
from pcx_worker.records.record import Record
from pcx_worker.records.request_info import RequestInfo
from pcx_worker.runtime import Runtime
from pcx_worker.values.convert import to_text
from pcx_worker.values.wire import encode_stored


class Visibility:
    """An account that has SQL sees what SQL shows it. Any other is held to the read rules."""

    def __init__(self, runtime: Runtime, account: Record) -> None:
        self._app = runtime.app
        self._account = account
        exposure = runtime.reads.exposure if runtime.reads else None
        has_sql = exposure is not None and exposure.auth_collection_id == account.collection.id
        self._exposure = exposure if has_sql else None
        self._tables = {each.name: each for each in exposure.rules.tables} if exposure else {}
        self.settings = runtime.config.history if runtime.config else HistoryConfig()
        is_shared = has_sql and runtime.config is not None and runtime.config.snapshot is None
        self.sees_every_row = account.is_superuser or is_shared
        """Whether no row of a table that it can read is ever kept from it."""

    def fields(self, collection: Collection) -> list[Field]:
        """The fields that the account can read. None, if the table is closed to it."""
        if self._account.is_superuser:
            return collection.fields
        if self._exposure:
            table = self._tables.get(collection.name)
            names = {column.name for column in table.columns} if table else set()
            return [field for field in collection.fields if field.name in names]
        if None in (collection.list_rule, collection.view_rule) or collection.is_auth:
            return []
        return [field for field in collection.fields if not field.hidden]

    def rows(self, collection: Collection, ids: Several[str]) -> set[str]:
        """Those of the records that exist, and that the account can read."""
        if not (ids and self.fields(collection)):
            return set()
        if not (self._exposure or self.sees_every_row):
            # Both: a view rule alone may allow whoever knows an id, and history tells the ids.
            rules, info = {collection.list_rule, collection.view_rule}, RequestInfo(self._account)
            try:
                allowed = (
                    permitted(self._app, collection, ids, rule or "", info) for rule in rules
                )
                return set.intersection(*(each.ids() for each in allowed))
            except FilterError:
                return set()
        rows = collection.shape.table
        if not self.sees_every_row:
            assert self._exposure and self._exposure.policy
            rows = self._exposure.policy.tables[collection.id].rows(collection)
        with self._app.db.reading() as connection:
            found = connection.execute(
                f"SELECT id FROM {rows} WHERE id IN (SELECT value FROM json_each(:ids))",
                {"ids": encode_stored(list(ids)), "requester": self._account.id},
            )
            return {to_text(record_id) for (record_id,) in found}
