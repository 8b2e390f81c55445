"""Finds what a prepared statement opens, including `USING` joins that the authorizer misses."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import apsw

from pcx_worker.reads.sql.messages import Params

Root = tuple[int, int]
"""A database's number on the connection, and a page in it."""

MAIN, TEMP = 0, 1


@dataclass(slots=True)
class Opened:
    roots: set[Root] = field(default_factory=set)
    auto_indexed: set[Root] = field(default_factory=set)
    virtual_tables: set[str] = field(default_factory=set)


def opened_by(connection: apsw.Connection, sql: str, params: Params) -> Opened:
    opened = Opened()
    cursors: dict[int, Root] = {}
    filling_index = False
    for _, opcode, p1, p2, p3, p4, *_ in _instructions(connection, sql, params):
        if opcode in ("OpenRead", "ReopenIdx", "OpenWrite"):
            cursors[p1] = p3, p2
            opened.roots.add((p3, p2))
        elif opcode == "VOpen":
            opened.virtual_tables.add(p4)
        elif opcode == "OpenAutoindex":
            filling_index = True
        elif filling_index and opcode in ("Rewind", "Yield"):
            filling_index = False
            if opcode == "Rewind" and p1 in cursors:
                opened.auto_indexed.add(cursors[p1])
    return opened


def _instructions(connection: apsw.Connection, sql: str, params: Params) -> Iterator[Any]:
    cursor = connection.execute(sql, params, explain=1, can_cache=False)
    while True:
        try:
            yield next(cursor)
        except UnicodeDecodeError:
            # EXPLAIN shows a blob literal as text. Loading a constant opens nothing.
            continue
        except StopIteration:
            return


def table_function_handles(connection: apsw.Connection) -> set[str]:
    """How `json_each` and `json_tree` appear in this connection's bytecode."""
    return opened_by(connection, "SELECT 1 FROM json_each(1), json_tree(1)", []).virtual_tables
