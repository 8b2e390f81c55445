import apsw
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcx_worker.errors import StartupError
from pcx_worker.reads.search import words

FOUND = [
    ("Łódź", "lodz"),
    ("Hauptstraße", "HAUPTSTRASSE"),
    ("Οδός", "ΟΔΟΣ"),
    ("دَرَسَ", "درس"),
    ("أحمــد", "احمد"),
    ("שָׁלוֹם", "שלום"),
    ("Новыи\u0306", "новый"),
    ("Ёлка", "елка"),
    ("ﬁnal", "final"),
    ("500₽", "500"),
    ("٧٤٢", "742"),
    ("done🥰today", "today"),
    ("Ｔｏｋｙｏ", "tokyo"),
    ("Øster Æblehaven", "oster aeblehaven"),
    ("İSTANBUL ısparta", "istanbul ISPARTA"),
    ("Đà Nẵng", "da nang"),
    ("Silben\u00adtrennung", "silbentrennung"),
    ("我们明天在北京开会", "北京"),
    ("พรุ่งนี้ประชุมที่กรุงเทพ", "ประชุม"),
    ("请先运行deploy脚本", "deploy"),
    ("新しいﾃﾞｰﾀを見る", "データ"),
    ("\u1109\u1165\u110b\u116e\u11af에서 만나요", "서울"),
    ("दिल", "दिल"),
]
NOT_FOUND = ["दाल", "京北", "テータ", "новыи", "ประชม"]
HANDBOOK = {
    "expenses": "Send your receipts to finance. Reimbursement takes a week.",
    "leave": "Everyone has 25 days of annual leave.",
    "chat": "How do I do it? What do I do? I do my best.",
    "office": "The office opens at eight. Invoice 20431 is for the desks.",
}


@pytest.fixture(params=["shared", "private"])
def indexed(space, spill_dir, request):
    def start(bodies, **keys):
        rows = [(key, "alice", body) for key, body in bodies.items()]
        space.insert("pages", "id, owner, body", rows)
        index = {"collection": "pages", "columns": ["body"], "snippetColumn": "body"} | keys
        top = {}
        if request.param == "private":
            index["isolation"] = "private"
            top["snapshot"] = {"filters": {"pages": "owner = :requester"}}
        tables = {"pages": ["id", "owner", "body"]}
        return space.start(tables, search={"indexes": {"pages": index}}, **top)

    space.collection("pages", "owner, body")
    return start


@pytest.mark.parametrize("match", ["all", "best"])
def test_a_word_is_found_however_it_was_written_and_shown_as_written(indexed, match):
    space = indexed({str(number): stored for number, (stored, _) in enumerate(FOUND)})
    for number, (stored, query) in enumerate(FOUND):
        for text in (query, stored):
            hits = space.search(text, match=match)["hits"]
            assert [(hit["id"], hit["excerpt"]) for hit in hits] == [(str(number), stored)], text


def test_marks_and_orders_that_change_the_word_are_kept(indexed):
    space = indexed({str(number): stored for number, (stored, _) in enumerate(FOUND)})
    assert [query for query in NOT_FOUND if space.found(query)] == []
    assert space.found("दाल", match="best") == []


def test_best_forgives_endings_prefixes_typos_and_whole_questions(indexed):
    space = indexed(HANDBOOK)
    for query, page in [
        ("receipt", "expenses"),
        ("reimb", "expenses"),
        ("recipt", "expenses"),
        ("anual leave", "leave"),
        ("annaul", "leave"),
        ("ofice", "office"),
        ("How do I get my receipts reimbursed?", "expenses"),
        (
            "Could you tell me, if it is no bother, how many days of leave I have in a year?",
            "leave",
        ),
        ("what do I do", "chat"),
    ]:
        assert space.found(query, match="best") == [page], query
    assert space.search("anual leave", match="best")["corrections"] == {"anual": "annual"}
    assert "corrections" not in space.search("receipt", match="best")
    assert space.found("20432", match="best") == []
    assert space.found("receipt") == space.found("reimb") == []


def test_best_puts_more_words_and_the_exact_form_first(indexed):
    others = {f"z{number}": "nothing here" for number in range(9)}
    space = indexed({"a": "blue trains", "b": "blue train", "c": "night train", **others})
    assert space.found("train", match="best") == ["b", "c", "a"]
    assert space.found("night trains", match="best") == ["c", "a", "b"]


@pytest.mark.parametrize(
    ("language", "stored", "query"),
    [
        ("italian", "Le fatture vanno pagate", "Dove pago la fattura?"),
        ("portuguese", "Mais informações", "informação"),
        ("german", "Alte Häuser", "Haus"),
        ("russian", "Все документы здесь", "документами"),
        ("russian", "Все документы здесь", "дакументы"),
        ("none", "我们明天在北京开会", "明天的会议在哪里？"),
        ("none", "พรุ่งนี้ประชุมที่กรุงเทพ", "ประชุมวันไหน"),
    ],
)
def test_best_speaks_the_language_of_the_index(indexed, language, stored, query):
    space = indexed({"a": stored, "b": "la dove"}, language=language)
    assert space.found(query, match="best") == ["a"]


def test_an_unknown_language_stops_the_start_and_lists_the_known(indexed):
    with pytest.raises(StartupError, match=r"pages\.language: .*italian.*none"):
        indexed({}, language="it")


def test_an_answer_with_no_hit_says_what_to_try(indexed):
    space = indexed(HANDBOOK)
    notice = space.search("anual leave")["notice"]
    assert "Did you mean annual?" in notice
    assert '"match": "best"' in notice
    assert "synonyms" in space.search("holiday", match="best")["notice"]
    assert "notice" not in space.search("leave")


def test_no_suggestion_comes_from_text_that_is_gone(indexed):
    space = indexed(HANDBOOK)
    assert space.found("anual", match="best") == ["leave"]
    space.write("DELETE FROM pages WHERE id = 'leave'")
    assert "annual" not in repr([space.search("anual", match=each) for each in ("all", "best")])


def test_an_excerpt_is_the_stretch_with_most_of_the_words(indexed):
    filler = "“é” 会 — " * 40
    space = indexed({"a": f"Trains. {filler}The night trains, to Łódź. {filler}"})
    (hit,) = space.search("train lodz", match="best")["hits"]
    assert "The night trains, to Łódź." in hit["excerpt"]
    assert hit["excerpt"][:3] == hit["excerpt"][-3:] == " … "
    assert len(words.split(hit["excerpt"])) == 32


def test_text_that_is_not_utf8_breaks_nothing(indexed):
    space = indexed({"a": "x"})
    space.write_from_outside("UPDATE pages SET body = CAST(x'74656120ff' AS TEXT)")
    assert space.search("tea")["hits"][0]["excerpt"] == "tea \ufffd"
    space.write("DELETE FROM pages")
    assert space.found("tea") == []


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.text() | st.text("aß½ﷺ\u0301\u0640\u200d北ｶﾞทำ _·Ŀ\u1161"))
def test_every_word_is_exactly_one_term_so_that_excerpts_line_up(text):
    tokenize = apsw.Connection("").fts5_tokenizer("ascii")
    for terms in words.Analyzer("english").terms(text):
        found = tokenize(terms.encode(), apsw.FTS5_TOKENIZE_DOCUMENT, None)
        assert len(found) == len(words.split(text))
