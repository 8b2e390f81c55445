"""What an operation leaves behind must not spoil the next one."""

import http.client
import signal
from contextlib import closing

from support.deployment import PATIENCE, eventually, is_gone
from support.lifecycle_app import add_note, titles
from support.upgrade_deployment import PARK, SabotagedSite


def test_an_undo_that_is_owed_spares_another_data_folder(tmp_path_factory, tmp_path):
    with SabotagedSite(tmp_path_factory, maintenance={"adopted": False}).revive() as site:
        name = site.next_release(*PARK)
        upgrade = site.later("upgrade", "notes")
        site.await_parked()
        site.shut_down(signal.SIGKILL)
        assert upgrade.result().status

        other = tmp_path / "other"
        site.app.give_data(tmp_path_factory, other)
        add_note(other, "precious")
        site.apps["notes"]["data_dir"] = other
        site.save()
        site.launch()
        eventually(lambda: site.status("notes")["state"] != "starting")
        assert titles(other) == ["precious"]
        assert f"set data_dir back to {site.pb_data}" in site.status("notes")["reason"]

        del site.apps["notes"]["data_dir"]
        site.save()
        site.do("reload")
        assert not site.has_release(name)
        assert site.leftovers() == []


def test_a_stopped_upgrade_ends_retired_workers_too(tmp_path_factory):
    keys = {"maintenance": {"adopted": False}, "stop_timeout": "3s"}
    with SabotagedSite(tmp_path_factory, **keys).revive() as site:
        retired = site.status("notes")["pid"]
        idle = http.client.HTTPConnection("127.0.0.1", site.port("notes"), timeout=PATIENCE)
        with closing(idle):
            idle.request("GET", "/who")
            idle.getresponse().read()
            site.do("restart", "notes")
            site.next_release()
            site.do("upgrade", "notes")
            assert is_gone(retired), "it would forward requests to a worker that has gone"
        assert "apps/notes" not in (site.home / "rollback.json").read_text(), "the folder may move"
