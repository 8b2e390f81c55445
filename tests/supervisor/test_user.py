"""`user`: only root can switch accounts, so anyone else is shown the refusal."""

import os
import pwd
import shutil
import tempfile
from pathlib import Path

from support.deployment import Deployment


def test_an_app_runs_as_its_user_and_reaches_nothing_else():
    # Both must be within reach of other accounts, as a home folder and tmp_path are not.
    python = shutil.which("python3", path=os.defpath)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, Deployment(folder) as site:
        Path(folder).chmod(0o755)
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
