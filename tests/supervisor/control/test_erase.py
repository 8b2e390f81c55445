import json

import httpx
import pytest

from support.deployment import PATIENCE, Deployment
from support.worker import ROOT

SECRET = "zanzibarquux"


@pytest.mark.parametrize(
    ("app", "table", "field", "values", "running"),
    [
        ("taskcontext", "issues", "title", {"description": SECRET * 900}, True),
        ("accountcontext", "documents", "title", {}, True),
        ("accountcontext", "documents", "title", {}, False),
    ],
    ids=["shared", "filtered", "stopped"],
)
def test_no_file_but_a_named_backup_holds_an_erased_record(
    tmp_path, app, table, field, values, running
):
    with Deployment(tmp_path) as site:
        site.add("app", ROOT / "apps" / app)
        (tmp_path / "tmp").mkdir()
        site.launch(env={"TMPDIR": str(tmp_path / "tmp")}).wait_for("app", "ready")
        token = site.sign_up("app")
        site.do("backup", "app")
        url, headers = f"http://127.0.0.1:{site.port('app')}/api/", {"authorization": token}
        with httpx.Client(base_url=url, headers=headers, trust_env=False, timeout=PATIENCE) as http:

            def send(method, path, **options):
                return http.request(method, path, **options).raise_for_status().json()

            records, values = f"collections/{table}/records", values | {field: f"Old {SECRET}"}
            if table == "issues":
                project = {"key": "APP", "name": "App"}
                values["project"] = send("POST", "collections/projects/records", json=project)["id"]
                record = send("POST", records, json=values)
                send(
                    "PATCH",
                    f"{records}/{record['id']}",
                    json={field: SECRET, "expected_revision": 1},
                )
                assert send("POST", "context/search", json={"index": table, "query": SECRET})[
                    "hits"
                ]
            else:
                record = send("POST", records, data=values, files={"file": ("a.txt", SECRET)})
            query = {"sql": f"SELECT * FROM {table}"}
            assert SECRET in str(send("POST", "context/query", json=query))
        site.do("backup", "app")
        backups = [
            each["id"] for each in json.loads(site.do("backups", "app", "--json"))["backups"]
        ]
        if not running:
            site.do("stop", "app")

        said = site.do("erase", "app", table, record["id"], "--yes")

        assert [each for each in backups if each in said] == [max(backups)]
        holders = [
            path
            for path in tmp_path.rglob("*")
            if path.is_file() and SECRET.encode() in path.read_bytes()
        ]
        assert holders
        assert [path for path in holders if max(backups) not in path.parts] == []
        site.do("start", "app")
        assert len(site.sql("app", token, f"SELECT id FROM {table}")) == 1
        unknown = site.cli("erase", "app", table, "nothing", "--yes")
        assert unknown.status == 1
