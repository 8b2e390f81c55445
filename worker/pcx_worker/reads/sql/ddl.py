"""SQL text for the exposed part of a table."""

from pcx_worker.reads.sql.messages import TableShape
from pcx_worker.store.sql import quote


def column_list(table: TableShape) -> str:
    return ", ".join(quote(column.name) for column in table.columns)


def create_table(table: TableShape, schema: str) -> str:
    columns = ", ".join(
        f"{quote(column.name)} {column.type} COLLATE {quote(column.collation)}"
        for column in table.columns
    )
    return f"CREATE TABLE {schema}.{quote(table.name)} ({columns})"


def shadowing_view(table: TableShape, access: str = "") -> str:
    """A TEMP view of the table's own name, which then stands for it in every statement."""
    name = quote(table.name)
    return (
        f"DROP VIEW IF EXISTS temp.{name};"
        f"CREATE TEMP VIEW {name} AS SELECT {column_list(table)} FROM main.{name} {access}"
    )
