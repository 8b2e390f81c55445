import json
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from pcx_worker.reads.errors import DeadlinePassed
from pcx_worker.reads.slots import MAX_IN_FLIGHT_PER_ACCOUNT, FairSlots
from support.in_process_app import failure

ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT sum(i) FROM n"
COUNTING = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT {}) "


@pytest.fixture
def notes(space):
    space.collection("notes", "title, secret:hidden")
    return lambda **settings: space.start({"notes": ["id", "title"]}, **settings)


def runners(space):
    return [psutil.Process(each._process.pid) for each in space.service._runners._idle]


def test_rows_are_cut_with_a_notice(notes):
    space = notes(maxRows=2)
    assert space.result("VALUES (1), (2)") == {
        "columns": ["column1"],
        "rows": [[1], [2]],
        "truncated": False,
    }
    cut = space.result("VALUES (1), (2), (3), (4)")
    assert (cut["rows"], cut["truncated"]) == ([[1], [2]], True)
    assert "incomplete" in cut["notice"]
    assert space.ask("VALUES (1), (2), (3)", format="csv").headers["x-context-truncated"] == "true"


def test_bytes_are_counted_exactly_with_the_envelope(notes):
    space = notes(maxBytes=1024)
    sql = "SELECT printf('%.*c', ?, 'x') AS a"
    fits = 1024 - len(b'{"columns":["a"],"rows":[[""]],"truncated":false}')
    assert len(space.ask(sql, params=[fits]).body) == 1024
    assert space.result(sql, params=[fits + 1])["truncated"]
    many = COUNTING.format(400) + "SELECT i FROM n"
    answer = space.ask(many)
    assert 1015 < len(answer.body) <= 1024
    assert space.ask(many, format="csv").rows == len(json.loads(answer.body)["rows"])
    wide = "SELECT " + ", ".join(f"1 AS {'c' * 100}{n}" for n in range(11))
    assert failure(space.ask, wide).export()["code"] == "result_limit"


def test_csv_that_is_longer_than_its_json_is_cut_too(notes):
    answer = notes(maxBytes=1024).ask(COUNTING.format(50) + "SELECT 1e300 FROM n", format="csv")
    assert (answer.rows, answer.truncated) == (3, True)
    assert answer.body.count(b"\n") == 4


def test_a_row_that_cannot_fit_is_left_out_whole(notes):
    sql = "SELECT " + ", ".join(f"printf('%.*c', 1000000 - {n}, char(1))" for n in range(20))
    answer = notes().ask(sql)
    assert (answer.rows, answer.truncated) == (0, True)


def test_a_large_hidden_value_or_schema_does_not_trip_the_limits(notes, space):
    space.collection("wide", ", ".join(f"field{n}" for n in range(300)))
    space.insert("notes", "id, secret, title", [("n1", "x" * 50_000, "a")])
    assert notes(maxBytes=1024).rows("SELECT title FROM notes ORDER BY 1") == [["a"]]
    space.write("CREATE TABLE later (a)")
    assert space.rows("SELECT title FROM notes") == [["a"]]


def test_runaway_queries_stop_and_leave_the_service_usable(notes):
    space = notes(timeoutMs=300)
    with ThreadPoolExecutor(4) as threads:
        errors = list(threads.map(lambda _: failure(space.ask, ENDLESS), range(4)))
    assert [error.export() for error in errors] == [{"message": "SQL deadline exceeded"}] * 4
    assert {error.status for error in errors} == {408}
    assert space.rows("SELECT 1") == [[1]]


def test_one_endless_function_call_stops_too(notes):
    space = notes(timeoutMs=200)
    text, letters = "printf('%.*c', 1000000, 'a')", "printf('%.*c', 50000, 'b') || 'a'"
    assert failure(space.ask, f"SELECT trim({text}, {letters})").status == 408
    assert space.rows("SELECT 1") == [[1]]


def doubling_expressions():
    steps = [f"t{n + 1}(x) AS (SELECT max({', '.join('x' * 12)}) FROM t{n})" for n in range(9)]
    return f"WITH t0(x) AS (SELECT title FROM notes), {', '.join(steps)} SELECT x FROM t9"


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT " + ", ".join(f"printf('%.*c', 1000000 - {n}, 'x')" for n in range(250)),
        COUNTING.format(10**9) + "SELECT median(i), median(i + 1), median(i + 2) FROM n",
        doubling_expressions(),
        "SELECT " + ", ".join(f"printf('😀%.*c', 1000000 - {n}, 'x')" for n in range(25)),
    ],
    ids=["wide row", "aggregate", "while preparing", "outside SQLite"],
)
def test_a_greedy_query_is_refused_and_writes_go_on(notes, sql):
    space = notes()
    with ThreadPoolExecutor(1) as threads:
        greedy = threads.submit(failure, space.ask, sql)
        space.insert("notes", "id, title", [("n1", "x" * 5_000_000)])
    assert "needs too much memory" in greedy.result().message
    assert space.rows("SELECT count(*) FROM notes") == [[1]]


def test_a_killed_runner_is_replaced_and_closing_leaves_none(notes):
    space = notes()
    space.ask("SELECT 1")
    (first,) = runners(space)
    first.send_signal(signal.SIGTERM)
    assert space.rows("SELECT 2") == [[2]]
    assert runners(space) == [first]
    first.kill()
    assert space.rows("SELECT 3") == [[3]]
    (second,) = runners(space)
    space.service.close()
    assert not first.is_running()
    assert not second.is_running()


def test_a_frozen_runner_is_given_up_on(notes, monkeypatch):
    monkeypatch.setattr("pcx_worker.reads.sql.pool.SILENCE_SECONDS", 3)
    space = notes(timeoutMs=1000)
    space.ask("SELECT 1")
    (frozen,) = runners(space)
    frozen.suspend()
    assert failure(space.ask, "SELECT 1").status == 408
    assert not frozen.is_running()


def test_an_idle_runner_is_ended(notes, monkeypatch):
    monkeypatch.setattr("pcx_worker.reads.sql.pool.IDLE_SECONDS", 0.05)
    space = notes()
    space.ask("SELECT 1")
    deadline = time.monotonic() + 30
    while space.service._runners._idle:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    assert space.rows("SELECT 1") == [[1]]


def test_one_account_cannot_take_every_slot():
    slots, now = FairSlots("queries", 4), time.monotonic()
    for _ in range(3):
        slots.enter("alice", now)
    with pytest.raises(DeadlinePassed):
        slots.enter("alice", now)
    slots.enter("bob", now)


def test_a_newcomer_goes_before_a_queue_and_a_flood_is_shed():
    slots, served = FairSlots("queries", 1), []

    def read(account):
        with slots.slot(account, time.monotonic() + 60):
            served.append(account)

    slots.enter("alice", 0)
    accounts = ["alice"] * (MAX_IN_FLIGHT_PER_ACCOUNT - 1) + ["bob"]
    threads = [threading.Thread(target=read, args=[account]) for account in accounts]
    for thread in threads:
        thread.start()
    while len(slots._waiters) < len(accounts):
        time.sleep(0.01)
    assert failure(slots.enter, "alice", 0).status == 429
    slots.leave("alice")
    for thread in threads:
        thread.join()
    assert served[0] == "bob"
    assert len(served) == len(accounts)
