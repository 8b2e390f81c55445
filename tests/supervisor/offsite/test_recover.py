"""Losing a host, going back in time, and moving an app, with real Litestream and a real bucket."""

import io
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from support.deployment import eventually, fact_of
from support.lifecycle_app import ADA, NOTES, log_in, upload
from support.s3 import SECRET_KEY

GRANTS = "/api/context/grants"
pytestmark = pytest.mark.s3


@pytest.fixture(autouse=True)
def no_answer(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(""))


def test_a_new_host_recovers_what_a_dead_one_had_sent_and_never_starts_empty(host, bucket):
    old = host(bucket).serve()
    first, twin = (upload(old.client, title, b"same bytes") for title in ("first", "twin"))
    login = log_in(old.client)
    kept, revoked = (
        old.client.post(GRANTS, json={"label": label, "scopes": ["read"]}, headers=login).json()
        for label in ("kept", "revoked")
    )
    old.do("backup", "notes")
    late = upload(old.client, "late", b"after the backup")
    old.await_sent()
    old.do("drill", "notes")
    contents = [bucket.read(key) for key in bucket.keys("pcx/notes/files/")]
    assert contents.count(b"same bytes") == 1
    # No process of the app's has the keys, in its environment or in its configuration.
    [litestream] = old.litestreams()
    for child in litestream.parent().children():
        assert SECRET_KEY not in str(fact_of(child, "environ"))
    assert SECRET_KEY not in (old.home / "offsite/spool/litestream.yml").read_text()
    # The lag counts a revocation too, although no write to the app's database follows it.
    assert old.client.delete(f"{GRANTS}/{revoked['id']}", headers=login).status_code == 204
    old.await_sent()
    old.die()

    new = host(bucket, data=False).launch()
    assert "run `pcx-supervisor recover notes`" in new.wait_for("notes", "backoff")["reason"]
    assert "recover notes" in new.cli("start", "notes", "--allow-empty").err
    assert not (new.pb_data / "data.db").exists()
    assert "recovered the replica as of" in new.do("recover", "notes", "--yes")
    assert new.titles() == ["first", "late", "twin"]
    served = [new.client.get(record["url"]).content for record in (first, twin, late)]
    assert served == [b"same bytes", b"same bytes", b"after the backup"]
    query = "/api/context/query", {"sql": "SELECT 1"}
    assert [new.http("notes", *query, token=g["token"])[0] for g in (kept, revoked)] == [200, 401]

    # The dead host comes back, with data that is now out of date.
    new.note("moved on")
    assert "took the lease" in old.launch().wait_for("notes", "backoff")["reason"]
    old.do("recover", "notes", "--keep-local", "--yes")
    assert "lease" in new.wait_for("notes", "stopped")["problems"]
    shown = new.cli("status")
    assert (shown.status, shown.out.count("took the lease")) == (1, 1)
    assert "by the operator" not in shown.out


def test_recover_at_returns_to_a_moment_with_its_files(host, tmp_path):
    site = host(tmp_path).serve()
    early = upload(site.client, "early", b"early bytes")
    site.await_sent()
    moment, login = datetime.now(UTC).isoformat(), log_in(site.client)
    site.do("account", "notes", "disable", ADA["identity"])
    assert site.client.delete(f"{NOTES}/{early['id']}").status_code == 204
    upload(site.client, "mistake", b"later bytes")
    refusal = site.cli("recover", "notes", "--at", "1d ago").err
    assert "no copy of notes from that time or earlier; its copies begin at about 2" in refusal
    site.do("recover", "notes", "--at", moment, "--yes")
    assert site.titles() == ["early"]
    assert site.client.get(early["url"]).content == b"early bytes"
    assert [path.read_bytes() for path in site.pb_data.rglob("*.bin")] == [b"early bytes"]
    assert site.client.post("/api/collections/users/auth-refresh", headers=login).is_client_error
    assert site.client.post("/api/collections/users/auth-with-password", json=ADA).is_client_error
    site.note("after")
    assert "the drill passed" in site.do("drill", "notes")


def test_a_restore_over_unreadable_data_warns_of_what_only_recover_keeps(host, tmp_path):
    site = host(tmp_path).serve()
    site.do("account", "notes", "revoke", ADA["identity"])
    site.do("backup", "notes")
    site.do("account", "notes", "disable", ADA["identity"])
    site.note("late")
    site.await_sent()
    site.do("stop", "notes")
    eventually(lambda: not site.litestreams())
    for file in site.pb_data.glob("data.db*"):
        file.write_bytes(b"not a database " * 1000)
    said = site.cli("restore", "notes", "latest").out
    assert "access that was taken away since the newest backup comes back" in said
    assert f"disabled {ADA['identity']}" in said
    assert "voided" not in said
    assert "`recover notes` keeps those changes" in said
    assert "`recover notes` keeps" not in site.do("recover", "notes", "--yes")
    assert site.titles() == ["late"]
    assert site.client.post("/api/collections/users/auth-with-password", json=ADA).is_client_error


def test_a_new_host_asks_before_it_serves_with_other_migrations(host, tmp_path):
    old = host(tmp_path)
    old.app.add_migration("2_applied", "pass")
    old.serve().note("kept")
    old.app.set_code("waiting")
    assert "its source or worker has changed since" in old.do("handoff", "notes")
    new = host(tmp_path, data=False)
    new.app.add_migration("3_bad", "app.sql('UPDATE notes SET title = upper(title)')")
    ran = new.launch().cli("recover", "notes")
    assert "has 3_bad.py, which would change the data, and lacks 2_applied.py" in ran.out
    assert "is recovered, and stopped" in ran.err
    assert (ran.status, new.wait_for("notes", "stopped")["release"]) == (1, None)
    (new.app.folder / "pb_migrations/3_bad.py").unlink()
    new.app.add_migration("2_applied", "pass")
    new.do("start", "notes")
    assert new.titles() == ["kept"]


def test_a_new_host_goes_back_before_a_migration_that_its_source_lacks(host, tmp_path):
    old = host(tmp_path).serve()
    old.note("good")
    old.await_sent()
    moment = datetime.now(UTC).isoformat()
    old.app.add_migration("3_bad", "app.sql('UPDATE notes SET title = upper(title)')")
    old.do("upgrade", "notes")
    old.do("handoff", "notes")
    new = host(tmp_path, data=False).launch()
    assert "3_bad.py" not in new.do("recover", "notes", "--at", moment, "--yes")
    assert (new.titles(), new.status("notes")["state"]) == (["good"], "ready")


def test_erased_text_leaves_the_spool_and_the_offsite_copies_are_named(host, tmp_path):
    site = host(tmp_path).serve()
    record = site.note("to be forgotten")
    site.await_sent()
    [spool] = (each for each in (site.home / "offsite/spool").iterdir() if each.is_dir())
    said = site.do("erase", "notes", "notes", record["id"], "--yes")
    assert f"the copies in file://{tmp_path}" in said
    eventually(lambda: not spool.exists(), "the old replica to leave this host")
    assert "the drill passed" in site.do("drill", "notes")


@pytest.mark.parametrize("continuous", [True, False])
def test_handoff_moves_an_app_under_load_and_loses_no_write(host, bucket, continuous):
    keys = {"offsite": {"continuous": continuous}}
    old = host(bucket, **keys).serve()
    record = upload(old.client, "with a file", b"bytes")
    with old.traffic() as traffic:
        old.do("handoff", "notes")
        traffic.end()
    assert "handed off" in old.cli("start", "notes").err
    assert old.status("notes")["state"] == "stopped"
    new = host(bucket, data=False, **keys).launch()
    new.do("recover", "notes")  # The lease is free, so there is no question.
    assert traffic.acknowledged
    traffic.check_writes(new.pb_data)
    assert new.client.get(record["url"]).content == b"bytes"
    if continuous:
        new.note("on the second host")
        new.do("handoff", "notes")
        old.do("recover", "notes", "--yes")
        old.note("and back, unlocked")
        assert "on the second host" in old.titles()


def test_upgrade_rollback_restore_and_lock_keep_the_replica_exact(host, tmp_path):
    site = host(tmp_path).serve()
    backup = site.do("backup", "notes").split(" in ")[-1].strip()
    site.next_release()
    with site.traffic(readers=True) as traffic:
        site.do("upgrade", "notes")
        site.do("drill", "notes")
    assert traffic.failures == []
    traffic.check_writes(site.pb_data)
    for command in (["rollback", "notes"], ["restore", "notes", backup]):
        site.do(*command, "--yes")
        site.note(command[0])
    site.do("lock", "notes")
    assert "rows equal the database's" in site.do("drill", "notes")
    expected = site.titles()
    site.die()
    new = host(tmp_path, data=False)
    new.next_release()  # Its source is ahead, so the recovered data is migrated.
    new.launch().do("recover", "notes", "--yes")
    assert new.titles() == expected


def test_an_on_demand_app_stops_litestream_and_continues_its_replica(host, tmp_path):
    site = host(tmp_path, start="on-demand", idle_stop="1s").launch()
    replicas = tmp_path / "notes/replicas"
    for title in ("one", "two"):
        # A worker that left before Litestream had started would take the log with it.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(site.http, "notes", f"/park/{title}")
            try:
                eventually((site.home / f"{title}.parked").exists)
                site.note(title)
                site.await_sent()
            finally:
                (site.home / f"{title}.go").touch()
        site.wait_for("notes", "idle")
        eventually(lambda: not site.litestreams() and site.offsite()["lag_seconds"] < 0.5)
    assert len(list(replicas.iterdir())) == 1
    site.do("account", "notes", "add", "grace@example.com")
    eventually(lambda: len(list(replicas.iterdir())) == 2, "the command's write to be sent")
    site.note("three")
    assert site.shut_down() == 0
    new = host(tmp_path, data=False, start="on-demand").launch()
    new.do("recover", "notes", "--yes")
    assert new.titles() == ["one", "three", "two"]
    assert "grace@example.com" in new.do("account", "notes", "list")


def test_old_copies_are_pruned_with_the_files_that_only_they_name(host, tmp_path):
    site = host(tmp_path, offsite={"continuous": False, "keep_for": "2s"}).serve()

    def stored():
        return [path.read_bytes() for path in tmp_path.glob("notes/files/*")]

    upload(site.client, "kept", b"kept")
    (orphan := site.pb_data / "storage/orphan.bin").write_bytes(b"gone")
    site.do("backup", "notes")
    eventually(lambda: b"gone" in stored())
    orphan.unlink()
    site.do("backup", "notes")
    made = time.time()
    eventually(lambda: time.time() > made + 2 and len(list(tmp_path.glob("notes/backups/*"))) == 1)
    eventually(lambda: b"gone" not in stored())
    assert b"kept" in stored()
    assert "the drill passed" in site.do("drill", "notes")
