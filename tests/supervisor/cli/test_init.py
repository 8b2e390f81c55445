import shlex
import subprocess

import pytest

from pcx_supervisor.cli.printing import command_line
from pcx_supervisor.config.loader import load_config
from support.deployment import run_cli


def test_init_lists_every_bundled_app_on_ports_of_its_own(tmp_path):
    site = tmp_path.resolve() / "Zoë's site"
    assert run_cli("init", site, "--first-port", 20000).status == 0
    apps = load_config(site / "etc/apps.toml").apps.values()
    assert {app.path for app in apps} == set((site / "apps").iterdir())
    assert [app.listen.port for app in apps] == list(range(20000, 20010))
    assert [app.name for app in apps if not app.on_demand] == ["tasks", "deals"]


def test_git_ignores_data_and_secrets_and_what_it_ignored_before(tmp_path):
    (tmp_path / ".gitignore").write_text("mine")
    assert run_cli("init", tmp_path).status == 0
    private = ["mine", "var/run/x", "apps/x/pb_data/data.db", "etc/a.env", "etc/a.secret", ".env"]
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    command = ["git", "check-ignore", *private, "etc/apps.toml", "apps/x/pb_hooks/a.py"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).split() == private


@pytest.mark.parametrize("mine", ["etc/apps.toml", "apps/taskcontext/pocketcontext.json"])
def test_init_overwrites_nothing(tmp_path, mine):
    (tmp_path / mine).parent.mkdir(parents=True)
    (tmp_path / mine).write_text("mine")
    ran = run_cli("init", tmp_path)
    assert (ran.status, f"{mine} exists already" in ran.err) == (1, True)
    assert [file.read_text() for file in tmp_path.rglob("*") if file.is_file()] == ["mine"]


@pytest.mark.parametrize("word", ["a != 'b'", "'$HOME' `id`", 'it\'s "x" \\', "'!!'", ""])
def test_a_suggested_command_reaches_the_program_as_written(word):
    line = command_line("printf", "%s", word)
    assert subprocess.check_output(["sh", "-c", line], text=True) == shlex.split(line)[2] == word
