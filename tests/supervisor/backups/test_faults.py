"""Backups beside apps that misbehave. The stand-in worker keeps these quick."""

import os

import pytest

from support.deployment import eventually

OFTEN = {"every": "1s"}


def scheduled(site, name):
    return [entry for entry in site.history(name) if entry["event"] == "backup"]


def test_the_schedule_goes_on_after_an_operation_has_failed(site):
    site.add_stand_in("a", backups=OFTEN)
    site.launch().wait_for("a", "ready")
    # The stand-in cannot stand by, so this fails while the old worker serves on.
    assert "failed at its step" in site.cli("restart", "a").err
    before = len(scheduled(site, "a"))
    eventually(lambda: len(scheduled(site, "a")) > before + 1, "more backups")


def test_a_backup_that_hangs_holds_no_other_apps_back(site):
    site.add_stand_in("a", fault="slow_backup", backups=OFTEN)
    site.add_stand_in("b", backups=OFTEN)
    site.launch()
    eventually(lambda: site.status("a")["operation"] == "backup", "the backup of a")
    before = len(scheduled(site, "b"))
    eventually(lambda: len(scheduled(site, "b")) > before + 1, "more backups of b")


@pytest.mark.parametrize(
    ("fault", "command", "cause"),
    [
        ("slow_backup", ["backup", "a"], "`backup` was killed: it made no progress for 0.5s"),
        ("greedy_backup", ["backup", "a"], "of memory; memory_limit is 64 MiB"),
        ("endless_account", ["account", "a", "list"], "`account` was killed: it did not end in"),
    ],
)
def test_a_command_that_overruns_is_killed_and_frees_the_app(site, fault, command, cause):
    site.add_stand_in("a", fault=fault, memory_limit="64MiB")
    pid = site.launch().wait_for("a", "ready")["pid"]
    if fault != "greedy_backup":
        site.apps["a"]["start_timeout"] = "100ms"
        site.save()
        site.do("reload")
    assert cause in site.cli(*command).err
    assert site.status("a")["pid"] == pid
    site.do("stop", "a")


def test_a_manifest_that_is_no_plain_file_is_passed_over(site):
    site.add_stand_in("a")
    site.launch().wait_for("a", "ready")
    folders = [site.data("a").with_name("backups") / name for name in ("pipe", "link", "nested")]
    for folder in folders:
        folder.mkdir(parents=True)
    pipe, link, nested = (folder / "manifest.json" for folder in folders)
    os.mkfifo(pipe)
    link.symlink_to(pipe)
    nested.write_text('{"other": ' + "[" * 50_000)
    assert "has no backup latest" in site.cli("restore", "a", "latest").err
