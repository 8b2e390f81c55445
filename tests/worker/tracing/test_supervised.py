"""Rotation under the real supervisor, while it replaces the worker."""

import threading
from concurrent.futures import ThreadPoolExecutor

import httpx

from support.deployment import Deployment, is_gone
from support.filtered_app import source
from support.traces import spooled
from support.worker import wait_for, write_app

READ = "/api/context/query", {"sql": "SELECT count(*) FROM folders"}
WRITE = "/api/collections/folders/records", {"name": "Folder"}
UPGRADE = {"pb_migrations/2_more.py": "def up(app):\n    app.sql('CREATE TABLE more (a)')\n"}


def test_no_line_is_lost_split_or_repeated_across_rotation_restart_and_upgrade(tmp_path):
    tracing = {"enabled": True, "service": "notes", "path": "./pb_data/traces.jsonl"}
    answered, done = [], threading.Event()

    def load(path, body):
        address, headers = f"http://127.0.0.1:{site.port('notes')}", {"Authorization": token}
        options = {"headers": headers, "timeout": 90, "trust_env": False, "verify": False}
        with httpx.Client(base_url=address, **options) as client:
            while not done.wait(0.02):
                response = client.post(path, json=body).raise_for_status()
                answered.append(response.headers["x-context-request-id"])

    def await_more():
        enough = len(answered) + 50
        wait_for(lambda: len(answered) >= enough or any(job.done() for job in jobs), "traffic")

    with Deployment(tmp_path) as site, ThreadPoolExecutor() as pool:
        write_app(site.source("notes"), source(tracing=tracing, maintenance={"adopted": True}))
        site.add("notes", traces={"max_size": "8KiB", "keep": 1000})
        site.launch()
        workers = [site.wait_for("notes", "ready")["pid"]]
        token = site.sign_up("notes")
        jobs = [pool.submit(load, *request) for request in (READ, READ, WRITE)]
        try:
            for command, changes in ("restart", {}), ("upgrade", UPGRADE):
                await_more()
                write_app(site.source("notes"), changes)
                site.do(command, "notes")
                workers.append(site.status("notes")["pid"])
            await_more()
        finally:
            done.set()
        for job in jobs:
            job.result()
    wait_for(lambda: all(map(is_gone, workers)), "the workers to exit")

    traces = spooled(site.data("notes") / "traces.jsonl")
    loaded = [trace for trace in traces if trace["route"].endswith(("/query", "/records"))]
    assert sorted(trace["request_id"] for trace in loaded) == sorted(answered)
    assert not any("sql" in trace for trace in traces)
    assert len(list(site.data("notes").glob("traces.jsonl.*.gz"))) > 5
