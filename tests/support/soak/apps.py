"""The three apps of the soak: two bundled, shared ones and a filtered one."""

import json
from dataclasses import dataclass

from support.deployment import REPOSITORY


@dataclass(frozen=True)
class SoakedApp:
    name: str
    token: str
    table: str
    marked: str  # The column that tells one write from another.
    required: dict

    @property
    def records(self):
        return f"/api/collections/{self.table}/records"


def deploy(site):
    site.defaults |= {
        "health": {"interval": "500ms", "timeout": "20s"},
        "traces": {"max_size": "16KiB", "keep": 10_000},
        "backups": {"keep": 2},
    }
    site.add("tasks", REPOSITORY / "apps" / "taskcontext")
    site.add("deals", REPOSITORY / "apps" / "dealcontext")
    site.add_scaffold("notes")
    _configure(
        site,
        "notes",
        tables={"notes": ["id", "title", "revision", "created_by"]},
        snapshot={"enforce": "everywhere", "filters": {"notes": "created_by = :requester"}},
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
    return [
        SoakedApp("tasks", tokens["tasks"], "issues", "title", {"project": project["id"]}),
        SoakedApp("deals", tokens["deals"], "organizations", "name", {}),
        SoakedApp("notes", tokens["notes"], "notes", "title", {}),
    ]


def _configure(site, name, **keys):
    file = site.source(name) / "pocketcontext.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | keys))
