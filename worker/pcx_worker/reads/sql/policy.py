"""What a statement may do: the function allowlist, the authorizer and SQLite's limits."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import apsw

from pcx_worker.reads.sql.fold import fold_value, sort_key
from pcx_worker.reads.sql.messages import TableShape

NOT_READ_ONLY = "statement is not read-only"
TABLE_FUNCTIONS = ("json_each", "json_tree")


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


CLOCK_FUNCTIONS = _names(
    "current_date current_time current_timestamp date datetime julianday strftime time timediff "
    "unixepoch"
)
RANDOM_FUNCTIONS = _names("random randomblob")
FUNCTIONS = (
    CLOCK_FUNCTIONS
    | RANDOM_FUNCTIONS
    | _names(
        """
        avg count group_concat max median min percentile percentile_cont percentile_disc string_agg
        sum total
        abs acos acosh asin asinh atan atan2 atanh ceil ceiling cos cosh degrees exp floor ln log
        log10 log2 mod pi pow power radians round sign sin sinh sqrt tan tanh trunc
        char concat concat_ws fold format glob hex instr length like lower ltrim octet_length printf
        quote replace rtrim sort_key substr substring trim unhex unicode unistr unistr_quote upper
        zeroblob
        coalesce if ifnull iif likelihood likely nullif sqlite_version typeof unlikely
        -> ->> json json_array json_array_insert json_array_length json_error_position json_extract
        json_group_array json_group_object json_insert json_object json_patch json_pretty json_quote
        json_remove json_replace json_set json_type json_valid
        jsonb jsonb_array jsonb_array_insert jsonb_extract jsonb_group_array jsonb_group_object
        jsonb_insert jsonb_object jsonb_patch jsonb_remove jsonb_replace jsonb_set
        cume_dist dense_rank first_value lag last_value lead nth_value ntile percent_rank rank
        row_number
        """
    )
)

MAX_SQL_BYTES = 65_536
_LIMITS = {
    apsw.SQLITE_LIMIT_ATTACHED: 0,
    apsw.SQLITE_LIMIT_COLUMN: 256,
    apsw.SQLITE_LIMIT_COMPOUND_SELECT: 50,
    apsw.SQLITE_LIMIT_EXPR_DEPTH: 100,
    apsw.SQLITE_LIMIT_SQL_LENGTH: MAX_SQL_BYTES,
}


def harden(connection: apsw.Connection) -> None:
    """Sets up a connection that runs clients' statements or filters."""
    # Without this, a misspelt "column" would be a string.
    connection.config(apsw.SQLITE_DBCONFIG_DQS_DML, 0)
    # A plan that was checked once must not change with the bound values.
    connection.config(apsw.SQLITE_DBCONFIG_ENABLE_QPSG, 1)


class Guard:
    """Restricts a connection to reading the given columns, except inside `lifted`."""

    def __init__(
        self, connection: apsw.Connection, tables: Iterable[TableShape], max_value_bytes: int
    ) -> None:
        self.refusal = ""
        """Why the authorizer last said no, in the words used for a name that does not exist."""
        self.functions: set[str] = set()
        self.allowed = FUNCTIONS
        self.trusting = False
        self._connection = connection
        self._columns = {table.name: {column.name for column in table.columns} for table in tables}
        self._limits = _LIMITS | {apsw.SQLITE_LIMIT_LENGTH: max_value_bytes}
        self._original = {name: connection.limit(name, to) for name, to in self._limits.items()}
        harden(connection)
        connection.create_scalar_function("fold", fold_value, 1, deterministic=True)
        connection.create_scalar_function("sort_key", sort_key, 1, deterministic=True)
        connection.drop_modules(TABLE_FUNCTIONS)
        connection.authorizer = self._authorize

    @contextmanager
    def lifted(self) -> Iterator[None]:
        """Suspends the authorizer and SQLite's limits, for the runner's own statements."""
        self._set(self._original, trusting=True)
        try:
            yield
        finally:
            self._set(self._limits, trusting=False)

    def _set(self, limits: dict[int, int], *, trusting: bool) -> None:
        self.trusting = trusting
        for name, value in limits.items():
            self._connection.limit(name, value)

    def _authorize(self, action: int, first: str | None, second: str | None, *_: str | None) -> int:
        refusal = "" if self.trusting else self._objection(action, first or "", second or "")
        self.refusal = self.refusal or refusal
        return apsw.SQLITE_DENY if refusal else apsw.SQLITE_OK

    def _objection(self, action: int, table: str, name: str) -> str:
        if action in (apsw.SQLITE_SELECT, apsw.SQLITE_RECURSIVE):
            return ""
        if action == apsw.SQLITE_FUNCTION:
            self.functions.add(name.lower())
            return "" if name.lower() in self.allowed else f"no such function: {name}"
        if action != apsw.SQLITE_READ:
            return NOT_READ_ONLY
        # With no column, `table` may as well be a CTE. The check of the bytecode tells.
        if not name or name in self._columns.get(table, ()):
            return ""
        if table in self._columns:
            return f"no such column: {name.lower()}"
        return "" if table in TABLE_FUNCTIONS else f"no such table: {table}"
