from concurrent.futures import ThreadPoolExecutor

import pytest

from pcx_worker.sdk.testing import refused
from support.history import CHANGES, changes, write


def test_values_show_to_their_author_and_only_names_to_others(served, ann, bob):
    _, card = write(ann, "POST", "cards", title="Old", unlisted="x")
    change, _ = write(ann, "PATCH", f"cards/{card['id']}", title="New", size=0, unlisted="y")
    own, foreign = (changes(each, change=change)[0] for each in (ann, bob))
    assert (own["before"], own["after"]) == ({"title": "Old"}, {"title": "New"})
    assert foreign == own | {"before": None, "after": None}
    assert (own["account"], own["fields"], own["record"]) == (ann.id, ["title"], card["id"])
    assert changes(served.superuser, change=change)[0]["after"] == {"title": "New", "unlisted": "y"}


def test_a_change_of_unexposed_columns_does_not_show(ann):
    _, card = write(ann, "POST", "cards", title="A")
    change, _ = write(ann, "PATCH", f"cards/{card['id']}", unlisted="y")
    assert changes(ann, change=change) == []


def test_a_write_that_changes_nothing_is_no_change(ann):
    _, card = write(ann, "POST", "cards", title="A")
    assert write(ann, "PATCH", f"cards/{card['id']}", title="A")[0] is None


def test_a_deletion_shows_only_to_its_author(ann, bob):
    _, card = write(ann, "POST", "cards", title="Gone")
    write(ann, "DELETE", f"cards/{card['id']}")
    assert [each["action"] for each in changes(ann, record=card["id"])] == ["create", "delete"]
    assert changes(bob, record=card["id"]) == []


def test_history_follows_who_sees_the_row_now(ann, bob):
    _, secret = write(ann, "POST", "secrets", owner=ann.id, text="private")
    assert changes(bob, record=secret["id"]) == []
    write(ann, "PATCH", f"secrets/{secret['id']}", owner=bob.id, text="public")
    assert changes(ann, record=secret["id"]) == []
    shown = changes(bob, record=secret["id"])
    assert len(shown) == 2
    assert "private" not in str(shown)


def test_writing_a_hidden_row_does_not_reveal_it(ann, bob):
    deleted, taken = (ann.create("secrets", owner=ann.id, text="private")["id"] for _ in "ab")
    bob.delete("secrets", deleted)
    bob.call("POST", f"/api/scrub/{taken}")
    assert changes(bob, record=deleted) == []
    assert "private" not in str(changes(bob, record=taken))


def test_taking_the_id_of_a_deleted_record_does_not_reveal_its_history(ann, bob):
    secret = ann.create("secrets", owner=ann.id, text="private")["id"]
    ann.delete("secrets", secret)
    bob.create("secrets", id=secret, owner=bob.id, text="mine")
    assert [each["account"] for each in changes(bob, record=secret)] == [bob.id]


def test_a_batch_is_one_change_and_a_failed_one_is_none(ann):
    requests = [{"method": "POST", "url": "/api/collections/boards/records", "body": {"name": "b"}}]
    failed = ann.request("POST", "/api/batch", json={"requests": requests * 2})
    assert (failed.status_code, failed.headers.get("x-context-change")) == (400, None)
    requests.append({"method": "POST", "url": "/api/collections/cards/records", "body": {}})
    change = ann.request("POST", "/api/batch", json={"requests": requests}).headers[
        "x-context-change"
    ]
    assert [each["collection"] for each in changes(ann, change=change)] == ["boards", "cards"]


def test_a_cursor_skips_and_repeats_nothing_while_others_write(served, ann):
    cara, heard, cursor = served.account("cara"), [], ""

    def follow():
        nonlocal cursor
        page = ann.call("GET", CHANGES, params={"account": cara.id, "after": cursor, "limit": 7})
        heard.extend(each["record"] for each in page["items"])
        cursor = page["cursor"]
        return page["hasMore"]

    with ThreadPoolExecutor(4) as pool:
        made = [pool.submit(cara.create, "cards") for _ in range(60)]
        while not all(each.done() for each in made):
            follow()
    while follow():
        pass
    assert sorted(heard) == sorted(each.result()["id"] for each in made)
    newest = changes(ann, account=cara.id, order="newest")
    assert [each["record"] for each in newest] == heard[::-1]


def test_two_cursors_for_one_place_differ(ann):
    assert len({ann.call("GET", CHANGES)["cursor"] for _ in range(3)}) == 3


def test_since_selects_by_time(ann):
    change, _ = write(ann, "POST", "cards")
    at = changes(ann, change=change)[0]["at"]
    assert changes(ann, since=at)[-1]["change"] == change
    assert changes(ann, since="2999-01-01") == []


def test_a_password_is_never_recorded(served, ann):
    shown = changes(served.superuser, collection="users", record=ann.id)
    assert "password" in shown[0]["fields"]
    assert not {"password", "tokenKey"} & shown[0]["after"].keys()


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"after": "abc"}, "cursor"),
        ({"after": "é"}, "cursor"),
        ({"since": "soon"}, "since"),
        ({"limit": "0"}, "limit"),
        ({"order": "up"}, "order"),
        ({"account": "ann@example.com"}, "not its address"),
        ({"grant": "Triage"}, "not its label"),
        ({"collection": "users"}, "no table users"),
        ({"colection": "cards"}, "Unknown parameter colection"),
    ],
)
def test_a_bad_parameter_is_named(ann, query, cause):
    with refused(400, cause):
        changes(ann, **query)


def test_a_guest_and_sql_get_no_history(served, ann):
    with refused(401):
        changes(served.guest)
    with refused(400):
        ann.sql("SELECT * FROM _pcx_history_v1")


def test_a_shared_app_can_share_values_and_deletions(shared):
    ann, bob = shared.account("ann"), shared.account("bob")
    card = ann.create("cards", title="Shown")
    ann.delete("cards", card["id"])
    assert changes(bob, record=card["id"])[1]["before"]["title"] == "Shown"
