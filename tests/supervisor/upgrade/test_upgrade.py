"""Upgrades and restarts of a real worker, under traffic."""

import gzip
import http.client
import json
import socket
from contextlib import closing

import pytest

from support.deployment import PATIENCE, eventually, is_gone
from support.lifecycle_app import NOTES, columns, titles, upload
from support.supervised_worker import raw_request, read_to_end
from support.upgrade_deployment import PARK, NotesSite


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    traces = {"max_size": "8KiB", "keep": 1000}
    site = NotesSite(tmp_path_factory, keep_releases=2, traces=traces, memory_limit="256MiB")
    site.app.config |= {
        "tracing": {"enabled": True, "service": "notes", "path": "./pb_data/traces/spool.jsonl"},
        "search": {
            "indexes": {
                "notes": {"collection": "notes", "columns": ["title"], "snippetColumn": "title"}
            }
        },
    }
    site.app.save_config()
    with site:
        yield site.serve()


@pytest.fixture
def site(running):
    yield running
    running.reset_source()
    assert running.leftovers() == []


def traced_ids(site):
    files = (path for path in site.pb_data.glob("traces/spool*") if path.suffix != ".lock")
    texts = (
        gzip.decompress(f.read_bytes()) if f.suffix == ".gz" else f.read_bytes() for f in files
    )
    return [json.loads(line)["request_id"] for text in texts for line in text.splitlines()]


def test_an_upgrade_fails_no_request_and_loses_no_write_or_trace(site):
    before, name = site.status("notes"), site.next_release(*PARK)
    stream = socket.create_connection(("127.0.0.1", site.port("notes")), timeout=PATIENCE)
    stream.sendall(raw_request("GET", "/api/realtime"))
    with site.traffic(readers=True) as traffic:
        upgrade = site.later("upgrade", "notes")
        site.await_parked()
        written = len(traffic.acknowledged)
        traffic.await_more(writes=False)
        assert (site.code(), site.status("notes")["state"]) == ("one", "upgrading")
        assert "busy with `upgrade`" in site.cli("backup", "notes").err
        assert len(traffic.acknowledged) == written
        site.unpark()
        ran = upgrade.result()
        assert ran.status == 0, ran

    assert traffic.failures == []
    traffic.check_writes(site.pb_data)
    assert site.has_release(name)
    assert read_to_end(stream).endswith(b"0\r\n\r\n")
    for step in ("Rehearsing", "Holding", "Backing up", "Migrating", "Probing", "Handing over"):
        assert step in ran.out
    assert site.status("notes")["restarts"] == before["restarts"]

    [backup] = json.loads(site.do("backups", "notes", "--json"))["backups"]
    assert (backup["kind"], backup["release"]) == ("upgrade", before["release"])
    assert len(titles(backup["path"])) == written
    assert name not in columns(backup["path"])

    eventually(lambda: is_gone(before["pid"]), "the old worker to leave")
    site.do("stop", "notes")
    traced = traced_ids(site)
    site.do("start", "notes")
    assert sorted(traced) == sorted(traffic.request_ids)


def test_a_restart_fails_no_request_even_on_a_connection_that_was_idle(site):
    idle = http.client.HTTPConnection("127.0.0.1", site.port("notes"), timeout=PATIENCE)

    def answering_pid():
        idle.request("GET", "/who")
        return json.load(idle.getresponse())["pid"]

    with closing(idle), site.traffic(readers=True) as traffic:
        first = answering_pid()
        site.do("restart", "notes")
        site.do("restart", "notes")
        # It goes through both of the workers that were replaced.
        assert first != answering_pid() == site.status("notes")["pid"]
    assert traffic.failures == []
    traffic.check_writes(site.pb_data)
    eventually(lambda: is_gone(first), "the first worker to leave")


def test_a_dry_run_says_what_would_change_and_changes_nothing(site):
    assert "nothing to upgrade" in site.do("upgrade", "notes")
    before = site.status("notes")["pid"]
    # Only a rehearsal can pass this migration, and only by being kept off the network.
    with socket.create_server(("127.0.0.1", 0)) as service:
        name = site.next_release(
            "import socket, pytest",
            "with pytest.raises(OSError, match='rehearsal'):",
            f"    socket.create_connection({service.getsockname()})",
        )
        config = site.app.config | {"tables": {"notes": ["id", "title", name]}}
        site.app.write("pocketcontext.json", json.dumps(config))
        out = site.do("upgrade", "notes", "--dry-run")
    migrations, schema, exposure = (
        out.partition("Pending")[2].replace("Schema c", "C").split("Change")
    )
    assert f"_{name}.py" in migrations
    assert f"+ column notes.{name}: TEXT" in schema
    assert f"+ column notes.{name}\n" in exposure
    assert not site.has_release(name)
    assert site.status("notes")["pid"] == before


def hook(*lines):
    return "pb_hooks/bad.py", "def setup(app):\n" + "".join(f"    {line}\n" for line in lines)


DELETE_ALL = 'for note in app.find_records("notes"): app.delete(note)'
SICK = ("@app.middleware()", "def sick(e): e.next() if app.rehearsal else 1 / 0")
EAT = "(b'x' * 2**28, time.sleep(600))"
FAILURES = {
    "a migration, in the rehearsal": (["1 / 0"], None, "line 8: ZeroDivisionError"),
    "a config": ([], ("pocketcontext.json", '{"authCollection": "users"}'), "tables"),
    "a migration": ([DELETE_ALL, "app.rehearsal or 1 / 0"], None, "line 9: ZeroDivisionError"),
    "a hook": ([DELETE_ALL], hook("app.on.serve(lambda e: app.rehearsal or 1 / 0)"), "bad.py"),
    "a probe": ([DELETE_ALL], hook(*SICK), "answered 500"),
    "memory, in the rehearsal": ([EAT], None, "memory_limit is 256 MiB"),
    "memory": ([DELETE_ALL, f"app.rehearsal or {EAT}"], None, "memory_limit is 256 MiB"),
}


@pytest.mark.parametrize("kind", FAILURES)
def test_a_failure_leaves_the_old_release_serving_the_old_data(site, kind):
    statements, file, cause = FAILURES[kind]
    kept, pid = upload(site.client, kind, b"content"), site.status("notes")["pid"]
    name = site.next_release(*statements)
    if file:
        site.app.write(*file)
    with site.traffic(readers=True) as traffic:
        ran = site.cli("upgrade", "notes", "--yes")

    assert (ran.status, traffic.failures) == (1, [])
    assert cause in ran.err
    assert "Nothing was changed" in ran.err
    traffic.check_writes(site.pb_data)
    assert not site.has_release(name)
    assert site.client.get(kept["url"]).content == b"content"
    assert site.wait_for("notes", "ready")["pid"] == pid
    assert any(cause in entry["message"] for entry in site.history("notes"))


def test_an_upgrade_keeps_the_operators_lock_and_the_write_that_waits_for_it(site):
    site.do("lock", "notes")
    name = site.next_release()
    with socket.create_connection(("127.0.0.1", site.port("notes")), timeout=PATIENCE) as waiting:
        waiting.sendall(raw_request("POST", NOTES, b'{"title": "patient"}'))
        site.do("upgrade", "notes")
        assert site.has_release(name)
        assert site.status("notes")["locked"]
        assert "patient" not in titles(site.pb_data)
        site.do("unlock", "notes")
        assert read_to_end(waiting).startswith(b"HTTP/1.1 200")
    assert titles(site.pb_data).count("patient") == 1
    assert not site.status("notes")["locked"]


def test_a_pause_longer_than_writes_wait_is_refused_but_a_restart_is_not(tmp_path_factory):
    with NotesSite(tmp_path_factory, maintenance={"waitMs": 0}).serve() as site:
        with site.traffic() as traffic:
            site.do("restart", "notes")
        assert traffic.failures == []

        name = site.next_release(*PARK)
        assert "--force" in site.cli("upgrade", "notes").err
        forced = site.later("upgrade", "notes", "--force")
        site.await_parked()
        assert site.client.post(NOTES, json={"title": "refused"}).status_code == 503
        site.unpark()
        assert forced.result().status == 0
        assert site.has_release(name)
        assert "refused" not in titles(site.pb_data)


def test_an_app_without_the_contract_is_upgraded_stopped_while_its_port_queues(tmp_path_factory):
    with NotesSite(tmp_path_factory, maintenance={"adopted": False}).serve() as site:
        old, name = site.status("notes")["pid"], site.next_release(*PARK)
        with site.traffic() as traffic:
            upgrade = site.later("upgrade", "notes")
            site.await_parked()
            assert is_gone(old)
            site.unpark()
            assert upgrade.result().status == 0
        assert traffic.failures == []
        traffic.check_writes(site.pb_data)
        assert site.has_release(name)
        assert site.leftovers() == []


def test_imported_data_with_pending_migrations_is_backed_up_first(tmp_path_factory):
    site = NotesSite(tmp_path_factory)
    name = site.next_release()
    with site.serve():
        assert site.has_release(name)
        [backup] = json.loads(site.do("backups", "notes", "--json"))["backups"]
        assert name not in columns(backup["path"])
