"""The bundled tasks and deals apps on real workers: what happens to one leaves the other alone."""

import contextlib
import io
import json
import os
import shutil
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from pcx_supervisor.control.metrics import SERIES
from support import faulty_routes
from support.deployment import (
    PATIENCE,
    REPOSITORY,
    Deployment,
    eventually,
    fact_of,
    is_gone,
)
from support.ports import free_port

ORGANIZATIONS = "/api/collections/organizations/records"
PROJECTS = "/api/collections/projects/records"
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"
SECRETS = ("mail-secret-of-tasks", "google-secret-of-tasks")


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("pair") / "Zoë's site") as site:
        (site.config.parent / "tasks.env").write_text(f"API_KEY={SECRETS[0]}\n")
        (site.config.parent / "tasks.secret").write_text(f"{SECRETS[1]}\n")
        google = {"client_id": "id", "client_secret_file": "tasks.secret"}
        site.supervisor["metrics"] = f"127.0.0.1:{free_port()}"
        site.defaults["health"] = {"interval": "500ms", "timeout": "20s"}
        site.add("tasks", REPOSITORY / "apps/taskcontext", env_file="tasks.env", google=google)
        site.add("deals", REPOSITORY / "apps/dealcontext")
        for name in site.apps:
            shutil.copy(faulty_routes.__file__, site.source(name) / "pb_hooks")
        site.launch()
        site.tokens = {name: site.sign_up(name) for name in site.apps}
        yield site


@contextlib.contextmanager
def deals_in_use(site):
    """Writes to deals and reads each write back, throughout the block and a little beyond it."""
    ending, token, rounds = threading.Event(), site.tokens["deals"], []
    pid = site.wait_for("deals", "ready")["pid"]

    def work():
        while not ending.wait(0.05):
            status, record = site.http("deals", ORGANIZATIONS, {"name": "Example"}, token=token)
            assert status == 200, record
            assert site.sql(
                "deals", token, f"SELECT 1 FROM organizations WHERE id = '{record['id']}'"
            )
            rounds.append(record["id"])

    def await_rounds():
        wanted = len(rounds) + 3
        eventually(lambda: len(rounds) >= wanted or working.done(), "deals to answer")

    with ThreadPoolExecutor() as pool:
        working = pool.submit(work)
        try:
            await_rounds()
            yield await_rounds
            await_rounds()
        finally:
            ending.set()
        working.result()
    assert site.status("deals")["pid"] == pid


def change(site, name, **keys):
    site.apps[name] |= keys
    site.save()
    return site.do("reload")


def test_each_app_has_its_own_process_and_refuses_the_others_token(pair):
    assert len({pair.get(name, "/who")["pid"] for name in pair.apps} - {pair.process.pid}) == 2
    for name, other in (("tasks", "deals"), ("deals", "tasks")):
        assert pair.sql(name, pair.tokens[name], "SELECT name FROM user_directory") == [["ada"]]
        for path, body in (
            ("/api/context/query", {"sql": "SELECT 1"}),
            ("/api/collections/users/auth-refresh", {}),
            ("/api/collections/audit_log/records", None),
        ):
            assert pair.http(name, path, body, token=pair.tokens[other])[0] == 401


def test_a_killed_worker_loses_nothing_and_its_next_request_is_answered(pair):
    token = pair.tokens["tasks"]
    before = pair.wait_for("tasks", "ready")
    with deals_in_use(pair):
        assert pair.http("tasks", PROJECTS, {"key": "KEPT", "name": "x"}, token=token)[0] == 200
        os.kill(before["pid"], signal.SIGKILL)
        eventually(lambda: is_gone(before["pid"]))
        assert pair.sql("tasks", token, "SELECT 1 FROM projects WHERE key = 'KEPT'")
    assert pair.wait_for("tasks", "ready")["restarts"] == before["restarts"] + 1
    assert "killed by SIGKILL" in pair.do("history", "tasks")


def test_a_frozen_worker_is_replaced_and_the_request_that_waited_is_answered(pair):
    pid = pair.wait_for("tasks", "ready")["pid"]
    with deals_in_use(pair), ThreadPoolExecutor() as pool:
        change(pair, "tasks", health={"timeout": "500ms", "failures": 10_000})
        os.kill(pid, signal.SIGSTOP)
        eventually(lambda: psutil.Process(pid).status() == psutil.STATUS_STOPPED)
        waiting = pool.submit(pair.get, "tasks", "/who")
        assert "did not answer its health probe" in pair.wait_for("tasks", "unhealthy")["reason"]
        assert pair.cli("status").status == 1
        change(pair, "tasks", health={"timeout": "500ms", "failures": 1})
        eventually(lambda: is_gone(pid))
        change(pair, "tasks", health={})
        assert waiting.result()["pid"] != pid


def test_a_saturated_app_is_left_alive_while_the_other_answers(pair):
    pid = pair.wait_for("tasks", "ready")["pid"]
    body = json.dumps({"sql": ENDLESS})
    request = (
        f"POST /api/context/query HTTP/1.1\r\nHost: tasks\r\nContent-Length: {len(body)}\r\n"
        f"Content-Type: application/json\r\nAuthorization: {pair.tokens['tasks']}\r\n\r\n{body}"
    )
    with deals_in_use(pair) as await_rounds, contextlib.ExitStack() as clients:
        for _ in range(100):
            address = ("127.0.0.1", pair.port("tasks"))
            client = clients.enter_context(socket.create_connection(address, PATIENCE))
            client.sendall(request.encode())
        eventually(lambda: pair.status("tasks")["probe"].get("inFlight", 0) >= 10)
        await_rounds()
        assert pair.status("tasks")["state"] == "ready"
    eventually(lambda: pair.status("tasks")["probe"]["inFlight"] == 0)
    assert pair.get("tasks", "/who")["pid"] == pid


def test_a_worker_over_its_memory_limit_is_replaced(pair):
    pair.do("restart", "tasks")  # Without the SQL runners of earlier tests.
    used = eventually(lambda: pair.status("tasks")["memory_bytes"])
    assert "restart" in change(pair, "tasks", memory_limit=f"{used // 2**20 + 60}MiB")
    before = pair.wait_for("tasks", "ready")
    with deals_in_use(pair):
        with contextlib.suppress(ConnectionError):
            pair.get("tasks", "/grow/100")
        pair.wait_for("tasks", "ready", other_than=before["pid"])
    assert "memory_limit is" in pair.do("history", "tasks")
    change(pair, "tasks", memory_limit="off")


def test_a_secret_reaches_its_own_worker_and_nothing_else(pair):
    assert set(SECRETS) <= set(pair.get("tasks", "/who")["env"].values())
    family = psutil.Process(pair.process.pid).children(recursive=True)
    public = [
        json.dumps(pair.get("deals", "/who")),
        *(" ".join(fact_of(process, "cmdline")) for process in family),
        *(pair.cli(*words).out for words in (["status", "--json"], ["history"], ["logs", "tasks"])),
        pair.log_file.read_text(),
        httpx.get(f"http://{pair.supervisor['metrics']}/metrics", trust_env=False).text,
        *(file.read_bytes().decode("latin-1") for file in pair.state.rglob("*") if file.is_file()),
    ]
    assert not [text[:200] for text in public for secret in SECRETS if secret in text]


def test_a_rotated_secret_restarts_its_app_and_fails_no_request(pair):
    tasks = pair.wait_for("tasks", "ready")["pid"]
    (pair.config.parent / "deals.env").write_text("API_KEY=rotated\n")
    failures, ending = [], threading.Event()

    def keep_asking():
        with httpx.Client(trust_env=False, verify=False, timeout=PATIENCE) as kept_alive:
            while not ending.wait(0.02):
                answer = kept_alive.post(
                    f"http://127.0.0.1:{pair.port('deals')}{ORGANIZATIONS}",
                    json={"name": "Example"},
                    headers={"Authorization": pair.tokens["deals"]},
                )
                failures.extend([answer.text] if answer.is_error else [])

    with ThreadPoolExecutor() as pool:
        asking = pool.submit(keep_asking)
        try:
            assert "deals: env_file changed: restart" in change(pair, "deals", env_file="deals.env")
        finally:
            ending.set()
        asking.result()
    assert not failures
    assert pair.get("deals", "/who")["env"]["API_KEY"] == "rotated"
    assert pair.status("tasks")["pid"] == tasks


def test_a_setting_that_stops_the_new_worker_leaves_the_old_one_serving(pair):
    with deals_in_use(pair):
        pair.apps["deals"]["env"] = {"REFUSE_TO_BOOT": "no such mail server"}
        pair.save()
        refused = pair.cli("reload")
    assert (refused.status, "no such mail server" in refused.err) == (1, True)
    assert "deals keeps its old configuration" in refused.err
    del pair.apps["deals"]["env"]
    assert change(pair, "deals") == "nothing has changed\n"


def test_metrics_give_every_series_for_every_app(pair):
    url = f"http://{pair.supervisor['metrics']}"
    eventually(lambda: all(pair.wait_for(name, "ready")["probe"] for name in pair.apps))
    lines = httpx.get(f"{url}/metrics", trust_env=False).text.splitlines()
    samples = {line.split()[0]: float(line.split()[1]) for line in lines if line[0] != "#"}
    for name in pair.apps:
        found = {key.split("{")[0] for key in samples if f'app="{name}"' in key}
        # An age is left out while there is nothing to have one.
        unknown = {"pcx_app_drill_age_seconds", "pcx_app_offsite_lag_seconds"}
        if pair.status(name)["backup_age_seconds"] is None:
            unknown.add("pcx_app_backup_age_seconds")
        assert found == set(SERIES) - unknown
        assert samples[f'pcx_app_state{{app="{name}",state="ready"}}'] == 1
        assert samples[f'pcx_app_memory_bytes{{app="{name}"}}'] > 10_000_000
    assert httpx.get(url, trust_env=False).status_code == 404


def test_status_is_a_table_or_json(pair):
    for name in pair.apps:
        pair.wait_for(name, "ready")
    headings, tasks, deals = (line.split() for line in pair.do("status").splitlines())
    assert " ".join(headings[:8]) == "APP STATE LISTEN PID UPTIME MEMORY CPU RESTARTS"
    assert headings[8:] == ["BACKUP", "DRILL", "LAG", "FREE", "RELEASE"]
    first, second = json.loads(pair.do("status", "--json"))["apps"]
    assert tasks[:4] == ["tasks", "ready", pair.apps["tasks"]["listen"], str(first["pid"])]
    assert (deals[-1], second["locked"], second["version_mismatch"]) == (
        second["release"],
        False,
        None,
    )


def test_accounts_are_added_given_tokens_listed_and_disabled(pair, monkeypatch):
    def query_with(token):
        return pair.http("deals", "/api/context/query", {"sql": "SELECT 1"}, token=token)[0]

    monkeypatch.setattr("sys.stdin", io.StringIO("pässword of ben\r\n"))
    add = ("account", "deals", "add", "ben@example.com", "--name=-Ben\x1b[2J", "--password-stdin")
    assert pair.do(*add) == "added ben@example.com\n"
    login = {"identity": "ben@example.com", "password": "pässword of ben"}
    assert pair.http("deals", "/api/collections/users/auth-with-password", login)[0] == 200
    token = pair.do("account", "deals", "token", "ben@example.com", "--duration", "1h").strip()
    assert query_with(token) == 200
    pair.do("account", "deals", "disable", "ben@example.com")
    assert query_with(token) == 401
    row = pair.do("account", "deals", "list").splitlines()[-1].split()
    assert (row[:2], row[-1]) == (["ben@example.com", "-Ben\\x1b[2J"], "disabled")
    refused = pair.cli("account", "deals", "token", "nobody@example.com")
    assert (refused.status, "nobody@example.com" in refused.err) == (1, True)


def test_no_worker_survives_a_killed_supervisor_and_the_next_one_has_the_data(pair):
    for name in pair.apps:
        pair.wait_for(name, "ready")
    family = [child.pid for child in psutil.Process(pair.process.pid).children(recursive=True)]
    pair.shut_down(signal.SIGKILL)
    eventually(lambda: all(map(is_gone, family)))
    assert pair.cli("status").status == 3
    pair.launch()
    for name, token in pair.tokens.items():
        assert pair.wait_for(name, "ready")["restarts"] == 0
        assert pair.sql(name, token, "SELECT 1 FROM user_directory WHERE name = 'ada'")


def test_sigterm_lets_a_request_in_flight_finish(pair):
    """Last in the module: it ends the supervisor."""
    marker = pair.data("tasks") / "parked"
    change(pair, "tasks", stop_timeout=f"{PATIENCE}s")
    pids = [pair.wait_for(name, "ready")["pid"] for name in ("tasks", "deals")]
    with ThreadPoolExecutor() as pool:
        in_flight = pool.submit(pair.get, "tasks", "/park")
        eventually(marker.exists)
        pair.process.terminate()
        eventually(lambda: is_gone(pids[1]))
        marker.unlink()
        assert in_flight.result() == "done"
    assert pair.process.wait(PATIENCE) == 0
    assert is_gone(pids[0])
