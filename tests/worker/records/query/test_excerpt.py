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
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_markup_becomes_short_plain_text(markup, text):
    assert excerpt(markup, 10, ellipsis=True) == text
