"""The three apps of the soak: two bundled, shared ones and a filtered one."""

import json
from dataclasses import dataclass

from support.deployment import REPOSITORY
from support.worker import PASSWORD

PRIVATE = "private"
"""The body of a note that only its author sees."""
# More than a snapshot and all its clones.
COLLEAGUES = [f"colleague{number}@example.com" for number in range(12)]
ACCOUNTS = f"""
def up(app):
    users = app.find_collection("users")
    users.field("password").cost = 4
    app.save(users)
    for email in {COLLEAGUES!r}:
        app.create("users", dict(email=email, name="Colleague", password={PASSWORD!r}))
"""


@dataclass(frozen=True)
class SoakedApp:
    name: str
    token: str
    table: str
    marked: str  # The column that tells one write from another.
    required: dict
    colleagues: tuple = ()  # The tokens of more accounts.

    @property
    def records(self):
        return f"/api/collections/{self.table}/records"


def deploy(site, bucket):
    site.defaults |= {
        "health": {"interval": "500ms", "timeout": "20s"},
        "traces": {"max_size": "16KiB", "keep": 10_000},
        "backups": {"keep": 2},
        "offsite": site.offsite_keys(bucket),
    }
    site.add("tasks", REPOSITORY / "apps" / "taskcontext")
    site.add("deals", REPOSITORY / "apps" / "dealcontext")
    site.add_scaffold("notes")
    (site.source("notes") / "pb_migrations/2_colleagues.py").write_text(ACCOUNTS)
    visible = f"body != '{PRIVATE}' OR created_by = :requester"
    _configure(
        site,
        "notes",
        tables={"notes": ["id", "title", "body", "revision", "created_by"]},
        snapshot={"enforce": "everywhere", "filters": {"notes": visible}},
    )
    for name in site.apps:
        tracing = {"enabled": True, "service": name, "path": "./pb_data/traces.jsonl"}
        _configure(site, name, tracing=tracing, maintenance={"adopted": True, "waitMs": 80_000})
    site.launch()
    tokens = {name: site.sign_up(name) for name in site.apps}
    _, project = site.http(
        "tasks",
        "/api/collections/projects/records",
        {"key": "SOAK", "name": "Soak"},
        token=tokens["tasks"],
    )
    # Only a snapshot that has outgrown memory moves between accounts.
    rows = [{"title": f"Ballast {number}", "body": "x" * 4000} for number in range(200)]
    ballast = {"collection": "notes", "rows": rows}
    assert site.http("notes", "/api/context/bulk", ballast, token=tokens["notes"])[0] == 200
    colleagues = tuple(_log_in(site, email) for email in COLLEAGUES)
    return [
        SoakedApp("tasks", tokens["tasks"], "issues", "title", {"project": project["id"]}),
        SoakedApp("deals", tokens["deals"], "organizations", "name", {}),
        SoakedApp("notes", tokens["notes"], "notes", "title", {}, colleagues),
    ]


def _log_in(site, email):
    login = {"identity": email, "password": PASSWORD}
    return site.http("notes", "/api/collections/users/auth-with-password", login)[1]["token"]


def _configure(site, name, **keys):
    file = site.source(name) / "pocketcontext.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | keys))
