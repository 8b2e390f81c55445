import pytest

from pcx_worker.errors import ApiError
from pcx_worker.records.query import listing
from pcx_worker.records.query.listing import list_records, matches_filter
from pcx_worker.records.query.paging import CAUSE_HEADER, MAX_PER_PAGE
from support.posts_app import key, request

ENDLESS = " && ".join(f"@collection.posts:p{n}.title ?!= title" for n in range(8))


def listed(app, account=None, name="posts", **query):
    return list_records(app, app.collections.require(name), request(app, account, **query))


def refused(app, *whom, **query):
    with pytest.raises(ApiError) as caught:
        listed(app, *whom, **query)
    return caught.value.status, caught.value.headers.get(CAUSE_HEADER)


@pytest.mark.parametrize(("page", "size"), [("1", 10), ("3", 4), ("4", 0), ("9" * 18, 0)])
def test_every_page_knows_the_totals(press, page, size):
    found = listed(press, page=page, perPage="10")
    assert (len(found.items), found.total_items, found.total_pages) == (size, 24, 3)


def test_the_count_can_be_skipped_and_the_page_size_is_capped(press):
    found = listed(press, skipTotal="true", perPage="5000")
    assert (found.per_page, found.total_items, found.total_pages) == (MAX_PER_PAGE, -1, -1)


def test_a_record_that_matches_many_times_is_listed_once(press):
    tagged = [post.id for post in press.find_records("posts") if post["tags"]]
    found = listed(press, filter="tags.id ?!= ''", sort="id", perPage="5")
    assert ([post.id for post in found.items], found.total_items) == (tagged[:5], len(tagged))


def test_a_filter_cannot_widen_the_rule(press):
    found = listed(press, "ben", "notes", filter="id != '' || 1 = 1 // )")
    assert {note["owner"] for note in found.items} == {key("ben")}


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"filter": "titel = 1"}, 'unknown field "titel"'),
        ({"filter": "title = 'é\n"}, "unclosed quote"),
        ({"filter": "title = '" + "x" * 3500 + "'"}, "longer than 3500 bytes"),
        ({"sort": ",".join(["id"] * 9)}, "8 keys"),
        ({"sort": "a\r\nb é"}, r'invalid sort field "a\r\nb \xe9"'),
        ({"page": "two"}, "page must be a whole number"),
        ({"skipTotal": "yes"}, "skipTotal must be true or false"),
    ],
)
def test_a_header_names_the_cause_of_a_refusal(press, query, cause):
    status, header = refused(press, **query)
    assert status == 400
    assert cause in header


def test_only_superusers_filter_by_other_collections(press):
    text = "@collection.vault.name ?= title"
    assert refused(press, "ada", filter=text)[0] == 403
    assert listed(press, "root", filter=text).items


def test_a_slow_query_is_ended_and_its_connection_serves_on(press, monkeypatch):
    monkeypatch.setattr(listing, "LIST_SECONDS", 0.01)
    assert refused(press, "root", filter=ENDLESS) == (
        400,
        "the query ran for more than 0.01 seconds",
    )
    assert press.count_records("posts", "@collection.posts.id ?!= @collection.tags.id") == 24


def test_a_query_of_few_but_slow_steps_is_ended_too(press, monkeypatch):
    monkeypatch.setattr(listing, "LIST_SECONDS", 0.01)
    press.sql("UPDATE posts SET body = printf('%.40000c', 'a')")
    assert refused(press, filter=f"body ~ '{'a' * 1000}b'")[0] == 400


def test_a_broken_rule_lists_nothing_and_does_not_show_itself(press):
    teams = press.find_collection("teams")
    teams.list_rule = "removed_field = 1"
    press.save(teams, validate=False)
    assert refused(press, None, "teams") == (400, "a rule is broken")
    assert refused(press, filter="team.name = ''")[1].count("removed_field") == 0


@pytest.mark.parametrize(
    ("text", "matches"),
    [("", True), ("title = 'alpha'", True), ("title = ''", False), ("secret != 1", False)],
)
def test_the_filter_of_a_subscription(press, text, matches):
    post = press.find_record("posts", key("post", 1))
    assert matches_filter(press, post, request(press, filter=text)) == matches
