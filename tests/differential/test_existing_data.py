"""A pb_data moves from PocketBase to pcx and back, with no migrations folder."""

import re
import shutil
from contextlib import closing

import apsw

from support.pocketbase import PASSWORD, PCX_WORKER, POCKETBASE, add_superuser, serving
from support.posts_app import collection, field, key, relation
from support.server_pair import differences
from support.worker import Worker

PAPERS = collection(
    "papers",
    [
        field("text", "name"),
        field("file", "scan"),
        field("json", "data"),
        relation("tag", "c_tags"),
    ],
    indexes=["CREATE UNIQUE INDEX one_name ON papers (name)"],
)
FORM = "application/x-www-form-urlencoded"
NEW_ACCOUNT = {"email": "eve@example.com", "password": PASSWORD, "passwordConfirm": PASSWORD}


def add_paper(server, name):
    values = {"name": name, "data": '{"by": "<me>"}', "tag": key("tag", 1)}
    files = {"scan": ("scan.txt", name.encode())}
    return server.expect("POST", "/api/collections/papers/records", data=values, files=files)


def scan_of(server, paper):
    return server.request("GET", f"/api/files/papers/{paper['id']}/{paper['scan']}").text


def everything(server):
    definitions = server.expect("GET", "/api/collections?perPage=100")["items"]
    records = {
        name: server.expect("GET", f"/api/collections/{name}/records?perPage=100")
        for name in (definition["name"] for definition in definitions)
    }
    return {"schema": definitions, "settings": server.expect("GET", "/api/settings"), **records}


def whoami(server, account):
    return server.expect("POST", "/api/collections/users/auth-refresh", account)["record"]["email"]


def test_there_and_back_again(original, tmp_path):
    folder = shutil.copytree(original.folder, tmp_path / "app")
    with serving(POCKETBASE, folder, original.tokens) as server:
        server.expect("POST", "/api/collections", json=PAPERS)
        old_paper = add_paper(server, "old")
        not_utf8 = {"content": "name=caf%E9", "headers": {"Content-Type": FORM}}
        damaged = server.expect("POST", "/api/collections/tags/records", **not_utf8)
        before = everything(server)

    with serving(PCX_WORKER, folder, original.tokens) as server:
        assert list(differences(before, everything(server))) == []
        assert scan_of(server, old_paper) == "old"
        changed = server.expect("PATCH", f"/api/collections/tags/records/{damaged['id']}", json={})
        assert changed["name"] == "caf\ufffd"
        assert whoami(server, "ben") == "ben@example.com"
        assert server.log_in("users", "ada@example.com")

        new_paper = add_paper(server, "new")
        server.expect("POST", "/api/collections/users/records", json=NEW_ACCOUNT)
        server.expect("DELETE", f"/api/collections/tags/records/{key('tag', 2)}")
        server.expect("PATCH", "/api/settings", json={"meta": {"appName": "Moved"}})
        view = {"name": "names", "type": "view", "viewQuery": "SELECT rowid id, name FROM papers"}
        for definition in (view, {"name": "members", "type": "auth"}):
            server.expect("POST", "/api/collections", json=definition)
        tokens = {**original.tokens, "eve": server.log_in("users", "eve@example.com")}
        after = everything(server)

    with serving(POCKETBASE, folder, tokens) as server:
        assert list(differences(everything(server), after)) == []
        assert scan_of(server, new_paper) == "new"
        assert whoami(server, "eve") == "eve@example.com"
        assert server.log_in("users", "eve@example.com")
        add_paper(server, "newer")
        server.expect("POST", "/api/collections/members/records", json=NEW_ACCOUNT)
        server.expect("PATCH", "/api/collections/papers", json={"listRule": "name != ''"})


def test_pocketbase_opens_a_folder_that_pcx_created(tmp_path):
    add_superuser(PCX_WORKER, tmp_path)
    assert (tmp_path / "pb_data/auxiliary.db").read_bytes().startswith(b"SQLite format 3")
    with serving(PCX_WORKER, tmp_path) as server:
        server.expect("POST", "/api/collections", json=collection("tags", [field("text", "name")]))
        server.expect("POST", "/api/collections/tags/records", json={"name": "first"})
        written, tokens = everything(server), server.tokens
    with serving(POCKETBASE, tmp_path, tokens) as server:
        assert list(differences(everything(server), written)) == []


def test_encrypted_settings_can_be_removed_as_the_refusal_says(original, tmp_path, monkeypatch):
    folder = shutil.copytree(original.folder, tmp_path / "app")
    monkeypatch.setenv("SETTINGS_KEY", "k" * 32)
    with serving(POCKETBASE, folder, original.tokens, ["--encryptionEnv=SETTINGS_KEY"]) as server:
        server.expect("PATCH", "/api/settings", json={"meta": {"appName": "Sealed"}})
    database = folder / "pb_data" / "data.db"
    before = database.read_bytes()
    refusal = Worker(folder).run("serve", "--http", "127.0.0.1:0", check=False, timeout=90).stderr
    assert database.read_bytes() == before

    with closing(apsw.Connection(str(database))) as connection:
        connection.execute(re.search(r"DELETE FROM [^,]+", refusal)[0])
    with serving(PCX_WORKER, folder, original.tokens) as server:
        assert whoami(server, "ben") == "ben@example.com"
        server.expect("PATCH", "/api/settings", json={"meta": {"appName": "Open"}})


def test_stale_statistics_go_and_a_broken_rule_is_named(tmp_path):
    add_superuser(POCKETBASE, tmp_path)
    gap = "id != '' (name = 'a' || name = 'b')"
    with serving(POCKETBASE, tmp_path) as server:
        for definition in (
            collection("tags", [field("text", "name")]) | {"listRule": gap},
            collection("papers", [field("text", "name"), relation("tag", "c_tags")]),
        ):
            server.expect("POST", "/api/collections", json=definition)
        tokens = server.tokens
    fill = """
        WITH n(i) AS (SELECT {0} UNION ALL SELECT i + 1 FROM n WHERE i < {1})
        INSERT INTO tags (id, name) SELECT i, char(97 + i % 3) FROM n;
        INSERT INTO papers (id, name, tag) SELECT id, id, id FROM tags WHERE rowid >= {0};
    """
    with closing(apsw.Connection(str(tmp_path / "pb_data/data.db"))) as connection:
        connection.execute(f"{fill.format(1, 3)} ANALYZE; {fill.format(4, 50_000)}")
        connection.execute("UPDATE _collections SET viewRule = 'gone = 1' WHERE name = 'papers'")
        with serving(PCX_WORKER, tmp_path, tokens) as server:
            path = "/api/collections/tags/records?filter=papers_via_tag.name ?~ '4999'"
            assert server.expect("GET", path)["totalItems"] == 15
            assert (
                server.expect("GET", "/api/collections/tags/records", None)["totalItems"] == 33_333
            )
            connection.execute("ANALYZE")
            server.expect("POST", "/api/collections/tags/records", json={"name": "c"})
        statistics = "SELECT name FROM sqlite_schema WHERE name LIKE 'sqlite_stat%'"
        assert connection.execute(statistics).fetchall() == []
    [named] = re.findall(".*cannot be compiled.*", (tmp_path / "server.log").read_text())
    assert "papers.viewRule" in named
    assert "gone" in named
