import json

import pytest

from pcx_worker import __version__
from pcx_worker.cli import main
from support.worker import write_app

MIGRATION = """
from pcx_worker.sdk import Collection, TextField
def up(app): app.save(Collection("notes", [TextField("title")], list_rule=""))
def down(app): app.delete(app.find_collection("notes"))
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """Run pcx-worker in an app folder, and return its exit code and output."""
    monkeypatch.chdir(write_app(tmp_path, {"pb_migrations/1_notes.py": MIGRATION}))

    def command(*words):
        code = main(words)
        return code, "".join(capfd.readouterr())

    return command


def test_version_names_the_server(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out.startswith(f"pcx-worker {__version__}")


def test_flags_may_stand_before_or_after_the_command(run, tmp_path):
    assert run("--dir", "one", "migrate", "up") == (0, "Applied 1_notes.py\n")
    assert run("migrate", "up", "--dir=one") == (0, "No new migrations to apply.\n")
    assert (tmp_path / "one").stat().st_mode & 0o777 == 0o700


def test_down_asks_first(run, monkeypatch, tmp_path):
    run("migrate", "up")
    (tmp_path / "answer").write_text("n\n")
    with (tmp_path / "answer").open() as answer:
        monkeypatch.setattr("sys.stdin", answer)
        assert run("migrate", "down")[0] == 1
    assert run("migrate", "down", "--yes") == (0, "Reverted 1_notes.py\n")


def test_a_created_migration_runs_last(run):
    run("migrate", "create", "Add Tags!")
    assert run("migrate", "up")[1].splitlines()[-1].endswith("_add_tags.py")


def test_a_snapshot_of_the_collections_rebuilds_them(run, tmp_path):
    run("migrate", "up")
    run("migrate", "collections")
    (tmp_path / "pb_migrations/1_notes.py").unlink()
    write_app(
        tmp_path, {"pocketcontext.json": {"authCollection": "users", "tables": {"notes": []}}}
    )
    code, output = run("check")
    assert (code, json.loads(output)["errors"]) == (0, [])
    assert run("migrate", "history-sync") == (0, "Forgot 1_notes.py\n")


def test_check_names_the_line_of_a_broken_hook_and_makes_no_data(run, tmp_path):
    write_app(tmp_path, {"pb_hooks/bad.py": "def setup(app):\n    app.on.record_craete\n"})
    code, output = run("check")
    assert code == 1
    assert "bad.py, line 2: AttributeError" in json.loads(output)["errors"][0]
    assert not (tmp_path / "pb_data").exists()


def test_a_file_that_is_no_database_is_named_without_a_traceback(run, tmp_path):
    write_app(tmp_path, {"pb_data/data.db": "not a database " * 100})
    code, output = run("migrate", "up")
    assert code == 1
    assert "data.db" in output
    assert "Traceback" not in output
