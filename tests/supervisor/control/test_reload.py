import signal
import socket

import pytest

from support.deployment import Deployment, eventually, is_gone
from support.ports import free_port


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("reload")) as site:
        site.add_stand_in("bystander")
        pid = site.launch().wait_for("bystander", "ready")["pid"]
        yield site
        assert site.status("bystander")["pid"] == pid, (
            "a reload touched an app that had not changed"
        )


def test_an_unchanged_file_changes_nothing(running):
    assert running.do("reload") == "nothing has changed\n"


def test_a_change_of_alerts_is_reported_and_check_names_a_missing_program(running):
    running.supervisor["alerts"] = {"command": ["/no/such/program"]}
    running.save()
    assert running.do("reload", "--dry-run") == "alerts: changed\n"
    assert "/no/such/program is not a program" in running.cli("check").out
    del running.supervisor["alerts"]
    running.save()


def test_apps_are_added_and_removed_and_a_dry_run_only_tells(running):
    running.add_stand_in("guest")
    assert running.do("reload", "--dry-run") == "guest: start\n"
    assert running.cli("status", "guest").status == 1
    assert "guest is ready" in running.do("reload")
    pid, port = running.get("guest")["pid"], running.port("guest")
    del running.apps["guest"]
    running.save()
    running.do("reload")
    assert is_gone(pid)
    socket.create_server(("127.0.0.1", port)).close()
    assert (running.data("guest") / "data.db").exists()


def test_a_policy_applies_without_a_restart(running):
    running.add_stand_in("tuned")
    running.do("reload")
    pid = running.status("tuned")["pid"]
    running.apps["tuned"] |= {"start": "on-demand", "idle_stop": "1h"}
    running.save()
    assert "start, idle_stop changed: apply without a restart" in running.do("reload")
    assert running.status("tuned")["pid"] == pid
    running.apps["tuned"]["idle_stop"] = "100ms"
    running.save()
    running.process.send_signal(signal.SIGHUP)
    assert running.wait_for("tuned", "idle")["pid"] is None
    running.apps["tuned"]["start"] = "always"
    running.save()
    assert "tuned is ready" in running.do("reload")


def test_two_apps_can_swap_ports(running):
    for name in ("left", "right"):
        running.add_stand_in(name, env={"WHO": name})
    running.do("reload")
    left, right = running.apps["left"], running.apps["right"]
    left["listen"], right["listen"] = right["listen"], left["listen"]
    running.save()
    running.do("reload")
    assert [running.get(name)["env"]["WHO"] for name in ("left", "right")] == ["left", "right"]


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ({"strat": "always"}, 'did you mean "start"?'),
        ({"path": "nowhere"}, "is not a folder"),
        ({"env_file": "none.env"}, "none.env does not exist"),
        ({"listen": "taken"}, "already in use"),
    ],
)
def test_a_mistake_anywhere_keeps_the_whole_old_configuration(running, mistake, cause):
    good = dict(running.apps["bystander"])
    with socket.create_server(("127.0.0.1", free_port())) as squatter:
        if "listen" in mistake:
            mistake = {"listen": f"127.0.0.1:{squatter.getsockname()[1]}"}
        running.apps["bystander"] |= mistake
        running.add_stand_in("innocent")
        refused = running.cli("reload")
        running.process.send_signal(signal.SIGHUP)
        eventually(lambda: cause.replace('"', '\\"') in running.log_file.read_text())
    assert (refused.status, cause in refused.err) == (1, True)
    assert running.cli("status", "innocent").status == 1
    running.apps["bystander"] = good
    del running.apps["innocent"]
    running.save()
    assert running.get("bystander")
