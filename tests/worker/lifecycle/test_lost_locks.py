import sys

import pytest

from support.supervised_worker import Refusal, SupervisedWorker

HOOK = """
def setup(app):
    @app.route("GET", "/api/peek")
    def peek(e):
        e.json(200, len((app.data_dir / "data.db").read_bytes()))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists a descriptor's locks")
def test_the_probe_fails_once_a_hook_has_read_the_database_as_a_file(notes):
    notes.write("pb_hooks/peek.py", HOOK)
    with SupervisedWorker(notes) as worker:
        worker.call("probe")
        for step in ("hold", "yield", "resume"):
            worker.call(step)
            worker.call("probe")
        assert worker.http.get("/api/peek").status_code == 200
        with pytest.raises(Refusal, match="opened it as a file"):
            worker.call("probe")
