import pytest

from pcx_worker.errors import BadRequestError
from pcx_worker.records.query import expand
from pcx_worker.records.query.expand import parse_paths
from pcx_worker.records.query.present import enrich, expand_records
from pcx_worker.values.wire import to_plain
from support.posts_app import key, request


def expanded(app, paths, account=None, method="GET", name="posts"):
    records, info = app.find_records(name), request(app, account, expand=paths)
    info.method = method
    enrich(app, records, info)
    return to_plain(records)


def test_paths_merge_and_stop_at_six_steps():
    assert parse_paths([" a.b", "a.c.", ""]) == {"a": {"b": {}, "c": {}}}
    assert str(parse_paths(["a." * 9])).count("a") == 6


def test_a_list_keeps_its_order_and_a_single_relation_is_an_object(press):
    for post in expanded(press, "tags,team"):
        assert [tag["id"] for tag in post["expand"].get("tags", [])] == post["tags"]
        assert post["expand"].get("team", {"id": ""})["id"] == post["team"]


def test_a_unique_index_makes_a_back_relation_single(press):
    related = expanded(press, "covers_via_post,notes_via_post", "ben")[0]["expand"]
    assert related["covers_via_post"]["id"] == key("cover", 0)
    assert [note["id"] for note in related["notes_via_post"]] == [key("note", 1)]


def test_view_rules_and_hidden_flags_bind_clients_only(press):
    def names(posts):
        return {name for post in posts for name in post["expand"]}

    assert names(expanded(press, "safe,sponsor,team")) == {"team"}
    assert names(expanded(press, "safe,sponsor,team", "root")) == {"safe", "sponsor", "team"}
    posts = press.find_records("posts")
    failures = expand_records(press, posts, ["safe", "absent"])
    assert list(failures) == ["absent"]
    # A traceback would keep the caller's frames, with their answer, until a garbage collection.
    assert failures["absent"].__traceback__ is None
    assert names(to_plain(posts)) == {"safe"}


@pytest.mark.parametrize(
    ("account", "shown"), [(None, "ben dot"), ("cyd", "ben cyd dot"), ("ada", "ada ben cyd dot")]
)
def test_a_private_email_is_shown_to_its_owner_and_managers(press, account, shown):
    posts = expanded(press, "readers", account)
    readers = [reader for post in posts for reader in post["expand"].get("readers", [])]
    assert {reader["email"][:3] for reader in readers if "email" in reader} == set(shown.split())


def test_withheld_children_do_not_use_up_the_allowance(press, monkeypatch):
    monkeypatch.setattr(expand, "MAX_BACK_RELATED", 1)
    notes = expanded(press, "notes_via_post", "ben")[0]["expand"]["notes_via_post"]
    assert [note["id"] for note in notes] == [key("note", 1)]


@pytest.mark.parametrize("paths", ["posts_via_team", "users_via_teams.teams.users_via_teams"])
@pytest.mark.parametrize(
    ("limit", "value"),
    [
        ("MAX_EXPANDED", 10),
        ("MAX_EXPANDED_BYTES", 4000),
        ("MAX_EXPAND_LENGTH", 10),
        ("EXPAND_SECONDS", -1),
    ],
)
def test_a_limit_refuses_a_read_but_never_a_finished_write(press, monkeypatch, paths, limit, value):
    monkeypatch.setattr(expand, limit, value)
    with pytest.raises(BadRequestError):
        expanded(press, paths, name="teams")
    teams = expanded(press, paths, method="PATCH", name="teams")
    assert not any(team.get("expand") for team in teams)


def test_a_hidden_value_does_not_count_towards_the_size(press, monkeypatch):
    monkeypatch.setattr(expand, "MAX_EXPANDED_BYTES", 50_000)
    press.sql("UPDATE posts SET secret = printf('%.50000c', 's')")
    assert expanded(press, "posts_via_team", name="teams")[0]["expand"]
    with pytest.raises(BadRequestError):
        expanded(press, "posts_via_team", "root", name="teams")
