"""pb_public, and what is served without it."""

import re
from http.client import HTTPConnection

import pytest

from support.filtered_app import FilteredApp

PUBLIC = {
    "pb_public/index.html": "top",
    "pb_public/app.mjs": "export {}",
    "pb_public/my docs/index.html": "docs",
    "pb_public/.env": "private",
    "pb_public/.well-known/security.txt": "contact",
}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    worker = FilteredApp(tmp_path_factory.mktemp("site"), files=PUBLIC)
    (worker.folder / "pb_public/config.json").symlink_to("../pocketcontext.json")
    with worker:
        yield worker


def test_an_apps_own_pages_replace_the_built_in_one(site):
    paths = ["/", "/my docs/", "/a/routers/path", "/.well-known/security.txt"]
    assert [site.guest.get(path).text for path in paths] == ["top", "docs", "top", "contact"]
    assert site.guest.get("/assets/main.js").status_code == 404
    assert site.guest.get("/my docs?a=1").headers["location"] == "./my%20docs/?a=1"


def test_a_file_has_its_type_and_is_revalidated(site):
    headers = site.guest.get("/app.mjs").headers
    assert headers["content-type"] == "text/javascript; charset=utf-8"
    again = site.guest.get("/app.mjs", headers={"If-Modified-Since": headers["last-modified"]})
    assert (again.status_code, headers["cache-control"]) == (304, "no-cache")


@pytest.mark.parametrize(
    "path",
    [
        "/.env",
        "/config.json",
        "/../pocketcontext.json",
        "/%2e%2e%2fpocketcontext.json",
        "/a%00.txt",
        "/api/absent",
        pytest.param(f"/{'a' * 5000}.txt", id="long"),
    ],
)
def test_nothing_hidden_or_outside_the_folder_is_served(site, path):
    connection = HTTPConnection("127.0.0.1", site.port)  # httpx would tidy the path
    connection.request("GET", path)
    assert connection.getresponse().status == 404
    connection.close()


def test_the_built_in_page_has_a_strict_policy(filtered_app):
    policy = filtered_app.guest.get("/").headers["content-security-policy"]
    assert policy.startswith("default-src 'none'; script-src 'self';")
    assert "unsafe" not in policy


def test_a_browser_may_keep_the_built_in_pages_files_but_not_its_index(filtered_app):
    index = filtered_app.guest.get("/")
    script = re.search(r'src="(assets/\w+/main\.js)"', index.text)[1]
    assert index.headers["cache-control"] == "no-cache"
    assert "immutable" in filtered_app.guest.get(f"/{script}").headers["cache-control"]
    for path in ("/assets/0123456789ab/main.js", f"/{script}x", "/other"):
        assert filtered_app.guest.get(path).status_code == 404


def test_only_an_account_is_told_about_the_tables(site):
    assert site.guest.get("/api/context/info").json() == {
        "name": "Note Book",
        "authCollection": "users",
        "sendsMail": False,
        "locked": False,
    }
    tables = site.newcomer().get("/api/context/info").json()["tables"]
    assert (tables["notes"]["writes"], tables["payslips"]["writes"]) == (
        ["create", "update", "delete"],
        [],
    )
