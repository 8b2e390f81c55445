"""What the soak left on disk and in the bucket, checked against what the answers promised."""

import subprocess
from collections import Counter
from contextlib import closing

import apsw

from support.deployment import BIN
from support.offsite_site import OffsiteHost
from support.traces import spooled


def problems(site, app, ledger):
    found = [
        *_in_database(site.data(app.name), app, ledger.written),
        *_in_traces(site.data(app.name), ledger.owed_traces),
        *_in_backups(site.state / "apps" / app.name / "backups"),
    ]
    return [f"{app.name}: {problem}" for problem in found]


def problems_after_recovery(site, bucket, apps, ledgers):
    """Recovers the apps on a new host, which has only their sources and the bucket."""
    with OffsiteHost(site.root / "new-host") as host:
        host.defaults |= {"offsite": host.offsite_keys(bucket)}
        for app in apps:
            host.add(app.name, site.source(app.name))
        host.launch()
        for app in apps:
            said = host.do("recover", app.name, "--yes")
            ledger = ledgers[app.name]
            found = [
                *([] if "recovered the replica" in said else [f"recover said: {said}"]),
                *_in_database(host.data(app.name), app, ledger.written),
                *_in_grants(host, app, ledger.grants),
            ]
            yield from (f"{app.name}, recovered: {problem}" for problem in found)


def _in_grants(host, app, promised):
    for token, must_work in promised.items():
        status, _ = host.http(app.name, "/api/context/schema", token=token)
        if status != (200 if must_work else 401):
            yield f"a {'live' if must_work else 'revoked'} grant gets {status}"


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
    for marks, allowed in written.items():
        revisions = {stored.get(mark, 0) for mark in marks}
        if len(revisions) > 1:
            yield f"the write of {marks} was applied in part: its rows are at {revisions}"
        elif not revisions <= allowed:
            yield f"{marks} is at revision {revisions}, but its answers allow only {allowed}"
    if wrong := [mark for _, mark, revision in rows if mark.endswith(" v2") != (revision == 2)]:
        yield f"{len(wrong)} records hold the value of another revision, such as {wrong[0]}"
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
