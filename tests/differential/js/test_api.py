"""The same calls give the same values, and the same migrations the same collections."""

from pathlib import Path

import pytest

from support.server_pair import differences

PROBES = sorted(path.stem for path in Path(__file__).parent.glob("app/pb_hooks/probes/*.js"))


@pytest.mark.parametrize("file", PROBES)
def test_probes_give_the_same_values(shop, file):
    theirs, ours = (response.json() for response in shop.send("GET", f"/probes/{file}"))
    if thrown := [f"{name}: {each}" for name, each in theirs.items() if "threw" in each]:
        pytest.fail("\n".join(["these probes are wrong:", *thrown]))
    if report := "\n".join(differences(theirs, ours)):
        pytest.fail(report)


@pytest.mark.parametrize(
    "name", ["users", "shelves", "items", "traced", "orders", "reviews", "authors", "cheap"]
)
def test_migrations_make_the_same_collection(shop, name):
    # pcx words its default mails itself.
    mails = ("emailTemplate", "confirmEmailChangeTemplate", "verificationTemplate")
    ignore = (*mails, "resetPasswordTemplate")
    shop.same("GET", f"/api/collections/{name}", "root", status=200, ignore=ignore)


def test_migrations_make_the_same_rows_and_settings(shop):
    shop.same("GET", "/api/collections/items/records?sort=id", "root", status=200)
    shop.same("GET", "/api/collections/spare", "root", status=404)
    shop.same("GET", "/api/settings", "root", status=200)


def test_every_member_that_pocketbase_has_is_present_or_refused_by_name(shop):
    listed = shop.pocketbase.expect("GET", "/members")
    assert len(listed["app"]) > 150
    silent = shop.pcx.expect("POST", "/members", json=listed)
    assert not silent, "\n".join(f"{kind}: {names}" for kind, names in silent.items())


def test_every_global_that_pocketbase_has_is_present_or_refused_by_name(shop):
    theirs, ours = (set(response.json()) for response in shop.send("GET", "/globals"))
    assert "onRecordCreate" in theirs
    assert theirs - ours == set()
