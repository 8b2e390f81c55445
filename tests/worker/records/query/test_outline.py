import pytest

from pcx_worker.records.query.outline import Column, outline


def test_columns_and_tables_are_found_through_quotes_and_comments():
    parts = outline(
        "WITH w AS (SELECT a, b FROM c) SELECT DISTINCT `p`.[Title] AS 'name',"
        " /* from, */ count(*) n,"
        " CAST(a AS INT) i, 'x, (y' words FROM posts AS p LEFT JOIN \"teams\" t ON t.id = p.team, w"
        " WHERE p.id IN (SELECT 1 UNION SELECT 2);"
    )
    assert parts.columns == {
        "name": Column(("p", "title"), "", ""),
        "n": Column((), "count", ""),
        "i": Column((), "cast", "int"),
        "words": Column((), "", ""),
    }
    assert parts.tables == {"p": "posts", "t": "teams", "w": "w"}


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("SELECT id FROM a; DROP TABLE a", "multiple statements"),
        ("SELECT id FROM a) UNION SELECT id FROM (b", "unbalanced"),
        ("SELECT 'open FROM a", "unbalanced"),
        ("SELECT id FROM a UNION SELECT id FROM b", "subquery"),
        ("SELECT a.* FROM a", "wildcard"),
        ("SELECT id, a + 1 AS b FROM a", "invalid identifier parts"),
    ],
)
def test_what_cannot_be_outlined_is_refused(query, cause):
    with pytest.raises(ValueError, match=cause):
        outline(query)
