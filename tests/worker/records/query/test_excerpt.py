import pytest

from pcx_worker.records.query.excerpt import excerpt


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<p>one</p><p>t<b>w</b>o</p>", "one two"),
        (" a \n\t b &amp; c", "a b & c"),
        ("a<script>b</script><form><p>c</form>d", "ad"),
        ("<![odd[ x ]]>after", "after"),
        ("日本語" * 5, "日本語日本語日本語日..."),
        ("<i></i>" * 2000 + "at the end", "at the end"),
        ("<a title='a > b'>1 < 2</a>", "1 < 2"),
        ("<svg/>a<svg><svg></svg>b</svg>c<style>'<svg>'</STYLE>d", "acd"),
        ("&#" + "1" * 5000 + ";a", "\ufffda"),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_markup_becomes_short_plain_text(markup, text):
    assert excerpt(markup, 10, ellipsis=True) == text


@pytest.mark.parametrize("opening", ["<a ", "<a b='", "<!--", "<script>", "<svg></p>"])
def test_markup_that_never_closes_is_read_in_one_pass(opening):
    """At this size a parser that went back for each opening would take many minutes."""
    assert excerpt("a" + opening * 100_000, 10, ellipsis=True) == "a"
