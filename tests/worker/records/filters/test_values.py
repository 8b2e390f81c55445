import pytest

from pcx_worker.records.filters.values import like_pattern


@pytest.mark.parametrize(
    ("value", "pattern"),
    [
        ("tea", "%tea%"),
        ("a_b", r"%a\_b%"),
        (r"a\_b", r"%a\_b%"),
        (r"5\%", r"%5\%%"),
        ("end\\", "%end\\\\%"),
        ("te%", "te%"),
        (r"a\\%", r"a\\%"),
        (7.0, "%7%"),
        (True, "%true%"),
    ],
)
def test_text_is_searched_for_unless_it_has_a_wildcard(value, pattern):
    assert like_pattern(value) == pattern
