import sys

import pytest

from pcx_worker.store.errors import DurabilityError
from pcx_worker.store.sqlite_locks import LockWatch
from support.worker import Worker, write_app

CALLS = {
    "readFile": "$os.readFile(path)",
    "writeFile": '$os.writeFile(path, "x", 0o600)',
    "truncate": "$os.truncate(path, 0)",
    "rename": '$os.rename(path, "moved")',
    "remove": "$os.remove(path)",
    "removeAll": "$os.removeAll(path)",
    "dirFS": '$os.dirFS(".").readFile(path)',
    "open": '$os.dirFS(".").open(path)',
    "fileFromPath": "$filesystem.fileFromPath(path)",
    "local": '$filesystem.local(".").getReader(path)',
}
ROUTE = """
routerAdd("GET", "/api/try/%s", (e) => {
  const path = e.request.url.query().get("path")
  try { %s } catch (error) { return e.string(200, String(error)) }
  return e.string(200, "done")
})
"""


def test_no_file_call_opens_a_database_in_use(tmp_path):
    hooks = "".join(ROUTE % call for call in CALLS.items())
    with Worker(write_app(tmp_path, {"pb_hooks/main.pb.js": hooks})) as worker:
        (tmp_path / "link").symlink_to(worker.data_dir / "data.db")
        for path in ("pb_data/data.db", "pb_data/data.db-shm", "pb_data/data.db-wal", "link"):
            for name in CALLS:
                answer = worker.guest.get(f"/api/try/{name}", params={"path": path})
                assert "a database in use" in answer.text, (name, path)
        (tmp_path / "pb_data/notes.db").write_text("plain")
        assert worker.guest.get("/api/try/readFile?path=pb_data/notes.db").text == "done"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists a descriptor's locks")
@pytest.mark.parametrize("suffix", ["", "-shm"])
def test_a_lost_lock_is_noticed(app, suffix):
    watch, path = LockWatch(), app.db.path
    watch.check(path)
    path.with_name(path.name + suffix).read_bytes()
    with pytest.raises(DurabilityError, match=f"data.db{suffix} is lost"):
        watch.check(path)
