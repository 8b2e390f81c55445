import os
from pathlib import Path

import pytest

from pcx_supervisor.errors import SupervisorError
from pcx_supervisor.releases import source
from pcx_supervisor.releases.program import Program, pin_mismatch
from pcx_supervisor.releases.store import Releases

WORKER = Program(Path("/opt/pcx-0.1.0/bin/pcx-worker"), "0.1.0", "0123456789abcdef")


@pytest.fixture
def app(tmp_path):
    write(tmp_path / "app", "pocketcontext.json", "pb_hooks/main.py")
    return tmp_path / "app"


@pytest.fixture
def releases(tmp_path):
    (tmp_path / "releases").mkdir()
    return Releases(tmp_path / "releases")


def write(folder, *names, text="one"):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_a_release_has_the_code_but_no_data_secrets_or_caches(app, releases):
    write(app, "pb_data/data.db", ".git/HEAD", ".env", "prod.env", "google.secret", "live/data.db")
    write(
        app, "pb_hooks/__pycache__/main.pyc", "ui/node_modules/x.js", "pb_hooks/node_modules/y.js"
    )
    os.mkfifo(app / "pipe")
    release = releases.stage(source.list_files(app, without=[app / "live"]), WORKER)
    files = [path for path in release.folder.rglob("*") if not path.is_dir()]
    assert {str(path.relative_to(release.folder)) for path in files} == {
        "pocketcontext.json",
        "pb_hooks/main.py",
        "pb_hooks/node_modules/y.js",
    }
    assert all(path.stat().st_mode & 0o222 == 0 for path in files)


def test_the_name_follows_the_content_and_the_worker(app, releases):
    def stage(program=WORKER):
        return releases.stage(source.list_files(app), program)

    first = stage()
    write(app, "pb_hooks/main.py")
    assert stage() == first == releases.load(first.id)
    assert stage(WORKER._replace(version="0.2.0")).id != first.id
    write(app, "pb_hooks/main.py", text="two")
    assert stage().id != first.id
    assert (first.folder / "pb_hooks/main.py").read_text() == "one"


def test_links_are_copied_as_what_they_point_at(app, releases, tmp_path):
    write(tmp_path, "shared/rules.py")
    (app / "pb_hooks/shared").symlink_to(tmp_path / "shared")
    release = releases.stage(source.list_files(app), WORKER)
    write(tmp_path, "shared/rules.py", text="two")
    assert (release.folder / "pb_hooks/shared/rules.py").read_text() == "one"


@pytest.mark.parametrize(("target", "cause"), [("..", "contains it"), ("gone", "link to nothing")])
def test_a_link_that_cannot_be_copied_is_named(app, target, cause):
    (app / "pb_hooks/link").symlink_to(target)
    with pytest.raises(SupervisorError, match=f"pb_hooks/link .*{cause}"):
        source.list_files(app)


def test_pruning_keeps_the_newest_and_the_protected_and_clears_debris(app, releases, tmp_path):
    ids = []
    for number in range(5):
        write(app, "pb_hooks/main.py", text=str(number))
        ids.append(releases.stage(source.list_files(app), WORKER).id)
        os.utime(tmp_path / "releases" / f"{ids[-1]}.json", (number, number))
    write(tmp_path / "releases", ".draft-interrupted/pocketcontext.json")
    releases.prune(2, protect={ids[0]})
    assert {path.stem for path in (tmp_path / "releases").iterdir()} == {ids[0], *ids[3:]}
    with pytest.raises(SupervisorError, match="no longer"):
        releases.load(ids[1])


@pytest.mark.parametrize(
    ("pin", "matches"),
    [("0.1.0", True), ("v0.1.0", True), ("0123456", True), ("0.1", False), ("012", False)],
)
def test_a_pin_names_a_version_or_a_commit(pin, matches):
    assert (pin_mismatch(pin, WORKER) is None) == matches
