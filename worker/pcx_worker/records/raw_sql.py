"""SQL that an app writes itself."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import apsw

from pcx_worker.errors import OperationError
from pcx_worker.store.database import Database

Bindings = Sequence[Any] | Mapping[str, Any] | None
_QUERY = re.compile(r"(\s|--[^\n]*\n|/\*.*?\*/)*(select|with|values|explain)\b", re.I | re.S)
_TRANSACTION_CONTROL = re.compile(
    r"(\s|--[^\n]*\n|/\*.*?\*/)*(begin|commit|end|rollback(?!.*\bto\b))\b", re.I | re.S
)


def run(
    db: Database,
    statement: str,
    params: Bindings = None,
    *,
    after_write: Callable[[], object] | None = None,
) -> list[dict[str, Any]]:
    """Run a statement and return its rows. `after_write` runs in a write's transaction.

    A query does not take the write connection, so it never waits for a writer or the lock.
    """
    try:
        if not db.current and _QUERY.match(statement):
            try:
                with db.reading() as connection:
                    return _rows(connection, statement, params)
            except apsw.ReadOnlyError:
                pass
        with db.transaction() as transaction:
            rows = _rows(transaction.connection, statement, params)
            if after_write:
                after_write()
            return rows
    except (apsw.SQLError, apsw.ConstraintError, apsw.BindingsError) as error:
        raise OperationError(f"SQL failed: {error}") from error


def _rows(connection: apsw.Connection, statement: str, params: Bindings) -> list[dict[str, Any]]:
    cursor = connection.cursor()
    cursor.exec_trace = _refuse_transaction_control
    cursor.row_trace = _as_dictionary
    rows: list[Any] = cursor.execute(statement, params).fetchall()
    return rows


def _refuse_transaction_control(cursor: apsw.Cursor, statement: str, bindings: object) -> bool:
    if _TRANSACTION_CONTROL.match(statement):
        raise OperationError("use app.transaction() in place of BEGIN, COMMIT and ROLLBACK")
    return True


def _as_dictionary(cursor: apsw.Cursor, row: tuple[Any, ...]) -> dict[str, Any]:
    return {column[0]: value for column, value in zip(cursor.get_description(), row, strict=True)}
