"""`kill -9` of the supervisor or of either worker, at every step, while clients write."""

import signal

import pytest

from pcx_supervisor.upgrade.steps import OldWorker, Step, plan
from support.deployment import eventually
from support.lifecycle_app import NOTES, titles, upload
from support.upgrade_deployment import PARK, SabotagedSite

STEPS = [*plan(OldWorker.SERVES_ON, backs_up=True, installs=False)[1:], Step.FINISH]
COMMITTED = [*STEPS[STEPS.index(Step.COMMIT) + 1 :], "clear"]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with SabotagedSite(tmp_path_factory) as site:
        yield site.revive()


@pytest.fixture
def site(running):
    yield running
    eventually(lambda: not running.leftovers(), "the leftovers to be cleared")
    running.wait_for("notes", "ready")
    running.reset_source()


@pytest.mark.parametrize("before", [*STEPS, "clear"])
def test_after_the_supervisor_is_killed_the_next_one_finishes_or_undoes(site, before):
    name = site.next_release()
    with site.traffic() as traffic:
        assert site.interrupt("upgrade", "notes", victim="supervisor", before=before).status
    assert site.has_release(name) == (before in COMMITTED)
    traffic.check_writes(site.pb_data)


@pytest.mark.parametrize("before", STEPS)
def test_a_new_worker_that_is_killed_before_the_commit_goes_unnoticed_by_clients(site, before):
    name = site.next_release()
    with site.traffic() as traffic:
        site.interrupt("upgrade", "notes", victim="new", before=before)
    committed = before in (Step.COMMIT, *COMMITTED)
    assert site.has_release(name) == committed
    assert committed or traffic.failures == []
    traffic.check_writes(site.pb_data)


@pytest.mark.parametrize("before", STEPS[:-1])
def test_an_old_worker_that_is_killed_leaves_one_release_whole(site, before):
    name = site.next_release()
    with site.traffic() as traffic:
        ran = site.interrupt("upgrade", "notes", victim="old", before=before)
    assert site.has_release(name) == (ran.status == 0)
    traffic.check_writes(site.pb_data)


def test_a_kill_in_the_midst_of_a_migration_is_undone(site):
    name = site.next_release('app.sql("DELETE FROM notes")', *PARK)
    with site.traffic() as traffic:
        upgrade = site.later("upgrade", "notes")
        site.await_parked()
        site.shut_down(signal.SIGKILL)
        assert upgrade.result().status
        site.revive()
    assert not site.has_release(name)
    traffic.check_writes(site.pb_data)
    assert any("`boot` was undone" in entry["message"] for entry in site.history("notes"))


@pytest.mark.parametrize("before", [Step.ABANDON, "clear"])
def test_an_undo_that_is_itself_cut_short_loses_no_write(site, before):
    name = site.next_release("1 / 0")
    with site.traffic() as traffic:
        site.interrupt("upgrade", "notes", victim="supervisor", before=before)
    assert not site.has_release(name)
    traffic.check_writes(site.pb_data)


def test_a_restore_that_is_killed_once_installed_gives_back_rows_and_files(site):
    deleted = upload(site.client, "deleted", b"old")
    site.do("backup", "notes")
    site.client.delete(f"{NOTES}/{deleted['id']}").raise_for_status()
    added, rows = upload(site.client, "added", b"new"), titles(site.pb_data)

    site.interrupt("restore", "notes", "latest", "--yes", victim="supervisor", before=Step.BOOT)
    assert titles(site.pb_data) == rows
    assert site.client.get(added["url"]).content == b"new"
    assert site.client.get(deleted["url"]).status_code == 404


def test_an_app_that_was_stopped_for_its_upgrade_comes_back_after_a_kill(tmp_path_factory):
    with SabotagedSite(tmp_path_factory, maintenance={"adopted": False}).revive() as site:
        kept, name = upload(site.client, "kept", b"content"), site.next_release()
        site.interrupt("upgrade", "notes", victim="supervisor", before=Step.BACK_UP)
        assert any("`stop` was undone" in entry["message"] for entry in site.history("notes"))
        assert not site.has_release(name)
        assert site.client.get(kept["url"]).content == b"content"
        assert site.leftovers() == []
