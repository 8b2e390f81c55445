"""Real processes that misbehave. The workers are stand-ins; the supervisor is the real one."""

import json
import os
import re
import signal
import socket
import subprocess

import psutil
import pytest

from pcx_supervisor.config.paths import short_path
from support.deployment import BIN, PATIENCE, Deployment, eventually, is_gone

BROKEN = {
    "crash": "the worker exited with status 1: RuntimeError: the stand-in crashed",
    "newer": "speaks protocol 99",
    "elsewhere": "runs release another",
    "swollen": "memory_limit is 64 MiB",
    "late": "not ready in 0.2s (start_timeout)",
    "port": "the port is already in use",
    "secret": "apps.secret.google.client_secret_file: ",
    "folder": "apps.folder.path: ",
    "account": 'there is no account "pcx-no-such-account"',
    "pinned": "POCKETCONTEXT_VERSION is '9.9.9' but the worker is 0.1.0",
}


@pytest.fixture(scope="module")
def crowd(tmp_path_factory):
    """Broken apps of every kind, listed ahead of sound ones."""
    with Deployment(tmp_path_factory.mktemp("crowd")) as site:
        site.defaults["backoff"] = {"initial": "1h", "max": "1h"}
        site.add_stand_in("slow", "slow", start_timeout="1h")
        for fault in ("crash", "newer", "elsewhere"):
            site.add_stand_in(fault, fault)
        site.add_stand_in("late", "slow", start_timeout="200ms")
        site.add_stand_in("swollen", "greedy", memory_limit="64MiB")
        site.add_stand_in("port")
        site.add_stand_in("secret", google={"client_id": "x", "client_secret_file": "s.secret"})
        site.add_stand_in("folder", path="nowhere")
        site.add_stand_in("account", user="pcx-no-such-account")
        site.add_stand_in("pinned", version_pin="enforce")
        for name in ("sound", "warned", "wedged", "noisy", "edited", "paused", "robbed"):
            site.add_stand_in(name, logs={"max_size": "256KiB", "keep": 2})
        site.add_stand_in("greedy", memory_limit="64MiB")
        for name in ("pinned", "warned"):
            (site.source(name) / "POCKETCONTEXT_VERSION").write_text("9.9.9\r\n")
        with socket.create_server(("127.0.0.1", site.port("port"))) as site.squatter:
            yield site.launch()


@pytest.mark.parametrize("name", BROKEN)
def test_status_says_why_an_app_is_down_and_when_it_is_tried_again(crowd, name):
    status = crowd.wait_for(name, "backoff")
    assert BROKEN[name] in status["reason"]
    assert 1000 < status["next_try_seconds"] <= 3600
    table = crowd.cli("status", name)
    assert table.status == 1
    assert BROKEN[name] in table.out
    assert "next try in" in table.out


def test_broken_and_slow_apps_hold_no_other_back(crowd):
    status = crowd.wait_for("sound", "ready")
    assert crowd.get("sound")["pid"] == status["pid"]
    assert crowd.status("slow")["state"] == "starting"
    assert status["memory_bytes"] > 1_000_000
    assert crowd.cli("status", "sound").status == 0
    assert crowd.data("sound").stat().st_mode & 0o777 == 0o700


def test_a_mended_app_starts_and_start_reports_the_outcome(crowd):
    crowd.wait_for("port", "backoff")
    failed = crowd.cli("start", "port")
    assert (failed.status, "already in use" in failed.err) == (1, True)
    crowd.squatter.close()
    assert "port is ready" in crowd.do("start", "port")
    crowd.set_fault("crash", None)
    assert "crash is ready" in crowd.do("start", "crash")


def test_status_fails_during_the_next_try_too_but_not_during_the_first(site):
    site.add_stand_in("first", "slow", start_timeout="1h")
    site.add_stand_in("again", "crash", start_timeout="1h")
    site.launch().wait_for("again", "backoff")
    site.set_fault("again", "slow")
    eventually(lambda: not site.status("again")["update_waiting"], "a try with the new source")
    assert (site.status("again")["state"], site.cli("status", "again").status) == ("starting", 1)
    assert site.cli("status", "first").status == 0


def test_a_version_mismatch_only_shows_unless_it_is_enforced(crowd):
    assert "'9.9.9'" in crowd.wait_for("warned", "ready")["version_mismatch"]
    assert "version mismatch" in crowd.do("status", "warned")


def test_a_wedged_writer_is_replaced_and_named(crowd):
    pid = crowd.get("wedged", "/wedge?on")["pid"]
    crowd.wait_for("wedged", "ready", other_than=pid)
    assert "hook slow.py has held the write connection" in crowd.do("logs", "wedged")


def test_a_worker_over_its_memory_limit_is_replaced(crowd):
    pid = crowd.get("greedy")["pid"]
    with socket.create_connection(("127.0.0.1", crowd.port("greedy"))) as client:
        client.sendall(b"GET /grow?80 HTTP/1.0\r\n\r\n")
        assert crowd.wait_for("greedy", "ready", other_than=pid)["restarts"] == 1
    assert "memory_limit is 64 MiB" in crowd.do("history", "greedy")


def test_a_flood_of_output_never_blocks_and_stays_bounded_on_disk(crowd):
    pid = crowd.get("noisy", "/flood?100")["pid"]

    def last_line_arrives():
        crowd.get("noisy", "/print?the-end")
        return "the-end" in crowd.do("logs", "noisy", "-n", 5)

    eventually(last_line_arrives)
    files = list((crowd.state / "apps/noisy/logs").iterdir())
    assert sum(file.stat().st_size for file in files) <= 3 * 256 * 1024
    status = crowd.status("noisy")
    assert (status["pid"], status["dropped_log_lines"] > 0) == (pid, True)


def test_logs_can_be_followed(crowd):
    crowd.get("sound", "/print?before")
    command = [BIN / "pcx-supervisor", "logs", "sound", "-f", "--config", crowd.config]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as follower:
        try:
            assert follower.stdout.readline() == "before\n"
            crowd.get("sound", "/print?after")
            assert follower.stdout.readline() == "after\n"
        finally:
            follower.kill()


def test_an_edit_changes_nothing_until_an_upgrade_even_across_a_crash(crowd):
    before = crowd.wait_for("edited", "ready")
    assert not before["update_waiting"]
    crowd.set_fault("edited", "crash")
    grandchild = crowd.get("edited", "/fork")
    os.kill(before["pid"], signal.SIGKILL)
    after = crowd.wait_for("edited", "ready", other_than=before["pid"])
    assert (after["release"], after["update_waiting"]) == (before["release"], True)
    assert crowd.get("edited")["cwd"].endswith(f"releases/{before['release']}")
    eventually(lambda: is_gone(grandchild))
    assert [entry["event"] for entry in crowd.history("edited")] == ["start", "crash", "start"]


def test_stop_ends_the_whole_group_and_closes_the_port(crowd):
    pids = [crowd.get("paused")["pid"], crowd.get("paused", "/fork")]
    crowd.do("stop", "paused")
    eventually(lambda: all(map(is_gone, pids)))
    assert crowd.cli("status", "paused").status == 0
    with pytest.raises(ConnectionRefusedError):
        crowd.get("paused")
    crowd.do("start", "paused")
    assert crowd.status("paused")["pid"] == crowd.get("paused")["pid"]


def test_an_app_whose_database_has_gone_does_not_start_empty(crowd):
    crowd.wait_for("robbed", "ready")
    crowd.do("stop", "robbed")
    (crowd.data("robbed") / "data.db").unlink()
    refused = crowd.cli("start", "robbed")
    assert (refused.status, "has no database" in refused.err) == (1, True)
    assert not (crowd.data("robbed") / "data.db").exists()
    assert "ready" in crowd.do("start", "robbed", "--allow-empty")


def test_allow_empty_lapses_when_the_database_is_there(site):
    site.add_stand_in("a")
    site.launch().wait_for("a", "ready")
    site.do("stop", "a")
    site.apps["a"]["env_file"] = secret = site.root / "a.env"
    secret.write_text("A=1")
    site.save()
    site.do("reload")
    release = site.status("a")["release"]
    secret.unlink()
    (site.source("a") / "edited").touch()
    assert site.cli("start", "a", "--allow-empty").status == 1
    secret.write_text("A=1")
    assert site.wait_for("a", "ready")["release"] == release


def test_a_misspelt_app_gets_a_hint(crowd):
    for command in ("status", "logs", "restart", "history"):
        ran = crowd.cli(command, "suond")
        assert (ran.status, 'did you mean "sound"?' in ran.err) == (1, True)


def test_the_control_socket_is_private_and_survives_nonsense(crowd):
    run = crowd.state / "run"
    assert run.stat().st_mode & 0o777 == 0o700
    assert (run / "control.sock").stat().st_mode & 0o777 == 0o600
    with short_path(run / "control.sock") as path:
        for nonsense in (b"\xff\n", b"[]\n", b'{"version": 1}\n', b'{"version": 2}\n', b"{"):
            with socket.socket(socket.AF_UNIX) as client:
                client.connect(path)
                client.sendall(nonsense)
    assert crowd.cli("status", "sound").status == 0


def test_a_second_supervisor_is_refused(crowd):
    command = [BIN / "pcx-supervisor", "--config", crowd.config, "run"]
    second = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)
    assert second.returncode == 1
    assert f"a supervisor (pid {crowd.process.pid}) already runs" in second.stderr
    assert crowd.cli("status", "sound").status == 0


def test_the_log_is_json_when_it_is_not_a_terminal(crowd):
    crowd.wait_for("sound", "ready")
    entries = [json.loads(line) for line in crowd.log_file.read_text().split("\n")[:-1]]
    assert {"timestamp", "level", "event"} <= entries[0].keys()


def test_the_log_is_readable_on_a_terminal(site):
    site.add_stand_in("a")
    screen, terminal = os.openpty()
    with os.fdopen(screen, "rb") as lines, os.fdopen(terminal, "wb") as stderr:
        site.launch(stderr=stderr)
        line = next(line for line in lines if b"ready at" in line)
        site.shut_down()
    assert re.match(rb"\d\d:\d\d:\d\d \[info +\] ready at ", re.sub(rb"\x1b\[\d*m", b"", line))


def test_a_second_interrupt_does_not_wait_for_the_workers(site):
    site.add_stand_in("deaf", "deaf", stop_timeout="1h")
    pid = site.launch().wait_for("deaf", "ready")["pid"]
    site.process.send_signal(signal.SIGINT)
    eventually(lambda: '"stopping"' in site.log_file.read_text())
    assert site.shut_down(signal.SIGINT) == 0
    assert is_gone(pid)


def test_a_worker_gets_its_own_settings_and_nothing_else(site):
    (site.config.parent / "a.env").write_text("SMTP_PASSWORD=of-a\n")
    (site.config.parent / "a.secret").write_text("google-of-a\n")
    google = {"client_id": "id", "client_secret_file": "a.secret", "workspace_domain": "a.example"}
    site.add_stand_in("a", env_file="a.env", google=google, public_url="https://a.example/")
    site.add_stand_in("b", traces={"max_size": "1KiB", "max_age": "1h", "keep": 2})
    site.launch(env={"OPERATORS_SECRET": "of-the-operator"})
    site.wait_for("a", "ready")
    a, b = site.get("a")["env"], site.get("b")["env"]
    expected = {
        "SMTP_PASSWORD": "of-a",
        "BASE_URL": "https://a.example",
        "PCX_GOOGLE_CLIENT_ID": "id",
        "PCX_GOOGLE_CLIENT_SECRET": "google-of-a",
        "PCX_GOOGLE_WORKSPACE_DOMAIN": "a.example",
    }
    assert expected.items() <= a.items()
    assert not b.keys() & {*expected, "OPERATORS_SECRET"}
    traces = [b[f"PCX_TRACES_{name}"] for name in ("MAX_BYTES", "MAX_AGE_SECONDS", "KEEP")]
    assert traces == ["1024", "3600", "2"]
    public = site.do("status", "--json") + site.log_file.read_text()
    assert "of-a" not in public + " ".join(psutil.Process(site.get("a")["pid"]).cmdline())


def test_a_garbled_answer_from_one_worker_ends_no_other(site):
    site.add_stand_in("a", fault="garbled")
    site.add_stand_in("b")
    site.launch().wait_for("a", "ready")
    before = site.wait_for("b", "ready")["pid"]
    site.do("stop", "a")
    assert site.get("b")["pid"] == before


def test_a_lock_that_was_set_over_http_is_in_the_history(site):
    def events():
        return [entry["event"] for entry in site.history("a") if "lock" in entry["event"]]

    site.add_stand_in("a")
    site.launch().get("a", "/lock?on")
    eventually(lambda: events() == ["lock"], "the lock")
    site.get("a", "/lock?off")
    eventually(lambda: events() == ["lock", "unlock"], "the unlock")


def test_a_probe_that_a_lock_overtakes_adds_nothing_to_the_history(site):
    site.add_stand_in("a", "overtaken")
    site.launch()
    eventually(lambda: "a probe is overdue" in site.do("logs", "a"))
    site.do("lock", "a")
    site.get("a")
    eventually(lambda: site.status("a")["probe"].get("requests", {}).get("2xx"), "a later probe")
    assert "over HTTP" not in str(site.history("a"))


def test_sigterm_escalates_for_a_worker_that_will_not_leave(site):
    site.add_stand_in("deaf", "deaf", stop_timeout="300ms")
    pid = site.launch().wait_for("deaf", "ready")["pid"]
    assert site.shut_down() == 0
    assert is_gone(pid)
    assert site.cli("status").status == 3


def test_nothing_outlives_a_killed_supervisor_and_the_next_starts_cleanly(site):
    for name, fault in (("plain", None), ("deaf", "deaf"), ("frozen", None), ("off", None)):
        site.add_stand_in(name, fault, stop_timeout="300ms")
    site.launch().wait_for("off", "ready")
    site.do("stop", "off")
    site.get("plain", "/fork")
    site.get("deaf")
    os.kill(site.get("frozen")["pid"], signal.SIGSTOP)
    family = [child.pid for child in psutil.Process(site.process.pid).children(recursive=True)]
    site.shut_down(signal.SIGKILL)
    site.launch()
    for name in ("plain", "deaf", "frozen"):
        assert site.wait_for(name, "ready")["restarts"] == 0
    eventually(lambda: all(map(is_gone, family)))
    assert site.status("off")["state"] == "stopped"


def test_a_stalled_reader_of_the_supervisors_log_stalls_nothing(site):
    site.add_stand_in("a")
    reader, writer = os.pipe()
    try:
        os.set_blocking(writer, False)
        with pytest.raises(BlockingIOError):
            while True:
                os.write(writer, b"x" * 512)
        os.set_blocking(writer, True)
        pid = site.launch(stderr=writer).wait_for("a", "ready")["pid"]
        os.kill(pid, signal.SIGKILL)
        site.wait_for("a", "ready", other_than=pid)
        assert site.shut_down() == 0
    finally:
        os.close(reader)
        os.close(writer)
