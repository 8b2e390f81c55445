"""What the soak left on disk, checked with everything stopped."""

import subprocess
from collections import Counter
from contextlib import closing

import apsw

from support.deployment import BIN
from support.traces import spooled


def problems(site, app, load):
    found = [
        *_in_database(site.data(app.name), app, load.written[app.name]),
        *_in_traces(site.data(app.name), load.owed_traces[app.name]),
        *_in_backups(site.state / "apps" / app.name / "backups"),
    ]
    return [f"{app.name}: {problem}" for problem in found]


def _in_database(folder, app, written):
    with closing(apsw.Connection(str(folder / "data.db"))) as db:
        if (verdict := db.execute("PRAGMA integrity_check").fetchall()) != [("ok",)]:
            yield f"the database is damaged: {verdict}"
        rows = db.execute(f"SELECT id, {app.marked}, revision FROM {app.table}").fetchall()
        logged = db.execute("SELECT record FROM audit_log WHERE collection = ?", [app.table])
        entries = Counter(record for (record,) in logged)
        migrations = db.execute("SELECT count(*) FROM _migrations WHERE file GLOB '*_soak.py'").get
        tables = db.execute("SELECT count(*) FROM _collections WHERE name GLOB 'added_*'").get
    stored = {mark.removesuffix(" v2"): revision for _, mark, revision in rows}
    if len(stored) != len(rows):
        yield f"{len(rows) - len(stored)} writes were applied twice"
    for mark, allowed in written.items():
        if (revision := stored.get(mark, 0)) not in allowed:
            yield f"{mark} is at revision {revision}, but its answers allow only {allowed}"
    if entries != {record: revision for record, _, revision in rows}:
        yield "the audit log does not have exactly one entry for each write"
    if migrations != tables:
        yield f"{migrations} migrations are recorded, but {tables} were applied"


def _in_traces(folder, owed):
    if not any(folder.glob("traces.jsonl.*.gz")):
        yield "its traces never rotated"
    try:
        traced = Counter(trace["request_id"] for trace in spooled(folder / "traces.jsonl"))
    except ValueError as error:
        yield f"a trace line is broken: {error}"
        return
    if doubled := traced.total() - len(traced):
        yield f"{doubled} trace lines were written twice"
    if lost := [request_id for request_id in owed if request_id not in traced]:
        yield f"{len(lost)} of {len(owed)} answered requests have no trace, such as {lost[0]}"


def _in_backups(folder):
    for manifest in sorted(folder.glob("*/manifest.json"))[-1:]:
        command = [BIN / "pcx-worker", "verify", manifest.parent]
        if (ran := subprocess.run(command, capture_output=True, text=True)).returncode:
            yield f"the backup {manifest.parent.name} is damaged: {ran.stderr}"
