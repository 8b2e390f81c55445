"""Custom routes and middleware give the same answers."""

import json
import socket

import pytest

HEADERS = ("content-type", "location", "set-cookie", "x-sample", "content-encoding")


def same_with_headers(shop, path, **options):
    theirs, ours = (
        {name: response.headers.get(name) for name in HEADERS}
        for response in shop.send("GET", path, **options)
    )
    assert ours == theirs
    return shop.same("GET", path, **options)


@pytest.mark.parametrize(
    "kind",
    [
        *("nothing", "text", "blob", "typed", "stream", "written", "file", "noFile", "redirect"),
        *("cookie", "values", "enriched", "login", "error", "thrownText", "thrownObject"),
        *("mistake", "missing", "missingFile", "invalid", "validation", "returned"),
        *("returnedPlain", "internal", "wrapped", "late", "rejected"),
        *("called", "twice", "twiceRedirect"),
    ],
)
def test_a_route_answers_the_same(shop, kind):
    same_with_headers(shop, f"/answer/{kind}")


@pytest.mark.parametrize(
    "path",
    [
        *("/", "/site/", "/site/style.css", "/site/main.js", "/site/docs", "/site/docs/"),
        *("/site/docs/index.html", "/site/style.css/", "/site/no", "/site/..%2Froutes.pb.js"),
        *("/single/any/page", "/single/style.css"),
    ],
)
def test_static_files_are_served_the_same(shop, path):
    same_with_headers(shop, path)


@pytest.mark.parametrize("path", ["/site", "/site?a=b%20c", "/hello/a%20b"])
def test_a_folders_route_is_found_without_its_slash(shop, path):
    theirs, ours = ((each.status_code, each.headers["location"]) for each in shop.send("GET", path))
    assert ours == theirs


def test_middleware_runs_by_priority_around_the_loading_of_the_account(shop):
    order = shop.same("GET", "/order", "ann", status=200)
    assert order == ["early false", "after auth true", "route first", "plain", "route"]


@pytest.mark.parametrize("path", ["/api/health", "/api/collections/items/records", "/no/route"])
def test_middleware_can_refuse_or_answer_any_request(shop, path):
    shop.same("GET", path, headers={"X-Refuse": "1"}, status=401)
    assert shop.same("GET", path, headers={"X-Answer": "1"}) == path.encode()


@pytest.mark.parametrize("account", [None, "ann", "root"])
def test_guards_admit_the_same_callers(shop, account):
    for guard in ("any", "users", "root", "guest", "owner/user00000000001", "owner/other"):
        shop.same("GET", f"/guarded/{guard}", account)


def test_a_route_sees_the_same_request(shop):
    headers = {"X-Thing": "a b", "X-Real-IP": "192.0.2.7", "Cookie": "a=1; b=two"}
    shop.same("GET", "/hello/A%20b/c/d%2Fe?q=1&q=%C3%A9", "ann", headers=headers, status=200)
    shop.same("GET", "/hello/x/", status=200)


@pytest.mark.parametrize(
    "body",
    [
        {"json": {"text": "é", "n": 3, "list": [1, {"a": None}], "on": True, "other": 1.5}},
        {"json": {"n": "three"}},
        {"data": {"text": "12", "n": "3", "on": "true"}},
        {"content": b"{", "headers": {"Content-Type": "application/json"}},
        {},
    ],
)
def test_a_body_is_bound_the_same(shop, body):
    shop.same("POST", "/echo", **body)


def test_raw_bodies_uploads_and_body_limits(shop):
    shop.same("POST", "/raw", content="é" * 10, status=200)
    shop.same("POST", "/raw", content="x" * 21, status=413, ignore=["message"])
    shop.same("POST", "/upload", files={"file": ("a b.txt", b"hi")}, data={"note": "n"}, status=200)
    shop.same("POST", "/upload", files={"other": ("a.txt", b"hi")}, status=400)


@pytest.mark.parametrize(
    "call",
    [
        {"url": "/hello/a/b?q=1", "headers": {"x-thing": "sent"}},
        {"url": "/raw", "method": "post", "body": "é"},
        {"url": "/upload", "method": "POST", "form": True},
        {"url": "/answer/cookie"},
        {"url": "/answer/text"},
        {"url": "/answer/missing"},
        {"url": "/site/docs"},
    ],
)
def test_http_send_gives_the_same_result(shop, call):
    shop.same("POST", "/relay", json=call, status=200)


@pytest.mark.parametrize("kind", ["twiceJson", "twiceFile"])
def test_the_first_answer_stands(shop, kind):
    theirs, ours = shop.send("GET", f"/answer/{kind}")
    assert ours.status_code == theirs.status_code == 401
    assert ours.headers["content-type"] == theirs.headers["content-type"]
    # PocketBase appends the second body to the first.
    assert theirs.content.startswith(ours.content)
    assert b"second" not in ours.content
    assert "second answer dropped" in (shop.pcx.folder / "server.log").read_text()


@pytest.mark.parametrize(
    "target",
    ["/hello/café/b?q=日本&r=é", "/api/collections/items/records?filter=title!='café'&fields=id"],
)
def test_a_url_may_hold_unescaped_text(shop, target):
    def body(server):
        address = server.http.base_url
        with socket.create_connection((address.host, address.port), 60) as client:
            client.sendall(f"GET {target} HTTP/1.0\r\nHost: here\r\n\r\n".encode())
            with client.makefile("rb") as answer:
                head, _, content = answer.read().partition(b"\r\n\r\n")
        assert head.split()[1] == b"200"
        return json.loads(content) | {"raw": ""}

    assert body(shop.pcx) == body(shop.pocketbase)
