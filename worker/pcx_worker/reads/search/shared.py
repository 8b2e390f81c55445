"""Search in an app whose accounts all see the same rows."""

import hashlib
import time
from functools import lru_cache

import apsw

from pcx_worker.config import ConfigError, ContextConfig
from pcx_worker.reads import errors
from pcx_worker.reads.exposure import Exposure
from pcx_worker.reads.requests import Answer, SearchRequest
from pcx_worker.reads.search.definition import members_of
from pcx_worker.reads.search.ranking import Search, checked
from pcx_worker.reads.search.stored import DAMAGE
from pcx_worker.reads.search.upkeep import IndexUpkeep
from pcx_worker.reads.slots import FairSlots
from pcx_worker.store.database import Database
from pcx_worker.store.sql import quote

STEPS_BETWEEN_CLOCK_CHECKS = 20_000


class SharedSearch:
    def __init__(
        self, db: Database, config: ContextConfig, upkeep: IndexUpkeep, slots: FairSlots
    ) -> None:
        self._db = db
        self._config = config
        self._upkeep = upkeep
        self._slots = slots

    def run(self, exposure: Exposure, account: str, request: SearchRequest) -> Answer:
        search = checked(request, exposure.indexes, self._config)
        try:
            table = self._upkeep.ready(search.index)
            deadline = time.monotonic() + self._config.timeout_ms / 1000
            with (
                self._slots.slot(account, deadline),
                self._db.reading() as connection,
                connection,
            ):
                connection.set_progress_handler(
                    lambda: time.monotonic() > deadline, STEPS_BETWEEN_CLOCK_CHECKS, id=self
                )
                try:
                    members, generation = _scope(connection, search)
                    search.check_generation(generation)
                    results = search.run(connection, table, members)
                finally:
                    connection.set_progress_handler(None, id=self)
        except (ConfigError, ValueError, *DAMAGE) as error:
            raise errors.index_unavailable(request.index, error) from None
        return search.answer(results, generation, {})


def _scope(connection: apsw.Connection, search: Search) -> tuple[frozenset[str] | None, str]:
    """The ids of the scope's members, and the search's generation."""
    config, scope = search.index.config, search.request.scope
    if not (config.scope and config.generation):
        return None, ""
    state = config.generation
    token = _stored(connection, state.collection, state.field, state.record)
    if not token:
        raise ValueError("the generation's record is missing or blank")
    members, digest = _membership(
        _stored(connection, config.scope.collection, config.scope.field, scope)
    )
    return members, search.index.generation(token, scope, digest)


def _stored(connection: apsw.Connection, table: str, field: str, record: str) -> bytes | None:
    value: bytes | None = connection.execute(
        f"SELECT CAST({quote(field)} AS BLOB) FROM {quote(table)} WHERE id = ?", (record,)
    ).get
    return value


@lru_cache(maxsize=4)
def _membership(stored: bytes | None) -> tuple[frozenset[str], bytes]:
    members = members_of(stored)
    return members, hashlib.sha256(repr(sorted(members)).encode()).digest()
