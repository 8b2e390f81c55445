"""The route that parses Markdown."""

import pytest

from pcx_worker.pages import markdown
from pcx_worker.pages.markdown import parse_all

ROUTE = "/api/context/markdown"


def leaves(text):
    [tokens] = parse_all([text], seconds=60)
    return [(each["type"], each.get("text")) for each in tokens if "tag" not in each]


def test_html_and_script_links_stay_text():
    text = "<img src=x onerror=f()> [a](javascript:f()) setup.py"
    assert leaves(text) == [("text", text)]


def test_page_links_and_citations_are_tokens_outside_code():
    assert leaves("[[on-call|Rota]][^12]`[[not]]`") == [
        ("page_link", "[[on-call|Rota]]"),
        ("citation", "[^12]"),
    ]


def test_a_text_that_takes_too_long_comes_back_whole_as_plain_text():
    assert parse_all(["**a**"], seconds=-1) == [[{"type": "plain", "text": "**a**"}]]


def test_a_short_text_that_makes_a_huge_table_is_given_up_on(monkeypatch):
    monkeypatch.setattr(markdown, "_MAX_PARSER_TOKENS", 1000)
    table = "|a" * 50 + "\n" + "|-" * 50 + "\n"
    assert leaves(table + "a\n" * 50) == [("plain", table + "a\n" * 50)]
    assert leaves(table)[0] == ("text", "a")


def test_the_route_gives_an_account_the_tokens_of_each_text(filtered_app):
    answer = filtered_app.newcomer().post(ROUTE, json={"texts": ["", "https://example.com"]})
    empty, [_, link, *_] = answer.json()["documents"]
    assert (empty, link["attrs"]) == ([], {"href": "https://example.com"})


@pytest.mark.parametrize("texts", ["a", [1], ["a"] * 201, ["a" * 250_001]], ids=range(4))
def test_the_route_refuses_what_is_no_list_of_texts_or_too_much(filtered_app, texts):
    assert filtered_app.newcomer().post(ROUTE, json={"texts": texts}).status_code == 400
