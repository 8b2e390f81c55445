import os
import subprocess
import sys

import pytest

from pcx_supervisor.config.loader import load_config
from support.deployment import run_cli

OTHER = '[apps.other]\npath = "../apps/tâches"\nlisten = "127.0.0.1:23456"'


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PCX_CONFIG", raising=False)
    (tmp_path / "etc").mkdir()
    return tmp_path.resolve() / "etc" / "apps.toml"


def test_a_new_app_is_listed_and_passes_its_own_test(config):
    ran = run_cli("new", "team-notes")
    assert (ran.status, "-m pytest apps/team-notes" in ran.out) == (0, True)
    root = config.parents[1]
    assert load_config(config).apps["team-notes"].path == root / "apps" / "team-notes"
    assert "name: team-notes\n" in (root / "apps/team-notes/skill/team-notes/SKILL.md").read_text()
    assert "/var/" in (root / ".gitignore").read_text()
    tested = subprocess.run(
        [sys.executable, "-m", "pytest", "apps/team-notes", "--basetemp", root / "temp"],
        env=os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert (tested.returncode, "3 passed" in tested.stdout) == (0, True), tested.stdout


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_an_existing_file_is_extended_in_its_own_encoding_and_line_ends(config, encoding):
    before = OTHER.replace("\n", "\r\n").encode(encoding)
    config.write_bytes(before)
    assert run_cli("new", "notes").status == 0
    assert config.read_bytes().startswith(before)
    assert "\n" not in config.read_bytes().decode(encoding).replace("\r\n", "")
    assert load_config(config).apps["notes"].listen.port > 23456


@pytest.mark.parametrize(
    "name", ["Notes", "../x", "a--b", "a b", "x" * 64, "a\n", "other", "there"]
)
def test_a_bad_or_taken_name_is_refused_and_nothing_is_written(config, name):
    config.write_text(OTHER)
    (config.parents[1] / "apps" / "there").mkdir(parents=True)
    before = sorted(config.parents[1].rglob("*"))
    ran = run_cli("new", name)
    assert (ran.status, ran.err.startswith("error: ")) == (1, True)
    assert (sorted(config.parents[1].rglob("*")), config.read_text()) == (before, OTHER)


def test_a_file_that_cannot_take_another_table_is_left_as_it_was(config):
    config.write_text("apps = {}\n")
    ran = run_cli("new", "notes")
    assert (ran.status, "list it in" in ran.err, config.read_text()) == (1, True, "apps = {}\n")
