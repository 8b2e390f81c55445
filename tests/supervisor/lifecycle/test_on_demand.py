"""`start = "on-demand"`."""

import json

import httpx
import psutil
import pytest

from support.deployment import PATIENCE, Deployment, eventually, is_gone
from support.streams import Stream


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("on-demand")) as site:
        site.add_scaffold("notes", start="on-demand", idle_stop="1s")
        yield site.launch()


def test_there_is_no_process_until_the_first_connection_which_is_served(site):
    assert site.wait_for("notes", "idle")["pid"] is None
    assert not psutil.Process(site.process.pid).children()
    assert site.cli("status").status == 0
    assert site.get("notes", "/api/health")
    site.wait_for("notes", "idle")
    assert [entry["event"] for entry in site.history("notes")] == ["start", "idle"]
    assert not psutil.Process(site.process.pid).children()


def test_an_open_stream_keeps_the_worker(site):
    url = f"http://127.0.0.1:{site.port('notes')}"
    with httpx.Client(base_url=url, trust_env=False, verify=False, timeout=PATIENCE) as client:
        with Stream(client, "notes/*"):
            first = site.wait_for("notes", "ready")
            eventually(lambda: site.status("notes")["uptime_seconds"] > first["uptime_seconds"] + 3)
            assert site.status("notes")["pid"] == first["pid"]
        assert site.wait_for("notes", "idle")["restarts"] == 0
    assert is_gone(first["pid"])


def test_an_idle_app_takes_accounts_and_is_backed_up_without_being_woken(site):
    site.get("notes", "/api/health")
    site.wait_for("notes", "idle")
    starts = [entry for entry in site.history("notes") if entry["event"] == "start"]
    assert "password: " in site.do("account", "notes", "add", "ada@example.com")
    site.apps["notes"]["backups"] = {"every": "1d"}
    site.save()
    site.do("reload")
    (backup,) = eventually(lambda: json.loads(site.do("backups", "notes", "--json"))["backups"])
    assert backup["kind"] == "scheduled"
    assert backup["id"] in site.do("backups", "notes")
    assert [entry for entry in site.history("notes") if entry["event"] == "start"] == starts


def test_a_worker_that_is_leaving_is_not_asked_to_lock(tmp_path):
    with Deployment(tmp_path) as site:
        site.add_stand_in(
            "a", "lingering", start="on-demand", idle_stop="100ms", stop_timeout="500ms"
        )
        site.launch().get("a")

        def leaving():
            status = site.status("a")
            return status["state"] == "idle" or status["probe"].get("idleMs", 0) >= 100

        eventually(leaving, "the worker to be told to leave")
        assert "a is locked" in site.do("lock", "a")
