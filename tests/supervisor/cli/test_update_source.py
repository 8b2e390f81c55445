import json

import pytest

from pcx_supervisor.cli import init, update_source
from pcx_supervisor.releases import bundled, source
from pcx_supervisor.releases.merging import merge
from support.deployment import REPOSITORY, run_cli
from support.worker import write_app

LINES = "".join(f"line {number}\n" for number in range(9))
CONFIG = '{\n  "a": 1,\n  "b": 2,\n  "c": 3,\n  "d": 4\n}\n'


class Copy:
    """A deployment of one bundled app, whose installed version the test can change."""

    def __init__(self, root):
        self.new, self.mine = root / "pcx/apps/notes", root / "site/apps/notes"
        self.config = root / "site/etc/apps.toml"
        files = dict.fromkeys(("edited", "updated", "both", "removed", "deleted"), LINES)
        write_app(self.new, files | {"pocketcontext.json": CONFIG})
        table = '[apps.notes]\npath = "../apps/notes"\nlisten = "127.0.0.1:1"\n'
        write_app(root / "pcx", {"etc/apps.toml": table, "systemd/unit": ""})
        assert run_cli("init", root / "site").status == 0

    def update(self, *flags):
        return run_cli("--config", self.config, "update-source", "notes", *flags)

    def files(self):
        return {file.name: file.path.read_bytes() for file in source.list_files(self.mine)}


@pytest.fixture
def copy(tmp_path, monkeypatch):
    for module in (init, update_source):
        monkeypatch.setattr(module, "bundled_folder", lambda: tmp_path / "pcx")
    return Copy(tmp_path)


def test_an_update_brings_the_new_files_and_keeps_the_operators_edits(copy):
    write_app(copy.mine, {"edited": "mine", "own": "mine", "both": LINES.replace("1", "mine")})
    (copy.mine / "updated").write_text(LINES, "utf-8-sig", newline="\r\n")
    (copy.mine / "deleted").unlink()
    write_app(copy.new, {"updated": "new", "a/added": "new", "both": LINES.replace("7", "new")})
    (copy.new / "removed").unlink()
    before = copy.files()
    assert "merged      both" in copy.update("--dry-run").out
    assert copy.files() == before
    assert "upgrade notes" in copy.update().out
    assert copy.files() == {
        **dict.fromkeys(("edited", "own"), b"mine"),
        **dict.fromkeys(("updated", "a/added"), b"new"),
        "both": LINES.replace("1", "mine").replace("7", "new").encode(),
        "pocketcontext.json": CONFIG.encode(),
    }
    assert "is up to date" in copy.update().out


@pytest.mark.parametrize(
    ("name", "mine", "new"),
    [
        ("both", LINES.replace("1", "mine"), LINES.replace("1", "new")),
        ("added", "mine", "new"),
        ("pocketcontext.json", CONFIG.replace('"a"', '"x"'), CONFIG.replace('"d"', '"x"')),
    ],
    ids=["one line", "one new name", "one new key"],
)
def test_a_conflict_changes_nothing_until_it_is_resolved(copy, name, mine, new):
    write_app(copy.mine, {name: mine})
    write_app(copy.new, {name: new, "updated": "new"})
    before, refused = copy.files(), copy.update()
    assert (refused.status, f"--resolved {name}" in refused.err) == (1, True)
    assert copy.files() == before
    assert copy.update("--resolved", name).status == 0
    assert copy.files() == before | {"updated": b"new"}
    assert copy.update().status == 0


def test_an_app_of_ones_own_or_of_a_later_version_is_refused(copy):
    record = copy.mine / source.ORIGIN_FILE
    record.write_text(json.dumps(json.loads(record.read_text()) | {"pcx": "10.0.0"}))
    assert "is from pcx 10.0.0" in copy.update().err
    record.unlink()
    assert "is not a copy of a bundled app" in copy.update().err


def test_a_copy_from_the_first_release_is_known_by_its_migrations(tmp_path):
    first = "pb_migrations/1_*"
    for app in (REPOSITORY / "apps").glob("*context"):
        files = {f"pb_migrations/{file.name}": file.read_text() for file in app.glob(first)}
        folder = write_app(tmp_path / app.name[:-1], files)
        assert bundled.plan_update(folder, app.parent).origin.app == app.name


def test_the_same_edit_on_both_sides_is_made_once():
    both = LINES.replace("4", "same")
    assert merge(LINES, f"first\n{both}", f"{both}last\n") == f"first\n{both}last\n"
