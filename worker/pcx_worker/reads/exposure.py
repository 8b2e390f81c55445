"""Works out what SQL and search expose, from the config and the current schema."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from msgspec import Struct

from pcx_worker.config import ConfigError, ContextConfig
from pcx_worker.config.model import TableSeriesConfig
from pcx_worker.config.sets import Sets
from pcx_worker.log import log
from pcx_worker.reads.describe import describe_tables
from pcx_worker.reads.policy import build_policy
from pcx_worker.reads.search.definition import SearchIndex, define_index
from pcx_worker.reads.snapshots.filters import Filter, FilterCompiler
from pcx_worker.reads.sql.messages import Rules, SeriesShape, TableShape
from pcx_worker.reads.tables import Report, StoredSchema
from pcx_worker.records.catalog import Catalog
from pcx_worker.records.filters.policy import Policy, TablePolicy
from pcx_worker.store.database import Database


class Exposure(Struct, frozen=True):
    """The exposed tables, filters and search indexes, for one version of the schema."""

    auth_collection_id: str
    rules: Rules
    description: list[dict[str, Any]]
    filters: dict[str, Filter]
    indexes: dict[str, SearchIndex]
    policy: Policy | None = None


class ExposureCache:
    """Keeps the Exposure in step with the schema.

    At start-up, a config that does not fit the schema is an error. After a later change of schema,
    the parts that no longer fit are logged and left out.
    """

    def __init__(
        self, db: Database, catalog: Catalog, config: ContextConfig, *, migrating: bool = False
    ) -> None:
        """While `migrating`, the schema may not fit the config yet, and nothing is reported."""
        self._later: Report = _ignore if migrating else _warn
        self._db = db
        self._catalog = catalog
        self._config = config
        self._mutex = threading.Lock()
        self._collections: object = catalog.schema()
        try:
            self._exposure = self._read(_ignore if migrating else _raise)
        except ConfigError as error:
            raise error.in_file(config.source) from None

    def current(self) -> Exposure:
        if self._catalog.schema() is not self._collections:
            self.reload()
        return self._exposure

    def reload(self) -> None:
        with self._mutex:
            collections = self._catalog.schema()
            exposure = self._read(self._later)
            if (old := self._exposure.policy) and exposure.policy:
                # A collection that was renamed must not slip out from under the policy.
                for key in old.tables.keys() - exposure.policy.tables.keys():
                    exposure.policy.tables[key] = TablePolicy(old.tables[key].columns)
            # Runners and snapshots stay warm for as long as the object stays the same.
            if exposure != self._exposure:
                self._exposure = exposure
            self._collections = collections

    def _read(self, report: Report) -> Exposure:
        with self._db.reading() as connection:
            connection.execute("SAVEPOINT exposure")
            try:
                return resolve(StoredSchema(connection), self._config, report)
            finally:
                connection.execute("RELEASE exposure")


def resolve(schema: StoredSchema, config: ContextConfig, report: Report) -> Exposure:
    """The exposure of one schema. What does not fit it is reported and left out."""
    auth_collection_id = ""
    with _reporting(report):
        auth_collection_id = schema.collection(config.auth_collection, "auth", "authCollection").id
    tables = _shapes(schema, config.tables, "tables", report)
    filters: dict[str, Filter] = {}
    series = []
    compiler = policy = None
    if snapshot := config.snapshot:
        hidden = _shapes(schema, snapshot.policy_tables, "snapshot.policyTables", report)
        compiler = FilterCompiler(
            tables | hidden, config.tables | snapshot.policy_tables, Sets(snapshot.sets)
        )
        for name in snapshot.sets:
            with _reporting(report):
                compiler.compile_set(name)
        for name, table in tables.items():
            with _reporting(report):
                key = f"snapshot.filters.{name}"
                filters[table.name] = compiler.compile(table, snapshot.filters[name], key)
        for name in sorted(snapshot.series.keys() & tables.keys()):
            with _reporting(report):
                if tables[name].name in filters:
                    series.append(_series(tables[name], snapshot.series[name], name))
        readable = {table.name: table for table in (tables | hidden).values()}
        policy = build_policy(schema, config, auth_collection_id, filters, [*readable.values()])
        tables = {name: table for name, table in tables.items() if table.name in filters}
    exposed = tuple(sorted(tables.values(), key=lambda table: table.name))
    indexes = {}
    for alias, index in config.search.indexes.items() if config.search else ():
        with _reporting(report):
            indexes[alias] = define_index(alias, index, schema, exposed, filters, compiler)
    return Exposure(
        auth_collection_id,
        Rules(exposed, schema.version, config.max_rows, config.max_bytes, tuple(series)),
        describe_tables(exposed, schema),
        filters,
        indexes,
        policy,
    )


def _shapes(
    schema: StoredSchema, listed: dict[str, list[str]], section: str, report: Report
) -> dict[str, TableShape]:
    shapes = {}
    for name, columns in listed.items():
        with _reporting(report):
            shapes[name] = schema.shape(name, columns, f"{section}.{name}", report)
    return shapes


def _series(table: TableShape, config: TableSeriesConfig, name: str) -> SeriesShape:
    columns, found = {column.name.lower(): column for column in table.columns}, []
    for part, kind in (
        ("within", ""),
        ("order", "NUMERIC"),
        ("changes", "JSON"),
        ("whole", "JSON"),
    ):
        key, column = f"snapshot.series.{name}.{part}", columns.get(getattr(config, part).lower())
        if column is None:
            raise ConfigError(key, f"SQL cannot read it. Name a column of tables.{name}.")
        if kind and column.type != kind:
            raise ConfigError(key, f"name a {'json' if kind == 'JSON' else 'number'} field.")
        found.append(column.name)
    return SeriesShape(table.name, *found)


@contextmanager
def _reporting(report: Report) -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        report(error)


def _raise(error: ConfigError) -> None:
    raise error


def _ignore(error: ConfigError) -> None:
    return


def _warn(error: ConfigError) -> None:
    log.warning("left out of SQL and search after a schema change", cause=str(error))
