"""Holds a bundled app to the maintenance contract that its pocketcontext.json adopts."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

PATH = "/api/context/maintenance"


@contextmanager
def locked(served):
    def put(read_only):
        generation = served.superuser.call("GET", PATH)["generation"]
        change = {"readOnly": read_only, "expectedGeneration": generation}
        served.superuser.call("PUT", PATH, json=change)

    put(True)
    try:
        yield
    finally:
        put(False)


def check_lock(served, table, **values):
    """Login and every read go on while a create in `table` waits, and nothing is written."""
    config = json.loads((served.folder / "pocketcontext.json").read_text())
    first, stored = served.sample["accounts"][0], served.data_dir / "data.db-wal"
    with ThreadPoolExecutor(1) as pool:
        with locked(served):
            before = stored.read_bytes()
            account = served.login(first["email"], first["password"])
            waiting = pool.submit(account.create, table, **values)
            account.call("POST", "/api/collections/users/auth-refresh")
            account.call("GET", "/api/context/schema")
            assert account.sql(served.sample["query"])
            for name in config["tables"]:
                listed = account.request("GET", f"/api/collections/{name}/records")
                assert listed.status_code in (200, 403), listed.text
            for name, index in config.get("search", {}).get("indexes", {}).items():
                if "scope" not in index:
                    account.search(name, "the")
            assert not waiting.done()
            assert stored.read_bytes() == before
        assert account.get(table, waiting.result()["id"])
