"""Problems show in `status` and the metrics, and alert once when they begin and end."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from pcx_supervisor.control.problems import is_nearly_full
from support.deployment import eventually
from support.ports import free_port

GIB = 1024**3


@pytest.fixture
def webhook(site):
    """A server that notes the alerts posted to it, while its `status` is 200."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = server.status
            if status == 200:
                server.told.append((event["app"], event["kind"], event["state"]))
            self.send_response(status)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.told, server.status = [], 200
        site.supervisor["alerts"] = {"webhook": f"http://127.0.0.1:{server.server_port}/secret"}
        thread = threading.Thread(target=server.serve_forever, args=(0.05,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def test_a_crash_loop_alerts_once_across_a_restart_and_a_failing_webhook(site, webhook):
    webhook.status = 500
    site.add_stand_in("a", env_file="a.env", backoff={"max": "200ms", "reset_after": "1s"})
    site.launch()
    shown = eventually(lambda: "answered 500" in (out := site.cli("status").out) and out)
    assert "secret" not in shown
    site.shut_down()
    webhook.status = 200
    site.launch()
    eventually(lambda: webhook.told and site.status("a")["restarts"] > 8)
    site.config.with_name("a.env").touch()
    eventually(lambda: len(webhook.told) > 1)
    assert webhook.told == [("a", "crash_loop", "began"), ("a", "crash_loop", "ended")]


def test_a_failed_backup_and_upgrade_show_until_they_are_mended(site, webhook):
    site.supervisor["metrics"] = address = f"127.0.0.1:{free_port()}"
    site.add_scaffold("a", backups={"every": "1s"})
    site.launch()
    eventually(lambda: site.status("a")["backup_age_seconds"] is not None)
    obstacle = site.data("a").with_name("backups") / ".draft"
    eventually(lambda: obstacle.touch() or obstacle.is_file())
    eventually(lambda: webhook.told)
    shown = site.cli("status")
    assert (shown.status, "the scheduled backup failed" in shown.out) == (1, True)
    metrics = httpx.get(f"http://{address}/metrics", trust_env=False).text
    assert 'pcx_app_problem{app="a",kind="backup"} 1.0' in metrics
    assert 'pcx_app_backup_age_seconds{app="a"}' in metrics
    assert 'pcx_app_free_disk_bytes{app="a"}' in metrics
    obstacle.unlink()
    site.apps["a"]["backups"] = {"every": "1d"}
    site.save()
    site.do("reload")
    site.do("backup", "a")
    eventually(lambda: len(webhook.told) == 2)

    (broken := site.source("a") / "pb_migrations/9_broken.py").write_text("broken(")
    assert site.cli("upgrade", "a").status == 1
    assert "the last upgrade failed" in site.do("status")
    eventually(lambda: len(webhook.told) == 3)
    broken.unlink()
    site.do("upgrade", "a")
    eventually(lambda: len(webhook.told) == 4)
    states = ("began", "ended")
    assert webhook.told == [
        ("a", kind, state) for kind in ("backup", "upgrade") for state in states
    ]


@pytest.mark.parametrize(
    ("free", "total", "database", "full"),
    [
        (0.2, 1, 0, True),
        (0.5, 1, 0.1, False),
        (3, 20, 2, True),
        (4, 100, 0, True),
        (6, 4000, 1, False),
    ],
)
def test_when_a_disk_is_nearly_full(free, total, database, full):
    assert is_nearly_full(free * GIB, total * GIB, database * GIB) is full
