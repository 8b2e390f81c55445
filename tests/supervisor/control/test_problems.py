"""When scheduled work counts as overdue."""

import json
import time
from datetime import UTC, datetime

import pytest

from pcx_supervisor.config.loader import load_config
from pcx_supervisor.config.paths import StatePaths
from pcx_supervisor.control.problems import assess
from pcx_supervisor.lifecycle.app import App, Host, SavedState

HOUR = 3600


@pytest.mark.parametrize(
    ("age", "supervised", "problem"),
    [
        (24.5, 48, None),
        (26, 48, "the scheduled backup is overdue: the last is 1d 2h old"),
        (26, 0.5, None),
        (-100, 2, "the scheduled backup is overdue: there is none"),
    ],
    ids=["a little late", "overdue", "just after downtime", "dated in the future"],
)
def test_a_backup_is_overdue_an_hour_after_its_time(site, age, supervised, problem):
    site.add("a", backups={"every": "1d"})
    app = App("a", load_config(site.config), Host(StatePaths(site.state), *[None] * 5))
    app.saved, app.proven_since = SavedState(proven=True), time.time() - supervised * HOUR
    made = datetime.fromtimestamp(time.time() - age * HOUR, UTC).isoformat()
    sizes = dict.fromkeys(("databaseBytes", "files", "fileBytes"), 0)
    (folder := app.paths.backups / "one").mkdir(parents=True)
    manifest = {"createdAt": made, "kind": "scheduled", "release": ""} | sizes
    (folder / "manifest.json").write_text(json.dumps(manifest))
    assert assess(app)["problems"].get("backup") == problem
