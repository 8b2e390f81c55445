"""The notify protocol and the descriptor store, with the test in systemd's place."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import pytest

from support.deployment import BIN, PATIENCE, REPOSITORY, eventually, is_gone

# Moves the descriptor to 3 and names this process in LISTEN_PID, as systemd does.
PASS_LISTENER = """
import os, sys
os.dup2(int(sys.argv[1]), 3)
os.environ.update(LISTEN_FDS="1", LISTEN_PID=str(os.getpid()))
os.execv(sys.argv[2], sys.argv[2:])
"""


class Manager:
    def __init__(self, path):
        self.env = {"NOTIFY_SOCKET": str(path), "WATCHDOG_USEC": "300000"}
        self.heard, self.store, self.delay = [], {}, 0
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(str(path))

    def listen(self):
        while (received := socket.recv_fds(self.socket, 4096, 1))[0] != b"end":
            fields = dict(line.split("=", 1) for line in received[0].decode().split("\n"))
            if "FDNAME" in fields and fields["FDNAME"] in self.store:
                time.sleep(self.delay)
                os.close(self.store.pop(fields["FDNAME"]))
            if "FDSTORE" in fields:
                self.store[fields["FDNAME"]] = received[1][0]
            self.heard.append(fields)

    def count(self, field):
        return sum(field in fields for fields in self.heard)


@pytest.fixture
def manager():
    # Not under tmp_path, which may be too long for a socket's name.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        manager = Manager(Path(folder, "notify"))
        thread = threading.Thread(target=manager.listen)
        thread.start()
        with manager.socket:
            yield manager
            manager.socket.sendto(b"end", manager.env["NOTIFY_SOCKET"])
            thread.join()
        for fd in manager.store.values():
            os.close(fd)


def test_readiness_watchdog_reload_and_stop_are_announced(manager, site):
    site.add_stand_in("sound")
    site.add_stand_in("broken", "crash")
    site.launch(env=manager.env)
    eventually(lambda: manager.count("READY") == 1 and manager.count("WATCHDOG") >= 3)
    assert "NOTIFY_SOCKET" not in site.get("sound")["env"]
    site.process.send_signal(signal.SIGHUP)
    eventually(lambda: manager.count("READY") == 2)
    site.do("stop", "broken")
    eventually(lambda: len(manager.store) == 1)
    site.shut_down()
    eventually(lambda: manager.count("STOPPING"))
    milestones = [m for m in manager.heard if m.keys() & {"READY", "RELOADING", "STOPPING"}]
    assert [next(iter(m)) for m in milestones] == ["READY", "RELOADING", "READY", "STOPPING"]
    assert int(milestones[1]["MONOTONIC_USEC"]) > 0
    assert "1 ready" in milestones[2]["STATUS"]


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["restart", "crash"])
def test_a_connection_made_between_two_supervisors_is_served(manager, site, how):
    site.add_stand_in("a")
    old = site.launch(env=manager.env).wait_for("a", "ready")["pid"]
    site.shut_down(how)
    eventually(lambda: is_gone(old))
    (stored,) = eventually(lambda: [os.dup(fd) for fd in manager.store.values()])
    with socket.create_connection(("127.0.0.1", site.port("a")), PATIENCE) as client:
        client.sendall(b"GET / HTTP/1.0\r\n\r\n")
        prefix = [sys.executable, "-c", PASS_LISTENER, str(stored)]
        site.launch(env=manager.env, prefix=prefix, pass_fds=[stored])
        os.close(stored)
        assert client.recv(100).startswith(b"HTTP/1.0 200")


def test_a_port_that_systemd_is_slow_to_close_goes_to_another_app_without_a_failure(manager, site):
    for name in ("left", "right"):
        site.add_stand_in(name, env={"WHO": name})
    site.launch(env=manager.env)
    eventually(lambda: len(manager.store) == 2 and manager.count("READY"))
    manager.delay = 0.3
    left, right = site.apps["left"], site.apps["right"]
    left["listen"], right["listen"] = right["listen"], left["listen"]
    site.save()
    site.do("reload")
    assert [site.get(name)["env"]["WHO"] for name in ("left", "right")] == ["left", "right"]


def settings_of(unit):
    lines = [line for line in unit.read_text().splitlines() if line[:1].isalpha()]
    return dict(line.split("=", 1) for line in lines)


def test_the_unit_keeps_its_promises(tmp_path):
    unit = REPOSITORY / "systemd" / "pcx-supervisor.service"
    promised = {"Type": "notify", "OOMPolicy": "continue", "KillMode": "mixed"}
    assert promised.items() <= settings_of(unit).items()
    assert {"WatchdogSec", "ExecReload", "StateDirectory", "FileDescriptorStoreMax"} <= set(
        settings_of(unit)
    )
    # systemd has the last word wherever it is installed.
    if analyze := shutil.which("systemd-analyze"):
        installed = tmp_path / unit.name
        installed.write_text(unit.read_text().replace("/opt/pcx/current/bin", str(BIN)))
        for drop_in in (None, unit.with_name("per-app-users.conf")):
            if drop_in:
                (tmp_path / f"{unit.name}.d").mkdir()
                shutil.copy(drop_in, tmp_path / f"{unit.name}.d")
            verdict = subprocess.run([analyze, "verify", installed], capture_output=True, text=True)
            assert (verdict.returncode, "pcx" in verdict.stderr) == (0, False), verdict.stderr
