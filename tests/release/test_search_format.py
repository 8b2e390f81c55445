"""One data folder with a shared index goes between the release, this tree and other programs."""

import json
import sqlite3
from contextlib import closing, contextmanager

from support.pocketbase import PASSWORD, PCX_WORKER, POCKETBASE, add_superuser, serving

INDEX = {"collection": "notes", "columns": ["body"], "snippetColumn": "body"}
CONFIG = {"authCollection": "users", "tables": {"notes": []}, "search": {"indexes": {"n": INDEX}}}
NOTES = "/api/collections/notes/records"


@contextmanager
def served(program, folder, tokens):
    with serving(program, folder, tokens) as server:
        server.find = lambda query, **keys: sorted(
            hit["excerpt"]
            for hit in server.expect(
                "POST", "/api/context/search", "ann", json={"index": "n", "query": query} | keys
            )["hits"]
        )
        yield server


def test_each_program_can_write_and_each_worker_rebuilds_the_index(released, tmp_path):
    add_superuser(POCKETBASE, tmp_path)
    with serving(POCKETBASE, tmp_path) as server:
        fields = [{"name": "body", "type": "text"}]
        server.expect("POST", "/api/collections", json={"name": "notes", "fields": fields})
        ann = {"email": "ann@example.com", "password": PASSWORD, "passwordConfirm": PASSWORD}
        server.expect("POST", "/api/collections/users/records", json=ann)
        tokens = server.tokens | {"ann": server.log_in("users", ann["email"])}
    (tmp_path / "pocketcontext.json").write_text(json.dumps(CONFIG))

    with served(released.bin / "pcx-worker", tmp_path, tokens) as server:
        server.expect("POST", NOTES, json={"body": "Łódź one"})
        assert (server.find("one"), server.find("lodz")) == (["Łódź one"], [])
    with served(PCX_WORKER, tmp_path, tokens) as server:
        assert server.find("lodz") == ["Łódź one"]

    with serving(POCKETBASE, tmp_path, tokens) as server:
        server.expect("POST", NOTES, json={"body": "Łódź two"})
        server.expect("PATCH", "/api/collections/notes", json={"name": "renamed"})
        server.expect("PATCH", "/api/collections/renamed", json={"name": "notes"})
    # The system's SQLite, which its shell also uses.
    with closing(sqlite3.connect(tmp_path / "pb_data" / "data.db", isolation_level=None)) as plain:
        plain.execute("INSERT INTO notes (body) VALUES ('Łódź three')")
        plain.execute(
            "INSERT INTO _pcx_search_n_fts (_pcx_search_n_fts) VALUES ('integrity-check')"
        )
        plain.execute("VACUUM")
        assert plain.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    with served(PCX_WORKER, tmp_path, tokens) as server:
        assert server.find("lodz") == ["Łódź one", "Łódź three", "Łódź two"]

    with served(released.bin / "pcx-worker", tmp_path, tokens) as server:
        server.expect("POST", NOTES, json={"body": "Łódź four"})
        assert len(server.find("Łódź")) == 4
    with served(PCX_WORKER, tmp_path, tokens) as server:
        assert server.find("fours", match="best") == ["Łódź four"]
