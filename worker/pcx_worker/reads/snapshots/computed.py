"""Columns that a query works out from the account's rows of their table, where they are NULL."""

import apsw

from pcx_worker.config import ConfigError
from pcx_worker.reads.snapshots.filters import check_expression
from pcx_worker.reads.sql.messages import Rejected, TableShape
from pcx_worker.reads.sql.mirror import Mirror
from pcx_worker.reads.sql.policy import MAX_SQL_BYTES
from pcx_worker.store.sql import quote


def view_of(table: TableShape, expressions: dict[str, str], key: str) -> str:
    """SQL for a TEMP view that stands in for the table on a snapshot. Raises ConfigError.

    It runs on the private copy, so no expression can reach a hidden row.
    """
    name, mirror = quote(table.name), Mirror([table], MAX_SQL_BYTES)
    values = {column.name: quote(column.name) for column in table.columns}
    for column, expression in expressions.items():
        computed = f"coalesce({quote(column)}, (\n{expression}\n))"
        try:
            check_expression(expression)
            if column not in values:
                raise Rejected(f"{table.name} has no such column in tables")
            mirror.vet(f"SELECT 1 FROM {name} WHERE {computed}", [])
        except (Rejected, apsw.Error) as error:
            remedy = f"Write one expression that reads only {table.name}, with no parameter."
            raise ConfigError(f"{key}.{column}", f"{str(error).rstrip('.')}. {remedy}") from None
        values[column] = f"{computed} AS {quote(column)}"
    return (
        f"CREATE TEMP VIEW {name} AS WITH {name} AS NOT MATERIALIZED (SELECT * FROM main.{name}) "
        f"SELECT {', '.join(values.values())} FROM {name}"
    )
