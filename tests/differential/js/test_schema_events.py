"""Hooks on collections and settings fire in the same order, and have the same effect."""

import itertools

import pytest

COLLECTIONS = "/api/collections"
_numbers = itertools.count(1)


@pytest.fixture
def name(shop):
    shop.send("GET", "/trail")
    chosen = f"watched{next(_numbers)}"
    yield chosen
    shop.send("DELETE", f"{COLLECTIONS}/{chosen}", "root")
    shop.send("GET", "/trail")


def test_a_collections_life_fires_the_same_events(shop, name):
    shop.same("POST", COLLECTIONS, "root", json={"name": name}, status=200)
    shop.same("POST", COLLECTIONS, "root", json={"name": name}, status=400, ignore=["data"])
    shop.same("PATCH", f"{COLLECTIONS}/{name}", "root", json={"listRule": ""}, status=200)
    shop.same(
        "PATCH",
        f"{COLLECTIONS}/{name}",
        "root",
        json={"listRule": "nope = 1"},
        status=400,
        ignore=["data"],
    )
    shop.same("GET", f"{COLLECTIONS}/{name}", "root", status=200)
    shop.same("DELETE", f"{COLLECTIONS}/{name}", "root", status=204)
    assert len(shop.same("GET", "/trail")) > 20


@pytest.mark.parametrize(
    ("action", "step", "how"),
    [
        *(("Create", "{}Request", "extend"), ("Create", "{}", "refuse")),
        *(("Create", "{}Execute", "extend"), ("Update", "{}Request", "refuse")),
        *(("Update", "{}", "extend"), ("Update", "Validate", "refuse")),
        *(("Update", "{}Execute", "skip"), ("Delete", "{}Request", "skip")),
        *(("Delete", "{}", "refuse"), ("Delete", "{}Execute", "refuse")),
    ],
)
def test_a_hook_that_refuses_changes_or_skips_has_the_same_effect(shop, name, action, step, how):
    path, rule = (
        f"{COLLECTIONS}/{name}",
        {"listRule": f"id != '{how} onCollection{step.format(action)}'"},
    )
    if action == "Update":
        shop.same("POST", COLLECTIONS, "root", json={"name": name}, status=200)
        shop.same("PATCH", path, "root", json=rule)
    else:
        shop.same("POST", COLLECTIONS, "root", json={"name": name} | rule)
    if action == "Delete":
        shop.same("DELETE", path, "root")
    shop.same("GET", path, "root")
    shop.same("GET", "/trail")
    shop.send("PATCH", path, "root", json={"listRule": None})


def test_a_hook_can_ask_for_one_collection(shop, name):
    made = [
        shop.same("POST", COLLECTIONS, "root", json={"name": each}, status=200)
        for each in (name, "watched_tagged")
    ]
    shop.same("DELETE", f"{COLLECTIONS}/watched_tagged", "root", status=204)
    assert [each["viewRule"] for each in made] == [None, "id != 'tagged'"]


def test_list_and_import_hooks(shop, name):
    body, path = {"collections": [{"name": name}]}, f"{COLLECTIONS}/import"
    shop.same("PUT", path, "root", json=body | {"deleteMissing": True}, status=403)
    shop.same("PUT", path, "root", json=body, status=204)
    assert shop.same("GET", f"{COLLECTIONS}/{name}", "root")["viewRule"] == "id != 'imported'"
    page = shop.same("GET", COLLECTIONS, "root", params={"filter": f"name = '{name}'"})
    assert page["items"][0]["viewRule"] == "1 > 0"
    shop.same("GET", "/trail")


def test_settings_are_reloaded_after_each_save(shop):
    shop.send("GET", "/reloads")
    for sender in ("Changed", "Support"):
        shop.same("PATCH", "/api/settings", "root", json={"meta": {"senderName": sender}})
        assert shop.same("GET", "/reloads") == [sender]


def test_a_closure_bound_to_serve_runs_after_the_migrations(shop):
    assert shop.same("GET", "/served") == ["closure", True]
