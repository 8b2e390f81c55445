import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pcx_worker.records.filters import FilterError
from pcx_worker.records.filters.compiler import parse
from pcx_worker.records.filters.syntax import (
    MAX_COMPARISONS,
    MAX_DEPTH,
    Call,
    Comparison,
    Junction,
    Name,
    Placeholder,
    Value,
)


def test_and_binds_tighter_than_or():
    tree = parse("a = 1 || b = 1 && c = 1")
    assert (tree.operator, tree.parts[1].operator) == ("OR", "AND")
    assert parse("(a = 1 || b = 1) && c = 1").operator == "AND"


def test_the_question_mark_asks_for_any_value():
    assert parse("a ?!~ b") == Comparison(Name("a"), "!~", Name("b"), any_of=True)


@pytest.mark.parametrize(
    ("text", "term"),
    [
        ("-1.5", Value(-1.5)),
        ("NULL", Value(None)),
        ("True", Value(True)),
        (r"'it\'s\n'", Value("it's\n")),
        (r'"5\% \\"', Value("5\\% \\")),
        ("'a // b' // a comment", Value("a // b")),
        ("{:name}", Placeholder("name")),
        ("@collection.a:b.c:lower", Name("@collection.a:b.c:lower")),
        ("strftime('%Y', due,)", Call("strftime", (Value("%Y"), Name("due")))),
    ],
)
def test_terms(text, term):
    assert parse(f"a = {text}").right == term


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "incomplete"),
        ("a = ", "incomplete"),
        ("(a = 1", "incomplete"),
        ("a == 1", 'invalid sign operator "=="'),
        ("a = 'open", "unclosed quote at line 1, column 5"),
        ("a = 1 &&\nb = $", "unexpected character '\\$' at line 2, column 5"),
        ("a = 1 b", "unexpected 'b' at line 1, column 7"),
    ],
)
def test_a_mistake_is_named(text, cause):
    with pytest.raises(FilterError, match=cause):
        parse(text)


def test_comparisons_are_limited():
    assert parse(" || ".join(["a = 1"] * MAX_COMPARISONS)).comparisons == MAX_COMPARISONS
    with pytest.raises(FilterError, match="comparisons"):
        parse(" || ".join(["a = 1"] * (MAX_COMPARISONS + 1)))


def test_nesting_is_limited_but_idle_parentheses_cost_nothing():
    def nested(depth):
        return "(a = 1 && " * depth + "a = 1" + ")" * depth

    assert parse(nested(MAX_DEPTH)).depth == MAX_DEPTH
    with pytest.raises(FilterError, match="nested"):
        parse(nested(MAX_DEPTH + 1))
    assert isinstance(parse("(" * 5000 + "a = 1" + ")" * 5000), Comparison)


TOKENS = [*"()'\"\\,.:@{}-\n\0 ", "a", "1", "a = 1", "=", "?~", "&&", "||", "//", "f(", "{:a}"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(TOKENS) | st.text(max_size=2), max_size=10).map("".join))
def test_any_text_is_a_tree_or_a_filter_error(text):
    try:
        tree = parse(text)
    except FilterError:
        return
    assert isinstance(tree, Comparison | Junction)


@given(st.text().filter(lambda text: "\0" not in text))
def test_quoted_text_comes_back_whole(text):
    escaped = text.replace("\\", "\\\\").replace("'", "\\'")
    assert parse(f"a = '{escaped}'").right == Value(text)
