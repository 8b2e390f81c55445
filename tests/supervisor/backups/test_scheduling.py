import pytest

from pcx_supervisor.backups.scheduling import seconds_until_due
from support.deployment import eventually
from support.upgrade_deployment import NotesSite


@pytest.mark.parametrize(
    ("last", "wait"),
    [(None, 0), (990, 50), (900, 0), (5000, 0)],
    ids=["never made", "made lately", "missed while down", "clock set back"],
)
def test_the_next_backup_counts_from_the_last(last, wait):
    assert seconds_until_due(last, now=1000, every=60) == wait


def test_an_app_without_a_process_is_backed_up_on_schedule_and_old_ones_go(tmp_path_factory):
    backups = {"every": "1s", "keep": 2}
    with NotesSite(tmp_path_factory, start="on-demand", backups=backups).launch() as site:

        def made():
            entries = site.history("notes")
            return [entry["backup"] for entry in entries if entry["event"] == "backup"]

        eventually(lambda: len(made()) >= 3, "three backups")
        assert (site.status("notes")["state"], site.status("notes")["pid"]) == ("idle", None)
        assert not (site.home / "backups" / min(made())).exists()
        assert len(list(site.home.glob("backups/[!.]*"))) in (2, 3)


def test_the_schedule_goes_on_after_an_upgrade_that_was_undone(tmp_path_factory):
    with NotesSite(tmp_path_factory, backups={"every": "2s"}).serve() as site:
        site.next_release("app.rehearsal or 1 / 0")
        assert "Nothing was changed" in site.cli("upgrade", "notes").err

        def backups_since():
            events = [entry["event"] for entry in site.history("notes")]
            return events[events.index("upgrade") :].count("backup")

        # One may have been waiting for the upgrade to end.
        eventually(lambda: backups_since() >= 2, "two more backups")
