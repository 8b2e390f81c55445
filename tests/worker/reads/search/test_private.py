import json
import random

import pytest

from pcx_worker.reads.search.fulltext import FullText
from support.in_process_app import InProcessApp, failure, outcome

TABLES = {
    "pages": ["id", "room", "body"],
    "members": ["id", "room", "account"],
    "issues": ["id", "room", "number", "changes"],
}
MINE = "room IN (SELECT room FROM members WHERE account = :requester)"
INDEX = {"collection": "pages", "columns": ["body"], "snippetColumn": "body"}
SERIES = {"within": "room", "order": "number"}
SCOPE = {"collection": "issues", "field": "changes", "series": SERIES}


def create(space):
    space.collection("pages", "room, body")
    space.collection("members", "room, account")
    space.collection("issues", "room, number:number, changes:json")
    return space


def start(space, max_bytes=None, **keys):
    indexes = {"pages": INDEX | {"isolation": "private"} | keys}
    return space.start(
        TABLES,
        snapshot={"filters": dict.fromkeys(TABLES, MINE)},
        search={"indexes": indexes, "maxIndexBytes": max_bytes},
    )


@pytest.fixture
def rooms(space, spill_dir):
    members = [("a", "alice"), ("b", "bob"), ("both", "alice"), ("both", "bob")]
    create(space).insert("members", "room, account", members)
    return space


@pytest.fixture
def indexed_rows(monkeypatch):
    seen, add = [], FullText.add

    def watched(self, connection, rows):
        rows = list(rows)
        seen.extend(rows)
        add(self, connection, rows)

    monkeypatch.setattr(FullText, "add", watched)
    return seen


def test_a_hidden_word_is_never_suggested(rooms):
    rooms.insert("pages", "id, room, body", [("1", "b", "merger"), ("2", "a", "lunch")])
    start(rooms)
    assert rooms.search("mergr", "bob", match="best")["corrections"] == {"mergr": "merger"}
    for match in ("all", "best"):
        assert rooms.search("mergr", match=match) == rooms.search("zzzzq", match=match)


def test_a_full_group_is_left_out_and_named_and_the_others_are_searched(rooms):
    rooms.insert("pages", "id, room, body", [("1", "a", "tea"), ("2", "both", "tea")])
    whole = start(rooms, 1024, groupBy="room").search("tea")
    rooms.insert("pages", "id, room, body", [("3", "both", "junk " * 300)])
    answer = rooms.search("tea")
    assert [hit["id"] for hit in answer["hits"]] == ["1"]
    assert "room is both" in answer["notice"]
    assert "1024 bytes (search.maxIndexBytes)" in answer["notice"]
    error = failure(rooms.search, "tea", "bob")
    assert error.status == 413
    assert "search.maxIndexBytes" in error.export()["message"]
    rooms.write("DELETE FROM pages WHERE id = '3'")
    assert rooms.search("tea") == whole


def test_a_scope_in_a_series_adds_up_the_earlier_ones(rooms, indexed_rows):
    pages = [(name, "a", "tea") for name in ("x1", "x2", "y1")] + [("z1", "both", "tea")]
    rooms.insert("pages", "id, room, body", pages)

    def issue(key, room, number, **changes):
        rooms.insert(
            "issues", "id, room, number, changes", [(key, room, number, json.dumps(changes))]
        )

    issue("i1", "a", 1, x="x1", y="y1")
    issue("j1", "both", 1, z="z1")
    assert start(rooms, scope=SCOPE).found("tea", scope="i1") == ["x1", "y1"]
    indexed_rows.clear()
    issue("i2", "a", 2, x="x2")
    assert rooms.found("tea", scope="i2") == ["x2", "y1"]
    assert len(indexed_rows) == 1
    assert rooms.found("tea", scope="i1") == ["x1", "y1"]
    assert rooms.found("tea", scope="j1") == ["z1"]
    for scope in ("i1", "i2", "nothing"):
        assert failure(rooms.search, "tea", "bob", scope=scope).status == 404
    assert failure(rooms.search, "tea").status == 400
    for malformed in ("[]", "{", None, '{"x": 1}', '{"x": "absent"}'):
        rooms.write("UPDATE issues SET changes = ? WHERE id = 'i2'", (malformed,))
        assert failure(rooms.search, "tea", scope="i2").status == 503, malformed


def test_without_a_scope_the_index_follows_its_condition_row_by_row(rooms, indexed_rows):
    rooms.insert("pages", "id, room, body", [(key, "both", "tea") for key in "123"])
    rooms.insert("issues", "id, room, changes", [("i", "both", "1"), ("j", "both", "2")])
    start(rooms, scope=SCOPE, unscopedWhere="id IN (SELECT CAST(changes AS TEXT) FROM issues)")
    assert rooms.found("tea") == ["1", "2"]
    indexed_rows.clear()
    rooms.write("UPDATE issues SET changes = '3' WHERE id = 'j'")
    assert rooms.found("tea") == ["1", "3"]
    assert len(indexed_rows) == 1


def test_every_answer_is_that_of_a_new_index_of_the_visible_rows_alone(rooms, tmp_path):
    chance, alone = random.Random(1), create(InProcessApp(tmp_path / "alone"))
    vocabulary = ["train", "trains", "brain", "grain", "training", "Łódź", "北京", "ticket"]
    places, kinds = ["a", "b", "both", "c", "d"], set()
    start(rooms, 1024, groupBy="room")
    try:
        for step in range(120):
            room, who = chance.choice(places), chance.choice(["alice", "bob", "carol"])
            body = " ".join(chance.choices(vocabulary[: 2 + places.index(room) * 2], k=step % 23))
            rooms.write(
                "INSERT OR REPLACE INTO pages (id, room, body) VALUES (:id, :room, :body);"
                "DELETE FROM members WHERE room = :room AND account = :who;"
                "INSERT INTO members (room, account) SELECT :room, :who WHERE :joins",
                {"id": str(chance.randrange(30)), "joins": chance.random() < 0.7}
                | {"room": room, "body": body, "who": who},
            )
            who = chance.choice(["alice", "bob", "carol"])
            alone.write("DELETE FROM pages; DELETE FROM members")
            for table, columns in (("pages", "id, room, body"), ("members", "id, room, account")):
                rows = rooms.app.sql(
                    f"SELECT {columns} FROM {table} WHERE {MINE}", {"requester": who}
                )
                alone.insert(table, columns, [tuple(row.values()) for row in rows])
            start(alone, 1024, groupBy="room")
            for query in ("drain lodz", "tick 北京", "trains"):
                keys = {"who": who, "match": chance.choice(["all", "best"])}
                answer = outcome(rooms.search, query, **keys)
                assert answer == outcome(alone.search, query, **keys), (step, query)
                kinds |= {key for key in ("corrections", "Not searched") if key in repr(answer)}
    finally:
        alone.close()
    assert len(kinds) == 2
