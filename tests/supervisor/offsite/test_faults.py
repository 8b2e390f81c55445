"""A bucket that refuses, hangs and loses objects, and a Litestream that is too old."""

import json
import os
import sys

import pytest

from support.deployment import eventually
from support.lifecycle_app import query, upload

pytestmark = pytest.mark.s3


def alerts(site):
    file = site.root / "alerts.jsonl"
    lines = file.read_text().splitlines() if file.exists() else []
    return [(event["kind"], event["state"]) for event in map(json.loads, lines)]


def with_alerts(site):
    script = "import sys; open(sys.argv[1], 'a').write(sys.stdin.read())"
    command = [sys.executable, "-IS", "-c", script, str(site.root / "alerts.jsonl")]
    site.supervisor["alerts"] = {"command": command}
    site.save()
    return site


def test_an_unreachable_bucket_fails_no_request_and_is_caught_up(host, faulty_bucket):
    site = with_alerts(host(faulty_bucket, offsite={"max_lag": "4s", "max_buffer": "300KiB"}))
    site.serve().await_sent()
    spool = site.home / "offsite/spool"
    faulty_bucket.proxy.refuse()
    with site.traffic(readers=True) as traffic:
        record = upload(site.client, "in the outage", b"bytes")
        eventually(lambda: "lag" in site.status("notes")["problems"])
        shown = site.cli("status")
        assert shown.status == 1
        assert "behind: cannot use s3://" in shown.out
        faulty_bucket.proxy.hang()
        site.do("restart", "notes")
        # Past max_buffer, what was recorded is dropped for a new, whole copy.
        before = set(spool.glob("*/meta"))
        query(site.pb_data, "CREATE TABLE ballast AS SELECT randomblob(400000)")
        eventually(lambda: not before & set(spool.glob("*/meta")), "the buffer to be dropped")
    assert traffic.failures == []
    faulty_bucket.proxy.mend()
    site.await_sent()
    eventually(lambda: alerts(site) == [("lag", "began"), ("lag", "ended")], alerts(site))
    assert site.cli("status").status == 0
    site.die()

    faulty_bucket.proxy.refuse()
    new = host(faulty_bucket, data=False).launch()
    assert "may have some offsite" in new.wait_for("notes", "backoff")["reason"]
    faulty_bucket.proxy.mend()
    new.do("recover", "notes", "--yes")
    traffic.check_writes(new.pb_data)
    assert new.client.get(record["url"]).content == b"bytes"


def test_an_app_stays_stopped_while_a_failed_handoff_may_have_freed_its_lease(host, faulty_bucket):
    site = host(faulty_bucket).serve()
    site.note("kept")
    faulty_bucket.proxy.refuse_after(b'"released":true')
    assert "The lease may be free" in site.cli("handoff", "notes").err
    assert site.status("notes")["state"] == "stopped"
    faulty_bucket.proxy.mend()
    site.do("handoff", "notes")
    new = host(faulty_bucket, data=False).launch()
    new.do("recover", "notes")
    assert new.titles() == ["kept"]


def test_a_drill_finds_each_kind_of_loss_and_starts_afresh(host, bucket):
    site = with_alerts(host(bucket, offsite={"drill_every": "1d"})).serve()
    eventually(lambda: site.offsite()["drill_age_seconds"], "the first drill, on schedule")
    upload(site.client, "a file", b"bytes")
    site.do("backup", "notes")
    site.do("drill", "notes")

    def newest(prefix, part=""):
        return [key for key in bucket.keys(f"pcx/notes/{prefix}") if part in key][-1]

    def garble(key):
        bucket.write(key, bytes(len(bucket.read(key))))

    base = "-0000000000000001-"
    for harm, cause in [
        (lambda: bucket.lose(newest("replicas", base)), "has lost its first part"),
        (lambda: garble(newest("replicas", base)), "Litestream cannot restore it"),
        (lambda: garble(newest("files")), "lacks 1 stored files"),
        (lambda: bucket.lose(newest("backups", "data.db")), "data.db is missing"),
    ]:
        harm()
        assert cause in site.cli("drill", "notes").err
        assert site.cli("status").status == 1
        eventually(lambda: alerts(site)[-1:] == [("drill", "began")])
        site.do("drill", "notes")
        eventually(lambda: alerts(site)[-1:] == [("drill", "ended")])
    assert len(alerts(site)) == 8

    for key in bucket.keys("pcx"):
        bucket.lose(key)
    site.note("after the bucket was emptied")
    eventually(lambda: bucket.keys("pcx/notes/backups") and bucket.keys("pcx/notes/files"))
    site.do("drill", "notes")


def test_recovery_says_what_the_bucket_has_lost(host, bucket):
    old = host(bucket).serve()
    upload(old.client, "one", b"lost bytes")
    old.await_sent()
    before = bucket.keys("pcx/notes/replicas")
    for title in ("two", "three"):
        old.note(title)
        old.await_sent()
    old.die()
    bucket.lose(min(set(bucket.keys("pcx/notes/replicas")) - set(before)))
    [file] = [key for key in bucket.keys("pcx/notes/files") if bucket.read(key) == b"lost bytes"]
    bucket.lose(file)
    new = host(bucket, data=False).launch()
    said = new.do("recover", "notes", "--yes")
    assert "so later writes are lost too" in said
    assert "1 stored files are lost or damaged" in said
    assert new.titles() == ["one"]


def test_recovery_records_why_it_passed_over_a_replica(host, tmp_path):
    old = host(tmp_path).serve()
    old.note("one")
    old.do("backup", "notes")
    eventually(lambda: list(tmp_path.glob("notes/backups/*-manual/manifest.json")), "the backup")
    old.note("two")
    old.await_sent()
    old.die()
    for segment in tmp_path.glob("notes/replicas/*/ltx/*.ltx"):
        segment.write_bytes(bytes(segment.stat().st_size))
    new = host(tmp_path, data=False).launch()
    assert "recovered the backup" in new.do("recover", "notes", "--yes")
    assert "is damaged: Litestream cannot restore it" in new.do("history", "notes")
    assert new.titles() == ["one"]


def test_an_old_litestream_is_refused_and_the_app_serves(host, tmp_path):
    (program := tmp_path / "litestream").write_text("#!/bin/sh\necho v0.5.10\n")
    program.chmod(0o755)
    site = host(tmp_path / "unmounted")
    site.serve(env={"PATH": f"{tmp_path}{os.pathsep}{os.defpath}"}).note("served")
    eventually(lambda: "is version 0.5.10" in site.cli("status").out)
    assert "mount or create it" in site.cli("drill", "notes").err
    assert "mount or create it" in site.cli("check").out
    assert "it goes offsite only once this is mended" in site.do("backup", "notes")
    assert not (tmp_path / "unmounted").exists()
    site.apps["notes"]["offsite"] |= {"url": f"file://{tmp_path}", "continuous": False}
    site.save()
    site.do("reload")
    site.do("backup", "notes")
    eventually(lambda: list(tmp_path.glob("notes/backups/*/manifest.json")), "the new keys")
