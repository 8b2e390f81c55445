"""`user`: only root can switch accounts, so anyone else is shown the refusal."""

import contextlib
import os
import pwd
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import httpx
import pytest

from pcx_supervisor.config.loader import load_config
from pcx_supervisor.errors import SupervisorError
from pcx_supervisor.lifecycle import preflight
from pcx_supervisor.processes.unix_user import UnixUser, find_user, make_private_folder
from pcx_supervisor.releases import source
from support.deployment import PATIENCE, Deployment
from support.lifecycle_app import LifecycleApp, columns, titles, upload

NOBODY = pwd.getpwnam("nobody")


@pytest.fixture
def site():
    """Within reach of other accounts, as a home folder and tmp_path are not."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, Deployment(folder) as deployment:
        Path(folder).chmod(0o755)
        yield deployment


def open_folder(path):
    """One that any account can write."""
    path.mkdir()
    path.chmod(0o777)
    return path


def real_worker(folder):
    """This environment's worker, on an interpreter that `nobody` can run. None if there is none."""
    worker, packages = folder / "real-worker", sysconfig.get_path("purelib")
    system = shutil.which(f"python{sysconfig.get_python_version()}", path=os.defpath)
    for python in filter(None, (sys.executable, system)):
        worker.write_text(
            f"#!{python} -IS\nimport site, sys\nsite.addsitedir({packages!r})\n"
            "from pcx_worker.cli import main\nsys.exit(main())\n"
        )
        worker.chmod(0o755)
        as_nobody = {"user": NOBODY.pw_uid, "group": NOBODY.pw_gid, "extra_groups": []}
        with contextlib.suppress(OSError, subprocess.CalledProcessError):
            subprocess.run([worker, "--version"], capture_output=True, check=True, **as_nobody)
            return worker
    return None


def test_an_app_runs_as_its_user_and_reaches_nothing_else(site):
    python = shutil.which("python3", path=os.defpath)
    site.add_stand_in("a", user="nobody", python=python)
    site.add_stand_in("b", user="daemon")
    site.add_stand_in("c")
    imported = site.root / "imported"
    (imported / "storage").mkdir(parents=True)
    (imported / "storage" / "link").symlink_to(site.config)
    site.apps["b"]["data_dir"] = imported
    site.save()
    site.launch(umask=0o077)
    if os.geteuid() != 0:
        assert "only root can run an app as" in site.wait_for("a", "backoff")["reason"]
        return
    b, c = site.get("b"), site.get("c")
    assert site.get("a")["uid"] == pwd.getpwnam("nobody").pw_uid
    assert b["uid"] == pwd.getpwnam("daemon").pw_uid == (imported / "storage").stat().st_uid
    assert site.config.stat().st_uid == 0
    assert site.get("a", f"/open?{site.data('a')}/data.db") == "opened"
    for private in (
        site.state / "run" / "control.sock",
        site.state / "apps" / "a" / "state.json",
        imported / "data.db",
        site.data("c") / "data.db",
        Path(b["cwd"], "pocketcontext.json"),
        Path(c["cwd"], "pocketcontext.json"),
    ):
        assert site.get("a", f"/open?{private}") == "PermissionError", private


def test_a_real_app_is_served_backed_up_and_upgraded_as_its_user(site, tmp_path_factory):
    app, worker = LifecycleApp(site.source("notes")), real_worker(site.root)
    app.give_data(tmp_path_factory, site.root / "imported")
    site.add("notes", user="nobody", data_dir=site.root / "imported")
    if worker is None:
        refusal = "as nobody" if os.geteuid() == 0 else "only root can run an app as"
        reason = site.launch().wait_for("notes", "backoff")["reason"]
        assert refusal in reason or "--version` failed" in reason
        return
    site.apps["notes"]["worker"] = worker
    site.save()
    site.launch(umask=0o077).wait_for("notes", "ready")
    with httpx.Client(base_url=f"http://127.0.0.1:{site.port('notes')}", trust_env=False) as http:
        http.timeout = PATIENCE
        note = upload(http, "kept", b"content")
        app.add_field(2, "added")
        site.do("upgrade", "notes")
        assert http.get(note["url"]).content == b"content"
    [backup] = (site.state / "apps" / "notes" / "backups").iterdir()
    assert (titles(backup), "added" in columns(site.root / "imported")) == (["kept"], True)
    made = [*backup.rglob("*"), *(site.root / "imported").rglob("*")]
    assert {path.stat().st_uid for path in made} == {NOBODY.pw_uid}


@pytest.mark.parametrize("by_way_of", ["home/pb_data", "shortcut"])
def test_a_link_that_the_account_could_have_made_hands_no_folder_over(site, by_way_of):
    private = site.root / "private"
    private.mkdir(mode=0o750)
    (open_folder(site.root / "home") / "pb_data").symlink_to(private)
    (site.root / "shortcut").symlink_to("home/pb_data")
    before = private.stat()
    with pytest.raises(SupervisorError, match=r"nobody can replace .*home/pb_data"):
        make_private_folder(site.root / by_way_of, find_user("nobody"))
    assert (private.stat().st_uid, private.stat().st_mode) == (before.st_uid, before.st_mode)


def test_a_data_folder_that_is_the_accounts_already_may_lie_anywhere(site):
    data = open_folder(open_folder(site.root / "home") / "pb_data")
    make_private_folder(data, UnixUser("me", os.getuid(), os.getgid(), "/"))
    assert data.stat().st_mode & 0o777 == 0o700


def test_secrets_and_code_are_not_read_from_where_the_account_can_put_a_link(site):
    site.add_stand_in("a", user="nobody", env_file=open_folder(site.root / "home") / "a.env")
    (site.root / "home" / "a.env").write_text("A=1")
    site.source("a").chmod(0o777)
    problems = "\n".join(preflight.find_problems(load_config(site.config), "a"))
    assert f"nobody can replace {site.root}/home/a.env" in problems
    assert f"nobody can replace {site.source('a')}/pocketcontext.json" in problems


def test_a_link_in_the_source_brings_in_only_what_the_account_can_read(site):
    site.add_stand_in("a", user="nobody")
    app, shared = load_config(site.config).apps["a"], open_folder(site.root / "shared")
    (shared / "file").touch()
    (site.source("a") / "linked").symlink_to(shared)
    for folder_mode, file_mode in ((0o755, 0o600), (0o700, 0o644)):
        shared.chmod(folder_mode)
        (shared / "file").chmod(file_mode)
        with pytest.raises(SupervisorError, match=r"linked/file .* nobody cannot read"):
            source.app_files(app, site.state)
    shared.chmod(0o755)
    assert "linked/file" in [file.name for file in source.app_files(app, site.state)]
