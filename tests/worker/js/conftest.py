from contextlib import ExitStack

import pytest

from pcx_worker.api.installers import install_all
from pcx_worker.routing.dispatch import dispatch
from pcx_worker.routing.messages import Body, Request
from pcx_worker.runtime import open_runtime
from pcx_worker.values.wire import decode_json, encode_json
from support.worker import write_app

NOTES = """
migrate((app) => app.save(new Collection({
  name: "notes", listRule: "", createRule: "", fields: [{ name: "text", type: "text" }],
})));
"""


class Scripted:
    """An app that answers requests in this process."""

    def __init__(self, app):
        self.app = app

    def request(self, method, path, body=None):
        """The status, and the body as JSON."""
        content = Body(b"" if body is None else encode_json(body))
        request = Request(method, path, headers={"content-type": "application/json"}, body=content)
        response = dispatch(self.app, self.app.router.match(method, path), request)
        return response.status, decode_json(response.body or b"null")

    def add_note(self, text):
        return self.request("POST", "/api/collections/notes/records", {"text": text})[0]

    def notes(self):
        return [record["text"] for record in self.app.find_all_by("notes")]


@pytest.fixture
def start(options, tmp_path):
    """Starts an app with a `notes` collection, this hook file and any other files."""
    with ExitStack() as running:

        def start(hooks="", files=None):
            running.close()
            given = {"pb_migrations/1_notes.js": NOTES, "pb_hooks/main.pb.js": hooks}
            write_app(tmp_path, given | (files or {}))
            runtime = open_runtime(options)
            running.enter_context(runtime.closing)
            install_all(runtime)
            return Scripted(runtime.app)

        yield start


@pytest.fixture
def logged(monkeypatch):
    """Every line of the worker's log, as text."""
    lines = []
    monkeypatch.setattr(
        "pcx_worker.log.Log._write",
        lambda _, level, event, facts: lines.append(f"{level} {event} {facts}"),
    )
    return lines
