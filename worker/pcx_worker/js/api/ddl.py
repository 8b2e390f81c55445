"""The statements of `app.db()` that change tables and indexes."""

from pcx_worker.js.engine.host import Host
from pcx_worker.js.stdlib.sql import quote_name


class SchemaBuilder(Host):
    def new_query(self, text: str) -> Host:
        raise NotImplementedError

    def create_table(self, table: str, columns: dict[str, str], *options: str) -> Host:
        listed = ", ".join(f"{quote_name(name)} {kind}" for name, kind in sorted(columns.items()))
        return self.new_query(" ".join([f"CREATE TABLE {quote_name(table)} ({listed})", *options]))

    def rename_table(self, table: str, name: str) -> Host:
        return self._alter(table, f"RENAME TO {quote_name(name)}")

    def truncate_table(self, table: str) -> Host:
        return self.new_query(f"DELETE FROM {quote_name(table)}")

    def drop_table(self, table: str) -> Host:
        return self.new_query(f"DROP TABLE {quote_name(table)}")

    def add_column(self, table: str, column: str, kind: str) -> Host:
        return self._alter(table, f"ADD {quote_name(column)} {kind}")

    def rename_column(self, table: str, column: str, name: str) -> Host:
        return self._alter(table, f"RENAME COLUMN {quote_name(column)} TO {quote_name(name)}")

    def drop_column(self, table: str, column: str) -> Host:
        return self._alter(table, f"DROP COLUMN {quote_name(column)}")

    def create_index(self, table: str, name: str, *columns: str) -> Host:
        return self._index("INDEX", table, name, columns)

    def create_unique_index(self, table: str, name: str, *columns: str) -> Host:
        return self._index("UNIQUE INDEX", table, name, columns)

    def drop_index(self, _table: str, name: str) -> Host:
        return self.new_query(f"DROP INDEX {quote_name(name)}")

    def _alter(self, table: str, change: str) -> Host:
        return self.new_query(f"ALTER TABLE {quote_name(table)} {change}")

    def _index(self, kind: str, table: str, name: str, columns: tuple[str, ...]) -> Host:
        listed = ", ".join(map(quote_name, columns))
        return self.new_query(f"CREATE {kind} {quote_name(name)} ON {quote_name(table)} ({listed})")
