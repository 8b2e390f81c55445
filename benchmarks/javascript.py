"""What a JavaScript hook costs beside the same one in Python: python -m benchmarks.javascript

The hook stamps a record and writes an audit row in its transaction. Requests are dispatched in
this process, without HTTP.
"""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.report import figure, heading
from pcx_worker.api.installers import install_all
from pcx_worker.options import Options
from pcx_worker.routing.dispatch import dispatch
from pcx_worker.routing.messages import Body, Request
from pcx_worker.runtime import open_runtime
from support.worker import write_app

PATH = "/api/collections/notes/records"
MIGRATION = """
    migrate((app) => {
      const fields = [{ name: "text", type: "text" }, { name: "data", type: "json" }];
      for (const name of ["notes", "audit"]) {
        app.save(new Collection({ name, createRule: "", fields }));
      }
    });
"""
JAVASCRIPT = """
    onRecordCreateRequest((e) => e.app.runInTransaction((app) => {
      e.record.set("text", e.record.getString("text").trim());
      e.next();
      const row = new Record(app.findCollectionByNameOrId("audit"));
      row.set("text", `${e.record.collection().name} ${e.record.id}`);
      row.set("data", JSON.parse(JSON.stringify(e.record)));
      app.save(row);
    }), "notes");
"""
PYTHON = """
    def setup(app):
        @app.on.record_create_request("notes")
        def audit(event):
            with app.transaction():
                record = event.record
                record["text"] = record["text"].strip()
                event.next()
                text = f"{record.collection.name} {record.id}"
                app.create("audit", {"text": text, "data": record.export()})
"""


def measure(hooks: dict[str, str], writers: int, count: int) -> tuple[float, float]:
    """Milliseconds of processor time for each write, and writes a second."""
    with tempfile.TemporaryDirectory() as name:
        folder = write_app(Path(name), {"pb_migrations/1_notes.js": MIGRATION, **hooks})
        parts = (folder / part for part in ("pb_data", "pb_migrations", "pb_hooks", "pb_public"))
        runtime = open_runtime(Options(*parts, context_config=None))
        install_all(runtime)
        app, headers = runtime.app, {"content-type": "application/json"}

        def write(_: int) -> int:
            request = Request("POST", PATH, headers=headers, body=Body(b'{"text": " a "}'))
            return dispatch(app, app.router.match("POST", PATH), request).status

        with runtime.closing, ThreadPoolExecutor(writers) as threads:
            list(threads.map(write, range(4 * writers)))
            cpu, began = time.process_time(), time.perf_counter()
            assert set(threads.map(write, range(count))) == {200}
            return (time.process_time() - cpu) * 1000 / count, count / (time.perf_counter() - began)


def main() -> None:
    count = 200 if "--quick" in sys.argv else 2000
    heading("An audited write: JavaScript beside Python")
    for writers in (1, 8):
        python = measure({"pb_hooks/audit.py": PYTHON}, writers, count)
        script = measure({"pb_hooks/audit.pb.js": JAVASCRIPT}, writers, count)
        detail = (
            f"{script[0]:.2f} ms and {script[1]:.0f}/s; {python[0]:.2f} ms and {python[1]:.0f}/s"
        )
        figure(f"Processor time, {writers} at once", script[0] / python[0], detail=detail)


if __name__ == "__main__":
    main()
