import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest

from pcx_worker.errors import StartupError
from pcx_worker.reads.snapshots.folder import PREFIX
from pcx_worker.tracing.recorder import Recording
from support.deployment import eventually
from support.in_process_app import failure

PAY_FILTER = """
    EXISTS (SELECT 1 FROM hr WHERE account = :requester)
    OR person IN (SELECT report FROM lines WHERE manager = :requester) -- direct reports
"""
TOTAL = "SELECT count(*), coalesce(sum(salary), 0) FROM pay"
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT sum(i) FROM n"


@pytest.fixture
def people(space, spill_dir):
    space.collection("pay", "person, salary:number, medical:hidden", ["person", "medical, salary"])
    space.collection("notes", "owner, body")
    space.collection("hr", "account, remark, pin:hidden")
    space.collection("lines", "manager, report")
    salaries = {"alice": 150, "bob": 100, "carol": 80, "david": 900}
    space.insert("pay", "person, salary", salaries.items())
    space.insert("hr", "account", [("hr",)])
    space.insert(
        "lines", "manager, report", [("alice", "bob"), ("alice", "carol"), ("bob", "carol")]
    )

    def start(pay=PAY_FILTER, top=None, **snapshot):
        snapshot = {
            "filters": {"pay": pay, "notes": "owner = :requester"},
            "policyTables": {"hr": ["account", "remark"], "lines": ["manager", "report"]},
        } | snapshot
        tables = {"pay": ["id", "person", "salary"], "notes": ["id", "owner", "body"]}
        return space.start(tables, snapshot=snapshot, **(top or {}))

    return start


def add_notes(space, owner, count, size=1000):
    space.insert("notes", "owner, body", [(owner, "x" * size)] * count)


def steps(space, sql, who="alice"):
    with Recording() as recording:
        space.ask(sql, who)
    return [name for name, *_ in recording.spans]


def captured_at(space, sql=TOTAL):
    return space.ask(sql).headers["x-context-snapshot-at"]


def test_each_account_sees_its_own_rows(people):
    space = people()
    totals = [space.rows(TOTAL, who)[0] for who in ("hr", "alice", "bob", "carol")]
    assert totals == [[4, 1230], [2, 180], [1, 80], [0, 0]]
    answer = space.ask(TOTAL, consistency="fresh")
    assert answer.headers["x-context-scope"] == "authorized-snapshot"
    assert datetime.fromisoformat(answer.headers["x-context-snapshot-at"]).tzinfo
    assert b"snapshot" not in answer.body
    for keys in ({"consistency": "soon"}, {"atLeast": "1"}, {"expectedGeneration": "1"}):
        assert failure(space.ask, TOTAL, **keys).status == 400


def test_policy_tables_and_hidden_rows_cannot_be_probed(people):
    space = people()
    assert "no such table: hr" in failure(space.ask, "SELECT * FROM hr").message
    assert space.rows("SELECT 1 FROM pay WHERE CASE WHEN salary = 900 THEN json('bad') END") == []
    assert "no such column" in failure(space.ask, "SELECT rowid FROM pay").message
    schema = space.service.schema(space.account("alice"))
    assert schema["permissionModel"] == "filtered-snapshot"
    assert schema["snapshotLimits"]["maxRows"] >= 1_000_000
    assert not any(word in repr(schema) for word in ("lines", "medical", ":requester"))


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT DISTINCT 2 FROM pay LEFT JOIN notes USING (id)",
        "SELECT 2 WHERE 1 OR EXISTS (SELECT 1 FROM notes)",
        "WITH notes AS (SELECT 2) SELECT * FROM notes",
        "SELECT 2 AS notes",
    ],
)
def test_a_table_that_the_plan_drops_or_that_is_only_a_name_does_no_harm(people, sql):
    assert people().rows(sql) == [[2]]


def test_a_copy_is_reused_and_its_time_tells_nothing_of_hidden_writes(people):
    space = people()
    assert {"snapshot.build", "snapshot.reader_init"} <= set(steps(space, TOTAL))
    first = captured_at(space)
    add_notes(space, "alice", 1)
    space.write("UPDATE hr SET remark = 'no filter reads this'")
    assert steps(space, TOTAL) == [
        "snapshot.wait",
        "snapshot.acquire",
        "sql.prepare",
        "sql.execute",
        "sql.scan",
        "response.encode",
    ]
    space.write("UPDATE pay SET salary = 1 WHERE person = 'david'; UPDATE pay SET medical = 'x'")
    assert captured_at(space) == first
    space.write("UPDATE pay SET salary = 1 WHERE person = 'bob'")
    assert captured_at(space) > first


def test_every_kind_of_write_is_seen_by_the_next_read(people, space):
    space.write(
        "CREATE TRIGGER promote AFTER INSERT ON notes BEGIN "
        "INSERT INTO hr (account) VALUES (new.owner); END"
    )
    # Prepared before the service watches, when SQLite would still drop the rows unseen.
    space.write("DELETE FROM hr")
    people()
    assert space.rows(TOTAL) == [[2, 180]]
    add_notes(space, "alice", 1)
    assert space.rows(TOTAL) == [[4, 1230]]
    space.write("DELETE FROM hr")
    assert space.rows(TOTAL) == [[2, 180]]
    revoke = "DELETE FROM lines WHERE report = 'bob'"
    code = f"import apsw, sys; apsw.Connection(sys.argv[1]).execute({revoke!r})"
    subprocess.run([sys.executable, "-c", code, space.db.path], check=True)
    assert space.rows(TOTAL) == [[1, 80]]
    space.write("CREATE TABLE t AS SELECT * FROM lines WHERE 0; DROP TABLE lines")
    space.write("ALTER TABLE t RENAME TO lines")
    assert space.rows(TOTAL) == [[0, 0]]


def test_a_read_between_publishing_and_commit_does_not_mask_the_write(people):
    space = people()
    assert space.rows(TOTAL) == [[2, 180]]
    seen = []

    class ReadsJustBeforeCommit:
        began = ended = lambda *_: None

        def committing(self, connection):
            with ThreadPoolExecutor(1) as threads:
                seen.append(threads.submit(space.rows, TOTAL).result())

    space.db.observe(ReadsJustBeforeCommit())
    space.write("DELETE FROM pay WHERE person = 'bob'")
    assert (seen, space.rows(TOTAL)) == ([[[2, 180]]], [[1, 80]])


def test_more_changes_than_are_remembered(people, monkeypatch):
    monkeypatch.setattr("pcx_worker.reads.snapshots.journal.MAX_REMEMBERED_ROWS", 5)
    space = people()
    count = "SELECT count(*) FROM notes"
    assert space.rows(count) == [[0]]
    add_notes(space, "alice", 20)
    assert space.rows(count) == [[20]]
    for _ in range(4):
        add_notes(space, "alice", 2)
    assert space.rows(count) == [[28]]


def test_a_filter_that_reads_the_clock_is_never_reused(people):
    space = people("salary > unixepoch('subsec')")
    expiry = time.time() + 1.5
    space.write("UPDATE pay SET salary = ? WHERE person = 'bob'", (expiry,))
    before = space.rows("SELECT person FROM pay")
    assert before == [["bob"]] or time.time() >= expiry - 0.01
    assert "snapshot.build" in steps(space, TOTAL)
    time.sleep(max(expiry - time.time() + 0.01, 0))
    assert space.rows("SELECT person FROM pay") == []


@pytest.mark.parametrize(
    ("limit", "named"),
    [
        ({"maxRows": 3}, "more than 3 rows (snapshot.maxRows)"),
        ({"maxBytes": 1024}, "more than 1024 bytes (snapshot.maxBytes)"),
    ],
)
def test_past_a_limit_the_answer_is_413_whatever_came_before(people, limit, named):
    space = people(**limit)
    both = "SELECT 1 FROM pay, notes LIMIT 1"
    add_notes(space, "alice", 1, size=480)
    assert space.rows(both) == [[1]]
    add_notes(space, "alice", 1, size=480)
    for _ in range(2):
        error = failure(space.ask, both)
        assert error.status == 413
        assert error.export() == {
            "message": f"Authorized snapshot exceeds configured limits: {named}"
        }
        assert space.rows(TOTAL) == [[2, 180]]
        assert space.rows("SELECT count(*) FROM notes") == [[2]]
    assert space.rows(both, "bob") == []


def test_a_large_copy_moves_to_a_private_file_that_closing_removes(people, spill_dir):
    space = people()
    add_notes(space, "alice", 100)
    assert space.rows("SELECT count(*) FROM notes, pay") == [[200]]
    assert not list(spill_dir.iterdir())
    add_notes(space, "alice", 900)
    assert space.rows("SELECT count(*) FROM notes, pay") == [[2000]]
    (file,) = spill_dir.glob("*/*")
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    space.write("DELETE FROM notes WHERE rowid <= 10")
    assert space.rows("SELECT count(*) FROM notes") == [[990]]
    file.unlink()
    assert space.rows("SELECT count(*) FROM notes") == [[990]]
    space.service.close()
    assert not list(spill_dir.iterdir())


def test_a_start_sweeps_what_a_crash_left_but_not_a_running_workers_files(people, spill_dir):
    code = (
        "from pcx_worker.reads.snapshots.folder import Path, SpillFolder\n"
        "print(SpillFolder(Path('data.db')).new_file(b'rows'), flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code],
        env=os.environ | {"TMPDIR": str(spill_dir)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as other:
        assert PREFIX.encode() in other.stdout.readline()
        people()
        assert len(list(spill_dir.glob("*/*"))) == 1
        other.kill()
    people()
    assert not list(spill_dir.iterdir())


def test_memory_and_disk_stay_within_their_budgets(people, spill_dir):
    space = people(cacheBytes=4 << 20, diskBytes=2 << 20)
    sizes = {f"small{n}": 200 for n in range(10)} | {f"large{n}": 600 for n in range(4)}
    for who, count in (sizes | {"huge": 3000}).items():
        add_notes(space, who, count)
    for who, count in [*sizes.items()] * 2:
        assert space.rows("SELECT count(*) FROM notes", who) == [[count]]
        assert space.service._snapshots.cache.usage.memory <= 4 << 20
        assert sum(file.stat().st_size for file in spill_dir.glob("*/*")) <= 2 << 20
    assert failure(space.ask, "SELECT count(*) FROM notes", "huge").status == 413


def test_concurrent_requests_share_one_build_and_a_small_table_skips_a_large_one(people):
    space = people()
    add_notes(space, "alice", 2000)
    space.ask(TOTAL)
    assert space.service._snapshots.cache.usage.disk == 0
    with ThreadPoolExecutor(6) as threads:
        traces = list(threads.map(lambda _: steps(space, "SELECT count(*) FROM notes"), range(6)))
    assert sum("snapshot.build" in trace for trace in traces) == 1


def test_readers_see_whole_transactions_while_writes_go_on(people):
    space = people()
    add_notes(space, "hr", 700)
    balance = "SELECT (SELECT sum(salary) FROM pay) - (SELECT count(*) FROM notes)"

    def read(_):
        return space.rows(balance, "hr")

    with ThreadPoolExecutor(3) as threads:
        answers = threads.map(read, range(150))
        for count in range(701, 741):
            space.write(
                "UPDATE pay SET salary = salary + 1 WHERE person = 'bob';"
                "INSERT INTO notes (owner) VALUES ('hr')"
            )
            assert space.rows("SELECT count(*) FROM notes", "hr") == [[count]]
        assert list(answers) == [[[530]]] * 150


def test_an_account_past_its_share_gets_429_and_others_are_served(people):
    space = people(top={"timeoutMs": 1500}, maxConcurrent=2, maxConcurrentPerRequester=1)
    with ThreadPoolExecutor(4) as threads:
        errors = threads.map(lambda _: failure(space.ask, ENDLESS), range(4))
        assert space.rows(TOTAL, "bob") == [[1, 80]]
        errors = sorted(errors, key=lambda error: error.status)
    assert [error.status for error in errors] == [408, 429, 429, 429]
    assert errors[-1].headers == {"retry-after": "1"}
    assert space.rows(TOTAL) == [[2, 180]]


def test_a_warm_read_does_not_wait_for_builds(people):
    slow = f"CASE WHEN :requester = 'alice' THEN 1 ELSE ({ENDLESS}) + salary END"
    space = people(slow, maxConcurrent=1)
    assert space.rows(TOTAL) == [[4, 1230]]
    manager = space.service._snapshots
    with ThreadPoolExecutor(1) as threads:
        build = threads.submit(failure, space.ask, TOTAL, "bob")
        eventually(lambda: manager.metrics()["coldBuilds"] == 2)
        space.write("UPDATE pay SET salary = 0 WHERE person = 'david'")
        assert space.rows(TOTAL) == [[4, 330]]
        assert not build.done()
        manager.cache.close()
        assert build.result().status == 408


def test_a_filter_that_fails_or_never_ends_gives_no_rows(people):
    space = people("json(person)")
    assert failure(space.ask, TOTAL).message == "Cannot build authorized snapshot."
    space = people(f"({ENDLESS})", timeoutMs=50)
    assert failure(space.ask, TOTAL).status == 408


@pytest.mark.parametrize(
    ("predicate", "cause"),
    [
        ("1; SELECT 1", "more than one expression"),
        ("0) OR (1", "more than one expression"),
        ("person = ?", "another parameter"),
        ("person = :other", "another parameter, :other"),
        ("person = :requester2", "another parameter"),
        ("person = :requester€", "another parameter"),
        ("person = :requester\u00a0OR 0", "non-breaking"),
        ("person = ‘bob’", "curly quotes"),
        ("medical = ''", "no such column: medical"),
        ("EXISTS (SELECT 1 FROM users)", "no such table: users"),
        ("EXISTS (SELECT 1 FROM lines JOIN hr USING (id))", "cannot join using column id"),
        ("person IN (SELECT value FROM json_each('[]'))", "cannot use json_each"),
        ("random() > 0", "cannot be random"),
        ("persn = :requester", "Did you mean person?"),
        ("count(*) > 1", "misuse of aggregate"),
    ],
)
def test_a_bad_filter_stops_the_start(people, predicate, cause):
    with pytest.raises(StartupError, match=r"snapshot\.filters\.pay: ") as caught:
        people(predicate)
    assert cause in str(caught.value)


@pytest.mark.parametrize(
    "policy", [{"users": ["id"]}, {"_mfas": ["id"]}, {"hr": ["nothing"]}, {"hr": ["pin"]}]
)
def test_a_bad_policy_table_stops_the_start(people, policy):
    with pytest.raises(StartupError, match=r"snapshot\.policyTables\."):
        people("1", policyTables=policy)


def test_a_filter_means_what_it_meant_on_the_configured_columns(people, space):
    # `lines.id` is not configured, so `id` is the row's own.
    space.write("UPDATE pay SET id = person")
    people("EXISTS (SELECT 1 FROM lines WHERE report = id AND manager = :requester)")
    assert space.rows(TOTAL) == [[2, 180]]


def test_a_table_whose_filter_loses_a_column_disappears(people):
    space = people()
    assert space.rows(TOTAL) == [[2, 180]]
    lines = space.app.find_collection("lines")
    lines.remove_fields("manager")
    space.app.save(lines)
    assert list(space.exposure()) == ["notes"]
    assert "no such table: pay" in failure(space.ask, TOTAL).message


def test_background_generations(people):
    space = people(background={})
    first = space.result(TOTAL)["snapshot"]
    assert (first["rows"], first["stale"], first["refreshing"]) == (2, False, False)
    answer = space.ask(TOTAL, expectedGeneration=first["generation"], consistency="fresh")
    assert answer.headers["x-context-snapshot-generation"] == first["generation"]
    add_notes(space, "bob", 1)
    assert space.result(TOTAL)["snapshot"] == first
    add_notes(space, "alice", 1)
    assert space.result(TOTAL, atLeast=first["generation"])["snapshot"]["rows"] == 3
    for who, key in (("alice", "expectedGeneration"), ("bob", "atLeast")):
        error = failure(space.ask, TOTAL, who, **{key: first["generation"]})
        assert (error.status, error.export()["code"]) == (409, "snapshot_generation_conflict")
    assert space.service.snapshot_metrics()["cachedUsers"] == 2


def test_the_reported_size_tells_nothing_of_hidden_rows(people):
    space = people(background={})
    add_notes(space, "alice", 2000, size=1)
    before = space.result(TOTAL)["snapshot"]["diskBytes"]
    # Where her rows would be, had others written a billion first.
    space.write("UPDATE notes SET rowid = rowid + 1e9")
    assert people(background={}).result(TOTAL)["snapshot"]["diskBytes"] == before


def test_a_query_of_no_table_keeps_its_time_too(people):
    space = people()
    assert captured_at(space, "SELECT 1") == captured_at(space, "SELECT 1")


def settled_status(space):
    deadline = time.monotonic() + 60
    while (meta := space.service.snapshot_status(space.account("alice"))[0])["refreshing"]:
        assert time.monotonic() < deadline
    return meta


def test_a_background_build_outlasts_its_request(people):
    space = people(background={"minFreeBytes": 1}, timeoutMs=1)
    add_notes(space, "alice", 20_000, size=10)
    error = failure(space.ask, TOTAL)
    assert (error.status, error.export()["code"]) == (503, "snapshot_pending")
    assert settled_status(space)["rows"] == 20_002
    assert space.rows(TOTAL, consistency="fresh") == [[2, 180]]


def test_a_background_copy_past_its_disk_budget(people):
    space = people(background={"maxDiskBytes": 65_536})
    add_notes(space, "alice", 100)
    assert failure(space.ask, TOTAL).export()["code"] == "snapshot_resource_limit"
    meta = settled_status(space)
    assert (meta["lastError"], meta["capturedAt"]) == ("storage_budget", "0001-01-01T00:00:00Z")
    assert space.rows(TOTAL, "bob") == [[1, 80]]


def test_discarding_leaves_no_snapshot_and_reads_go_on(people, spill_dir):
    space = people()
    add_notes(space, "alice", 1000)
    assert space.rows("SELECT count(*) FROM notes") == [[1000]]
    assert space.rows(TOTAL, "bob") == [[1, 80]]
    space.service.discard_snapshots()
    assert not list(spill_dir.glob("*/*"))
    assert not any(space.service._snapshots.cache.usage)
    assert space.rows("SELECT count(*) FROM notes") == [[1000]]
