"""No filter, sort or expand tells a client anything about what is withheld from it.

Two magazines differ only in what a guest and Ben may not read. Each gets the same generated
requests, and any difference between the answers would be a leak.
"""

import os
import random

import pytest

from pcx_worker.errors import ApiError
from pcx_worker.records.query.listing import list_records
from pcx_worker.records.query.present import enrich
from pcx_worker.values.wire import to_plain
from support import posts_app, random_filters
from support.posts_app import key, request

ROUNDS = int(os.environ.get("PCX_FILTER_ROUNDS", "1"))
PRYING = [
    (
        "source.name sources.name notes_via_post.text notes_via_post.owner.name title"
        " author.notes_via_owner.text notes_via_post.post.title author.email readers.email"
        " author.email:lower team.users_via_teams.email strftime('%Y',source.name)"
        " source.posts_via_source.title tallies_via_post.post.notes_via_post.text",
        [*random_filters.TEXTS, "'example'", "'ada'", "'m'", "'ada@example.com'"],
    ),
    ("notes_via_post.id notes_via_post.owner notes_via_post.post sources.id", random_filters.IDS),
    (
        "source.public sources.public notes_via_post.owner.teams:length score",
        random_filters.NUMBERS,
    ),
]
REFUSED = ["secret", "sponsor.name", "safe.name", "team.posts_via_sponsor.id", "author.tokenKey"]
SORTS = ["author.email", "source.name", "sources.name", "notes_via_post.text", "readers.email", ""]
EXPANDS = [
    *("author,readers", "source,sources", "safe,sponsor", "notes_via_post.owner", ""),
    *("team.posts_via_sponsor", "author.notes_via_owner", "team.users_via_teams"),
]
# The last two take the joins that the filters take, and select by nothing that is withheld.
RULES = [
    "",
    "live = true || (@request.auth.id != '' && notes_via_post.owner ?= @request.auth.id)",
    "score > 0 || sources.public ?= true || author.level > 1",
]
OTHER_SECRETS = f"""
    UPDATE posts SET secret = 'other', sponsor = '{key("team", 1)}';
    UPDATE users SET email = 'z' || level || '@other.org' WHERE NOT emailVisibility;
    UPDATE sources SET name = '2024-01-01' WHERE NOT public;
    UPDATE vault SET name = 'other';
    DELETE FROM notes WHERE owner != '{key("ben")}';
    INSERT INTO notes (text, post, owner)
        SELECT 'alpha', id, '{key("dot")}' FROM posts WHERE rowid % 3 = 2
"""


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    with posts_app.opened(tmp_path_factory.mktemp("other")) as app:
        for statement in OTHER_SECRETS.split(";"):
            app.sql(statement)
        yield app


def answer(app, account, name="posts", **query):
    info = request(app, account, **query)
    try:
        page = list_records(app, app.collections.require(name), info)
    except ApiError as error:
        return error.export(), dict(error.headers)
    enrich(app, page.items, info)
    return to_plain(page)


@pytest.fixture(scope="module")
def worlds(press, other):
    for app in (press, other):
        app.sql("UPDATE posts SET created = ''")
        app.sql("UPDATE users SET created = '', updated = ''")
    return press, other


@pytest.mark.parametrize("account", [None, "ben"])
@pytest.mark.parametrize("rule", RULES)
def test_answers_do_not_depend_on_what_is_withheld(worlds, rule, account):
    for app in worlds:
        posts = app.find_collection("posts")
        posts.list_rule = rule
        app.save(posts)
    rng, totals = random.Random(f"{rule} {account}"), set()
    for _ in range(80 * ROUNDS):
        query = {
            "filter": random_filters.expression(rng, PRYING, depth=1),
            "sort": f"{rng.choice(['', '-'])}{rng.choice(SORTS) or 'score'},id",
            "expand": rng.choice(EXPANDS),
            "perPage": "8",
        }
        first, second = (answer(app, account, **query) for app in worlds)
        assert first == second, query
        totals.add(first["totalItems"])
    assert len(totals) > 5


@pytest.fixture(scope="module")
def indexed(worlds):
    for app in worlds:
        posts = app.find_collection("posts")
        posts.list_rule = ""
        posts.add_index("by_live", "live, secret")
        posts.add_index("by_team", "team, secret")
        app.save(posts)
    return worlds


def test_an_index_does_not_put_ties_in_the_order_of_a_hidden_field(indexed):
    for query in (
        {"filter": "live = true"},
        {"sort": "-live"},
        {"sort": "id", "expand": "team.posts_via_team"},
    ):
        first, second = (answer(app, None, **query) for app in indexed)
        assert first == second, query


@pytest.mark.parametrize("name", ["teams", "posts", "tallies"])
def test_a_sort_reads_the_oldest_of_several_related_records(indexed, name):
    prefix = {"teams": "", "posts": "team.", "tallies": "post.team."}[name]
    for path in ("title", "score", "tags.name", "comments_via_post.text"):
        query = {"sort": f"-{prefix}posts_via_team.{path}"}
        first, second = (answer(app, None, name, **query) for app in indexed)
        assert first == second, query
    oldest = {post["team"]: post["title"] for post in answer(indexed[0], None)["items"][::-1]}
    teams = answer(indexed[0], None, "teams", sort="posts_via_team.title")["items"]
    assert [oldest[team["id"]] for team in teams] == sorted(oldest[team["id"]] for team in teams)


def add_view(app, name, query):
    view = {"name": name, "type": "view", "viewQuery": query, "listRule": "", "viewRule": ""}
    app.import_collections([view])


VIEWS = {
    "plain": "SELECT id, live, team FROM posts",
    "narrowed": "SELECT id, live, team FROM posts WHERE live = TRUE",
    "ordered": "SELECT p.live, p.id, p.team FROM posts p, vault ORDER BY p.live DESC -- last",
    "limited": "SELECT id, live, team FROM posts ORDER BY (live)LIMIT 15",
    "numbered": "SELECT rowid AS id, live, team FROM posts WHERE live = TRUE",
    "nested": "SELECT id, live, team FROM narrowed",
    "ranked": "SELECT id, live, team FROM posts GROUP BY secret, id ORDER BY live",
    "grouped": "SELECT id, live, team FROM posts GROUP BY secret, id",
}


def test_a_view_does_not_come_in_the_order_of_a_hidden_field(indexed):
    for name, select in VIEWS.items():
        for app in indexed:
            add_view(app, name, select)
        for query in (
            {},
            {"filter": "live = true"},
            {"sort": "-live"},
            {"filter": "team.size > 0"},
            {"sort": "id", "expand": f"team.{name}_via_team"},
        ):
            first, second = (answer(app, None, name, **query) for app in indexed)
            assert first == second, (name, query)
            assert first["items"], (name, query)


@pytest.mark.parametrize(
    "rest",
    ["ORDER BY score DESC", "ORDER BY score DESC LIMIT 20", "GROUP BY id ORDER BY score DESC"],
)
def test_a_view_keeps_its_own_order(indexed, rest):
    name = f"best{len(rest)}"
    add_view(indexed[0], name, f"SELECT id, score, team FROM posts {rest}")
    for text in ("", "score != 2", "team.size > 0" if "GROUP" in rest or "LIMIT" in rest else ""):
        scores = [row["score"] for row in answer(indexed[0], None, name, filter=text)["items"]]
        assert scores == sorted(scores, reverse=True)
        assert len(set(scores)) > 2


def test_the_two_magazines_do_differ_for_a_superuser(worlds):
    for path in ("secret", "source.name", "author.email", "notes_via_post.text"):
        first, second = (
            answer(app, "root", filter=f"{path} ?~ 'a'")["totalItems"] for app in worlds
        )
        assert first != second, path


@pytest.mark.parametrize("path", REFUSED)
def test_withheld_names_are_refused_in_filter_and_sort(press, path):
    for query in ({"filter": f"{path} != ''"}, {"sort": path}):
        assert answer(press, "ben", **query)[0]["status"] == 400


def test_a_hidden_field_is_refused_in_the_words_for_an_unknown_one(press):
    hidden, unknown = (answer(press, "ben", filter=f"{name} = 1") for name in ("secret", "absent"))
    assert str(hidden).replace("secret", "absent") == str(unknown)
