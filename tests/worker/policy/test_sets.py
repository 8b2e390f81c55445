import json
import random
from contextlib import closing
from unittest.mock import Mock

import apsw
import pytest
from hypothesis import given

from pcx_worker.config import parse_config
from pcx_worker.config.sets import Sets
from pcx_worker.errors import StartupError
from pcx_worker.options import Options
from pcx_worker.reads import exposure
from pcx_worker.reads.service import ReadService
from pcx_worker.runtime import open_runtime
from support.desk import ONE_POLICY, TABLES, write_desk
from support.fuzzing import damaged, examples


def config_with(sets):
    snapshot = {"sets": sets, "filters": {"notes": "TRUE"}}
    config = {"authCollection": "users", "tables": {"notes": ["id"]}, "snapshot": snapshot}
    return parse_config(json.dumps(config).encode())


@pytest.mark.parametrize(
    ("written", "expanded"),
    [
        ("id IN mine", "id IN ( SELECT 1 )"),
        ("id not in /* x */ MINE", "id not in /* x */ ( SELECT 1 )"),
        ("EXISTS mine", "EXISTS ( SELECT 1 )"),
        ("SELECT * FROM mine WHERE mine.a", "SELECT * FROM ( SELECT 1 ) AS mine WHERE mine.a"),
        ("SELECT * FROM a JOIN mine m", "SELECT * FROM a JOIN ( SELECT 1 ) m"),
        ("mine = 'IN mine' OR a IS DISTINCT FROM mine", None),
    ],
)
def test_a_set_is_written_out_where_a_subquery_can_stand(written, expanded):
    sql = Sets({"mine": "SELECT 1"}).expand(written, "key").sql
    assert " ".join(sql.split()) == (expanded or written)


@pytest.mark.parametrize(
    ("sets", "problem"),
    [
        ({"a": "SELECT 1 FROM b", "b": "SELECT 1 WHERE 1 IN a"}, "a uses b uses a"),
        ({"Notes": "SELECT 1"}, "a table has this name"),
        ({"my set": "SELECT 1"}, "not a valid name"),
        ({"a": ["SELECT", 1]}, r"sets.a\[1\]: found 1"),
        ({"a": "SELECT 1", "b": "WITH a AS (SELECT 2) SELECT * FROM a"}, "hides the set"),
        (
            {"s0": "SELECT 1"}
            | {f"s{n + 1}": f"SELECT 1 FROM s{n} JOIN s{n} b" for n in range(60)},
            "over 65536 characters",
        ),
    ],
)
def test_a_bad_set_is_named(sets, problem):
    with pytest.raises(StartupError, match=problem):
        config_with(sets)


@pytest.mark.parametrize(
    ("query", "problem"),
    [
        ("SELECT id FROM tickets WHERE NOT private", "no such column: private"),
        ("customer = :requester", "a set is a query"),
        ("SELECT 1) OR (1", "more than one expression"),
        ("SELECT id FROM tickets WHERE risk", "no such column: risk"),
    ],
)
def test_a_set_must_stand_alone_on_the_listed_columns(tmp_path, query, problem):
    write_desk(tmp_path, ONE_POLICY | {"sets": ONE_POLICY["sets"] | {"my_tickets": query}})
    parts = ("pb_data", "pb_migrations", "pb_hooks", "pb_public", "pocketcontext.json")
    with pytest.raises(StartupError, match=f"snapshot.sets.my_tickets: .*{problem}"):
        open_runtime(Options(*(tmp_path / name for name in parts)))


def test_saving_rules_does_not_compile_the_policy_for_each_collection(tmp_path, monkeypatch):
    write_desk(tmp_path, ONE_POLICY)
    monkeypatch.setattr(exposure, "resolve", resolve := Mock(wraps=exposure.resolve))
    parts = ("pb_data", "pb_migrations", "pb_hooks", "pb_public", "pocketcontext.json")
    with open_runtime(Options(*(tmp_path / name for name in parts))).closing:
        assert resolve.call_count == 1


def test_any_damage_to_a_policy_starts_or_gives_a_printable_startup_error(tmp_path):
    write_desk(tmp_path, ONE_POLICY)
    parts = ("pb_data", "pb_migrations", "pb_hooks", "pb_public")
    runtime = open_runtime(Options(*(tmp_path / name for name in parts), context_config=None))

    @examples(60)
    @given(damaged(ONE_POLICY))
    def check(snapshot):
        document = {"authCollection": "users", "tables": TABLES, "snapshot": snapshot}
        try:
            config = parse_config(json.dumps(document).encode())
            with closing(ReadService(runtime.app.db, runtime.app.collections, config)) as service:
                service.schema(runtime.app.new_record("users", {"id": "ada"}))
        except StartupError as error:
            assert str(error).encode().startswith(b"pocketcontext.json: ")

    with runtime.closing:
        check()


def test_the_form_for_one_row_selects_the_same_rows_even_with_nulls():
    chance, values = random.Random(14), (None, 1, 2, 3)
    sets = Sets({"few": "VALUES (1), (NULL)", "more": "SELECT a FROM t WHERE a > 1"})
    connection = apsw.Connection(":memory:")
    connection.execute("CREATE TABLE t (a, b)")
    connection.executemany("INSERT INTO t VALUES (?, ?)", [(a, b) for a in values for b in values])

    def condition(depth):
        if not depth:
            return chance.choice(["a IN few", "b IN more", "b NOT IN few", "a = 2", "EXISTS few"])
        forms = ["{} AND {}", "{} OR {}", "({} OR {})", "NOT ({} AND {})", "({}) IS ({})"]
        forms += ["({}) = 0 OR {}", "b BETWEEN 0 AND {} OR {}", "(SELECT {} OR {})"]
        return chance.choice(forms).format(condition(depth - 1), condition(chance.randrange(depth)))

    looked_up = 0
    for _ in range(500):
        written = condition(chance.randrange(4))
        whole, one = sets.expand(written, "key").sql, sets.for_one_row(written)
        looked_up += whole != one
        rows = [connection.execute(f"SELECT * FROM t WHERE {sql}").get for sql in (whole, one)]
        assert rows[0] == rows[1], written
    assert looked_up > 100
