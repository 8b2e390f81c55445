import json
import tracemalloc
from unittest.mock import Mock

import pytest

from pcx_worker.errors import StartupError
from pcx_worker.reads.search import stored
from support.in_process_app import failure

TABLES = {"pages": ["id", "owner", "title", "body"], "issues": ["id", "owner", "manifest"]}
INDEX = {
    "collection": "pages",
    "columns": ["title", "body"],
    "weights": [8, 1],
    "snippetColumn": "body",
}
SCOPE = {"collection": "issues", "field": "manifest"}
GENERATION = {"collection": "state", "record": "s", "field": "token"}
OWN_TABLE = (
    'CREATE VIRTUAL TABLE "pages_fts" USING fts5("record_id" UNINDEXED, "title", "body", '
    "tokenize='unicode61')"
)


@pytest.fixture
def wiki(space, spill_dir):
    space.collection("pages", "owner, title, body, secret:hidden")
    space.collection("issues", "owner, manifest:json")
    space.collection("state", "token")
    space.insert(
        "pages",
        "id, owner, title, body, secret",
        [
            ("p2", "alice", "Tea", "Green tea from the Café in Hà Nội", "zebra"),
            ("p1", "alice", "Notes", "We ran out of tea", ""),
            ("p3", "bob", "Bob", "tea, of course", ""),
        ],
    )
    space.insert("issues", "id, owner, manifest", [("i1", "alice", '{"a": "p1", "b": "p2"}')])
    space.insert("state", "id, token", [("s", "one")])
    return space


def shared(space, top=None, **index):
    return space.start(TABLES, search={"indexes": {"pages": INDEX | index}}, **(top or {}))


def private(space, search=None, snapshot=None, **index):
    filters = dict.fromkeys(TABLES, "owner = :requester")
    indexes = {"pages": INDEX | {"isolation": "private"} | index}
    return space.start(
        TABLES,
        snapshot={"filters": filters} | (snapshot or {}),
        search={"indexes": indexes} | (search or {}),
    )


@pytest.mark.parametrize("start", [shared, private])
def test_text_is_never_syntax_and_accents_do_not_matter(wiki, start):
    start(wiki)
    for text in ("CAFE", "cafe\u0301", "ha noi", "green - tea!", '"green', "(café) *", "tea:from"):
        assert wiki.found(text) == ["p2"], text
    for text in ("zebra", "?!", '"', "green OR ran", "NEAR(", "title:notes", "gre*"):
        assert wiki.found(text) == [], text
    page = wiki.search("tea", limit=1)
    assert page["hits"][0]["excerpt"] == "Green tea from the Café in Hà Nội"
    assert (page["index"], page["hasMore"], page["truncated"]) == ("pages", True, True)


@pytest.mark.parametrize("start", [shared, private])
def test_the_index_follows_every_write(wiki, start):
    start(wiki)
    assert wiki.found("ran") == ["p1"]
    wiki.write("UPDATE pages SET body = 'coffee' WHERE id = 'p1'")
    assert (wiki.found("ran"), wiki.found("coffee")) == ([], ["p1"])
    with pytest.raises(ZeroDivisionError), wiki.db.transaction():
        wiki.write("DELETE FROM pages")
        raise ZeroDivisionError
    wiki.write_from_outside(
        "INSERT INTO pages (id, owner, title, body) VALUES ('p0', 'alice', 'Notes', 'coffee')"
    )
    assert wiki.found("coffee") == ["p0", "p1"]
    wiki.write("DELETE FROM pages WHERE id = 'p1'; UPDATE pages SET id = 'p9' WHERE id = 'p0'")
    assert wiki.found("coffee") == ["p9"]


def test_the_shared_index_is_written_in_the_writes_transaction_and_hidden_from_sql(wiki):
    shared(wiki)
    wiki.write("UPDATE pages SET body = 'coffee' WHERE id = 'p1'")
    table = "_pcx_search_pages_fts"
    assert wiki.app.sql(f"SELECT count(*) AS n FROM {table}('coffee')") == [{"n": 1}]
    assert failure(wiki.ask, "SELECT * FROM _pcx_search_pages_text").status == 400
    for suffix in ("", "_data", "_idx", "_terms", "_docsize", "_config"):
        assert failure(wiki.ask, f"SELECT * FROM {table}{suffix}").status == 400
    schema = wiki.service.schema(wiki.account("alice"))
    assert (schema["search"]["indexes"], schema["search"]["limits"]["maxTerms"]) == (["pages"], 16)
    assert table not in repr(schema)


@pytest.mark.parametrize(
    ("limit", "size", "steps"),
    [("PART_RECORDS", 2, [6, 4, 2, 0]), ("PART_BYTES", 30, [6, 4, 2, 1, 0])],
)
def test_a_long_backlog_is_indexed_by_a_search_in_parts_and_not_by_a_write(
    wiki, monkeypatch, limit, size, steps
):
    def noted():
        return wiki.app.sql("SELECT count(*) AS n FROM _pcx_search_pending")[0]["n"]

    def catch_up(connection, *arguments):
        whole(connection, *arguments)
        wiki.db.current.after_commit(lambda: left.append(noted()))

    shared(wiki)
    whole, left = stored.catch_up, []
    monkeypatch.setattr(stored, "catch_up", catch_up)
    monkeypatch.setattr(stored, limit, size)
    new = ", ".join(f"('n{n}', 'alice', 'Notes', 'fresh coffee')" for n in range(5))
    wiki.write_from_outside(
        f"INSERT INTO pages (id, owner, title, body) VALUES {new};"
        "UPDATE pages SET owner = 'bob' WHERE id = 'p1'; DELETE FROM pages WHERE id = 'p2'"
    )
    wiki.write("UPDATE pages SET body = 'coffee' WHERE id = 'p3'")
    assert noted() == 8
    assert sorted(wiki.found("coffee")) == ["n0", "n1", "n2", "n3", "n4", "p3"]
    assert (wiki.found("tea"), left) == (["p1"], steps)
    wiki.write_from_outside("DELETE FROM pages WHERE id = 'n0'")
    wiki.write("DELETE FROM pages WHERE id = 'n1'")
    assert noted() == 0


def test_writes_measure_a_long_backlog_once_and_index_again_after_a_search(wiki, monkeypatch):
    shared(wiki)
    monkeypatch.setattr(stored, "PART_RECORDS", 1)
    monkeypatch.setattr(stored, "next_part", measure := Mock(wraps=stored.next_part))
    wiki.write_from_outside("UPDATE pages SET body = 'coffee'")
    for body in ("one", "two", "three"):
        wiki.write("UPDATE pages SET body = ? WHERE id = 'p3'", (body,))
    assert measure.call_count == 1
    assert wiki.found("three") == ["p3"]
    wiki.write("UPDATE pages SET body = 'milk' WHERE id = 'p3'")
    assert wiki.app.sql("SELECT id FROM _pcx_search_pending") == []


def test_the_shared_index_survives_migrations_and_leaves_with_its_config(wiki):
    shared(wiki)
    pages = wiki.app.find_collection("pages")
    pages.remove_fields("title")
    wiki.app.save(pages)
    wiki.write("UPDATE pages SET body = 'coffee' WHERE id = 'p1'")
    assert failure(wiki.search, "tea").status == 400
    index = {"collection": "pages", "columns": ["body"], "snippetColumn": "body"}
    wiki.start({"pages": ["id", "body"]}, search={"indexes": {"pages": index}})
    assert wiki.found("coffee") == ["p1"]
    wiki.start({"pages": ["id", "body"]})
    assert wiki.app.sql("SELECT name FROM sqlite_schema WHERE name LIKE '%search_pages%'") == []
    assert failure(wiki.search, "tea").status == 404


@pytest.mark.parametrize("restart", [False, True])
def test_the_shared_index_notices_a_column_that_was_made_anew(wiki, restart):
    assert shared(wiki).found("ran") == ["p1"]
    wiki.write("ALTER TABLE pages DROP body; ALTER TABLE pages ADD body TEXT DEFAULT 'fresh'")
    if restart:
        shared(wiki)
    assert (wiki.found("ran"), len(wiki.found("fresh"))) == ([], 3)


@pytest.mark.parametrize("start", [shared, private])
def test_a_record_with_countless_matches_and_a_term_of_countless_words(wiki, start):
    wiki.write("UPDATE pages SET body = ? WHERE id = 'p1'", ("Log: " + "échec, " * 100_000,))
    (hit,) = start(wiki).search("echec")["hits"]
    assert hit["excerpt"] == "Log: " + ", ".join(["échec"] * 31) + " … "
    assert wiki.found("échec-" * 500) == ["p1"]


@pytest.mark.parametrize(
    "damage",
    [
        "DROP TABLE _pcx_search_pages_fts",
        "DROP TABLE _pcx_search_pages_text",
        "UPDATE _pcx_search_pages_fts_data SET block = x'ffffffffffffffff' WHERE id = 10",
    ],
)
def test_a_damaged_index_fails_searches_but_no_write_and_a_start_repairs_it(wiki, damage):
    shared(wiki)
    wiki.write_from_outside(damage)
    wiki.write("UPDATE pages SET body = 'coffee' WHERE id = 'p1'")
    error = failure(wiki.search, "coffee")
    assert (error.status, error.export()) == (503, {"message": "Search index unavailable"})
    assert shared(wiki).found("coffee") == ["p1"]


@pytest.mark.parametrize("bad_id", [None, 7, "x" * 129])
def test_an_apps_own_table_is_used_and_checked(wiki, bad_id):
    wiki.write(f"{OWN_TABLE}; INSERT INTO pages_fts VALUES ('p1', 'own', 'words')")
    assert shared(wiki, table="pages_fts").found("words") == ["p1"]
    assert wiki.search("any word", match="best")["hits"][0]["excerpt"] == "words"
    wiki.write("INSERT INTO pages_fts VALUES (?, 'other', '')", (bad_id,))
    assert failure(wiki.search, "words").status == 503
    with pytest.raises(StartupError, match="a record_id is not text"):
        shared(wiki, table="pages_fts")
    wiki.write("DROP TABLE pages_fts")
    assert failure(wiki.search, "words").status == 503
    wiki.write(OWN_TABLE.replace("unicode61", "porter"))
    with pytest.raises(StartupError, match="with exactly: CREATE VIRTUAL TABLE"):
        shared(wiki, table="pages_fts")


@pytest.mark.parametrize("signature", ["signature", "'v1 a b'"])
def test_purging_leaves_no_trace_of_deleted_text_in_the_file(wiki, signature):
    wiki.write("PRAGMA secure_delete = ON")
    shared(wiki)
    wiki.write("UPDATE pages SET body = 'xylophones' WHERE id = 'p1'")
    assert wiki.found("xylophones") == ["p1"]
    with wiki.db.transaction() as transaction:
        wiki.write(
            f"DELETE FROM pages WHERE id = 'p1';"
            f"UPDATE _pcx_search_indexes SET signature = {signature}"
        )
        stored.purge_deleted_text(transaction.connection)
    with wiki.db.reading() as connection:
        assert b"xylophon" not in connection.serialize("main")
    assert wiki.found("tea") == ["p2", "p3"]


def test_a_change_of_language_rebuilds_the_index(wiki):
    wiki.write("UPDATE pages SET body = 'le fatture pagate' WHERE id = 'p1'")
    assert shared(wiki).found("pagando", match="best") == []
    assert shared(wiki, language="italian").found("pagando", match="best") == ["p1"]


def test_bad_requests(wiki):
    shared(wiki)
    for keys in (
        {"extra": 1},
        {"match": "any"},
        {"limit": -1},
        {"limit": 101},
        {"limit": "1"},
        {"query": " "},
        {"query": "x" * 4097},
        {"query": "a " * 17},
        {"query": "a\0"},
        {"index": "other"},
        {"scope": "i1"},
        {"offset": 1, "expectedGeneration": "x"},
        {"consistency": "fresh"},
    ):
        error = failure(wiki.search, **{"query": "tea"} | keys)
        assert (error.status, error.message) == (400, "Search request rejected."), keys
        assert error.data["request"]["message"]


def test_an_answer_is_never_cut_by_bytes(wiki):
    wiki.write("UPDATE pages SET body = ? WHERE id = 'p1'", ("long " + "x" * 1800,))
    shared(wiki, top={"maxBytes": 1024})
    error = failure(wiki.search, "long").export()
    assert error["code"] == "result_limit"
    assert "1024 bytes (maxBytes" in error["message"]


@pytest.mark.parametrize(
    ("index", "cause"),
    [
        ({"columns": ["secret", "body"]}, 'SQL cannot read "secret"'),
        ({"collection": "users"}, '"users" is not in tables'),
        ({"scope": SCOPE | {"field": "nothing"}, "generation": GENERATION}, "pages.scope"),
        ({"scope": SCOPE, "generation": GENERATION | {"field": "nothing"}}, "pages.generation"),
    ],
)
def test_an_index_over_what_sql_cannot_read_stops_the_start(wiki, index, cause):
    with pytest.raises(StartupError, match=cause):
        shared(wiki, **index)


@pytest.mark.parametrize(
    ("start", "keys", "change", "absent"),
    [
        (shared, {"generation": GENERATION}, "UPDATE state SET token = 'two'", 503),
        (private, {}, "UPDATE pages SET body = 'more tea' WHERE id = 'p1'", 404),
    ],
)
def test_scopes_and_paging(wiki, start, keys, change, absent):
    start(wiki, scope=SCOPE, **keys)
    first = wiki.search("tea", scope="i1", limit=1)
    assert (first["scope"], len(first["generation"]), first["hasMore"]) == ("i1", 64, True)
    paging = {"scope": "i1", "limit": 1, "offset": 1, "expectedGeneration": first["generation"]}
    second = start(wiki, scope=SCOPE, **keys).search("tea", **paging)
    assert [page["hits"][0]["id"] for page in (first, second)] == ["p2", "p1"]
    assert not second["hasMore"]
    wiki.write(change)
    assert failure(wiki.search, "tea", **paging).status == 409
    assert failure(wiki.search, "tea").status == 400
    assert failure(wiki.search, "tea", scope="i1", offset=1).status == 400
    assert failure(wiki.search, "tea", scope="nothing").status == absent
    wiki.write("""UPDATE issues SET manifest = '{"a": "p1"}'""")
    assert wiki.found("tea", scope="i1") == ["p1"]
    too_many = json.dumps({str(n): "p1" for n in range(10_001)})
    for malformed in ('["p1"]', '{"a": 1}', '{"a": "p1", "a": "p2"}', "{", None, too_many):
        wiki.write("UPDATE issues SET manifest = ?", (malformed,))
        assert failure(wiki.search, "tea", scope="i1").status == 503


def test_a_private_scope_with_an_invisible_member(wiki):
    wiki.write("""UPDATE issues SET manifest = '{"a": "p1", "c": "p3"}'""")
    error = failure(private(wiki, scope=SCOPE).search, "tea", scope="i1")
    assert (error.status, error.export()) == (503, {"message": "Search index unavailable"})
    assert private(wiki, scope=SCOPE, members="visible").found("tea", scope="i1") == ["p1"]
    assert failure(wiki.search, "tea", "bob", scope="i1").status == 404
    wiki.write("UPDATE issues SET owner = 'bob'")
    assert wiki.found("tea", "bob", scope="i1") == ["p3"]
    assert failure(wiki.search, "tea", scope="i1").status == 404


def test_where_narrows_a_private_index(wiki):
    assert private(wiki, where="title != 'Tea' OR 0").found("tea") == ["p1"]
    with pytest.raises(StartupError, match=r"pages\.where: no such column: secret"):
        private(wiki, where="secret = ''")


def test_one_accounts_text_past_the_limit_fails_only_that_account(wiki):
    private(wiki, search={"maxIndexBytes": 1024})
    assert wiki.found("ran") == ["p1"]
    wiki.write("UPDATE pages SET body = ? WHERE id = 'p2'", ("word " * 300,))
    error = failure(wiki.search, "tea")
    assert error.status == 413
    assert "1024 bytes of text in one index. Raise search.maxIndexBytes" in str(error.export())
    assert wiki.found("tea", "bob") == ["p3"]


def test_a_large_private_index_and_the_background_keys(wiki, spill_dir):
    rows = [("alice", f"page{n}", f"word{n} " * 60) for n in range(1500)]
    wiki.insert("pages", "owner, title, body", rows)
    first = private(wiki, snapshot={"background": {"minFreeBytes": 1}}).search("word77")
    assert len(first["hits"]) == 1
    assert len(list(spill_dir.glob("*/*"))) == 2
    keys = {"snapshotGeneration": first["snapshot"]["generation"], "consistency": "fresh"}
    assert wiki.search("word77", **keys) == first
    wiki.write("DELETE FROM pages WHERE title = 'page77'")
    assert failure(wiki.search, "word77", **keys).status == 409
    assert wiki.found("word77") == []


def test_huge_excerpts_are_refused_before_they_are_all_in_memory(wiki):
    wiki.insert("pages", "body", [("giant " + "-" * 200_000 + " word",)] * 50)
    assert shared(wiki, {"maxBytes": 1024}).found("green") == ["p2"]
    tracemalloc.start()
    try:
        assert failure(wiki.search, "giant", limit=50).status == 413
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()
