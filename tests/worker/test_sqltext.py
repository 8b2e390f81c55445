import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcx_worker.sqltext import redact, tokenize


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        (
            "SELECT a FROM t WHERE b = 'it''s' AND c > 1.5e3",
            "SELECT a FROM t WHERE b = ? AND c > ?",
        ),
        ("SELECT x'ab', 0xFF, 1_000", "SELECT ?, ?, ?"),
        (
            "SELECT a -- secret\nFROM t /* secret */ ORDER /* secret */ BY a",
            "SELECT a FROM t ORDER BY a",
        ),
        ("SELECT /*+ secret */ a FROM t", "SELECT a FROM t"),
        ("EXPLAIN SELECT replace(a, 'x', 'y') FROM t", "EXPLAIN SELECT replace(a, ?, ?) FROM t"),
        ('SELECT "a", "t"."b" FROM "t"', 'SELECT "a", "t"."b" FROM "t"'),
        (
            "SELECT a FROM t WHERE b = :name AND c = 'never closed",
            "SELECT a FROM t WHERE b = :name AND c = ?",
        ),
        (r"SELECT '\', 'secret'", "SELECT ?, ?"),
        ("SELECT .5, 1e-7, t1.x /* never closed", "SELECT ?, ?, t1.x ?"),
        ("", ""),
    ],
)
def test_literals_and_comments_go_and_the_shape_stays(sql, expected):
    assert redact(sql, keep_double_quoted=True) == expected


def test_a_byte_order_mark_is_a_space_except_inside_a_name():
    tokens = tokenize("\ufeffSELECT a\ufeffb, :\ufeffc \ufeffOR 1")
    words = [token[0] for token in tokens if token.lastgroup != "blank"]
    assert words == ["SELECT", "a\ufeffb", ",", ":", "\ufeffc", "OR", "1"]


def test_a_rejected_statement_keeps_only_keywords_and_punctuation():
    sql = 'SELECT a FROM t WHERE b = "Ann" OR c IN ([x], y)'
    keywords = frozenset({"select", "from", "where", "or", "in"})
    redacted = redact(sql, keywords, keep_double_quoted=True)
    assert redacted == "SELECT ? FROM ? WHERE ? = ? OR ? IN (?, ?)"


def test_double_quoted_names_go_unless_they_are_asked_for():
    assert redact('SELECT a FROM t WHERE b = "Ann"') == "SELECT a FROM t WHERE b = ?"


NOISE = st.text("'\"`[]\\-/*+;{}#$ \nx0é", max_size=6)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(NOISE, NOISE, st.integers(0, 150))
def test_no_literal_survives_wherever_the_text_is_cut(before, after, length):
    literal = f"{before}§§§{after}".replace("'", "''")
    sql = f"SELECT a, '{literal}' FROM t WHERE b LIKE '{literal}' /* §§§ */ AND c = 7777 -- §§§"
    redacted = redact(sql[:length], keep_double_quoted=True)
    assert "§" not in redacted
    assert "7" not in redacted
