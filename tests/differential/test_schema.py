"""The superuser's collections and settings routes, and view collections."""

import pytest

from support.posts_app import collection, field, key, relation

COLLECTIONS = "/api/collections"
DRY_RUN = f"{COLLECTIONS}/meta/dry-run-view"
MAIL_TEXTS = ["subject", "body"]
EVERY_TYPE = [
    *(field(kind, kind) for kind in ("text", "editor", "number", "bool", "email", "url", "date")),
    *(field(kind, kind) for kind in ("file", "json", "geoPoint", "password")),
    field("autodate", "created", onCreate=True),
    field("select", "choice", values=["a"]),
    field("number", "bounded", min=1.0, max=2.5),
    relation("tag", "c_tags"),
]


@pytest.mark.parametrize("account", [None, "ada"])
@pytest.mark.parametrize(
    ("method", "path"),
    [
        *((method, COLLECTIONS) for method in ("GET", "POST")),
        *((method, f"{COLLECTIONS}/posts") for method in ("GET", "PATCH", "DELETE")),
        ("DELETE", f"{COLLECTIONS}/posts/truncate"),
        ("PUT", f"{COLLECTIONS}/import"),
        ("POST", DRY_RUN),
        *((method, "/api/settings") for method in ("GET", "PATCH")),
    ],
)
def test_routes_are_for_superusers(both, account, method, path):
    both.same(method, path, account, status=403 if account else 401)


@pytest.mark.parametrize(
    "path",
    [
        "",
        "?perPage=3&page=2&sort=-name",
        "?filter=system=false %26%26 name~'t'&sort=type,name&fields=name",
        "?filter=listRule=''",
        "?sort=missing",
        "/posts",
        "/USERS",
        "/tallies",
        "/missing",
    ],
)
def test_reading_collections(both, path):
    both.same("GET", COLLECTIONS + path, "root")


def test_scaffolds(both):
    both.same("GET", f"{COLLECTIONS}/meta/scaffolds", "root", ignore=["indexes", *MAIL_TEXTS])


def test_creating_collections(both):
    both.same("POST", COLLECTIONS, "root", json={"name": "plain", "fields": EVERY_TYPE}, status=200)
    members = {"name": "members", "type": "auth"}
    both.same("POST", COLLECTIONS, "root", json=members, status=200, ignore=MAIL_TEXTS)


@pytest.mark.parametrize(
    "definition",
    [
        {"name": ""},
        {"name": "has space"},
        {"name": "POSTS"},
        {"name": "a_via_b"},
        {"name": "_params"},
        {"id": "c_posts"},
        {"type": "other"},
        {"listRule": "missing = 1"},
        {"viewRule": "id == 1"},
        {"createRule": "id ="},
        {"updateRule": "@request.body.id:each = 1"},
        {"deleteRule": "@collection.missing.id = 1"},
        {"fields": "text"},
        {"fields": [field("other", "a")]},
        {"fields": [field("text", "")]},
        {"fields": [field("text", "expand")]},
        {"fields": [field("text", "a"), field("number", "A")]},
        {"fields": [field("text", "a", min=5, max=2)]},
        {"fields": [field("text", "a", primaryKey=True)]},
        {"fields": [field("number", "a", min=1.5, max=1, onlyInt=True)]},
        {"fields": [field("select", "a")]},
        {"fields": [field("number", "id")]},
        {"fields": [field("text", "a", min=-1, help="x" * 301)]},
        {"fields": [field("text", "a", min=3, autogeneratePattern="x")]},
        {"fields": [field("text", "a-b"), field("text", "x" * 101)]},
        {"fields": [field("password", "a", min=80, max=90, cost=3)]},
        {"fields": [field("json", "a", maxSize=-1), field("editor", "b", maxSize=-1)]},
        {"fields": [field("url", "a", onlyDomains=["bad domain", ""])]},
        {"fields": [field("relation", "a"), relation("b", "tags")]},
        {"fields": [field("select", "a", values=["x"], maxSelect=2)]},
        {"fields": [field("autodate", "a")]},
        {"fields": [field("file", "a", thumbs=["big"])]},
        {"fields": [field("email", "a", onlyDomains=["a.org"], exceptDomains=["b.org"])]},
        {"fields": [relation("a", "missing")]},
        {"fields": [relation("a", "c_tallies")]},
        {"fields": [relation("a", "c_tags", 2, minSelect=3)]},
        {"indexes": ["nonsense"]},
        {"indexes": ["CREATE INDEX a ON refused (id)", "CREATE INDEX b ON refused (id)"]},
        {"indexes": ["CREATE INDEX one_cover ON refused (id)"]},
        {"type": "view", "viewQuery": ""},
        {"type": "view", "viewQuery": "SELECT id FROM tags", "createRule": ""},
        {"type": "auth", "manageRule": "", "authToken": {"duration": 1}},
        {"type": "auth", "passwordAuth": {"enabled": True, "identityFields": ["missing"]}},
    ],
    ids=str,
)
def test_invalid_collections(both, definition):
    both.same("POST", COLLECTIONS, "root", json={"name": "refused", **definition}, status=400)
    both.same("GET", f"{COLLECTIONS}/refused", "root", status=404)


def test_changing_fields_keeps_the_data(both):
    def shape(name, most, *extra):
        choice = field("select", "choice", id="f_choice", values=["a", "b"], maxSelect=most)
        return [field("text", name, id="f_text"), choice, *extra]

    path = f"{COLLECTIONS}/c_moving"
    both.same("POST", COLLECTIONS, "root", json=collection("moving", shape("old", 2)), status=200)
    record = {"id": key("m"), "old": "kept", "choice": ["a", "b"]}
    both.same("POST", f"{path}/records", json=record, status=200)
    for change in [
        {"fields": shape("new", 1, field("number", "added"))},
        {"fields": shape("added", 2), "name": "moved"},
        {"fields": [field("number", "added", id="f_text")]},
        {"indexes": ["CREATE UNIQUE INDEX by_text ON moved (added)"]},
        {"system": True},
    ]:
        both.same("PATCH", path, "root", json=change)
        both.same("GET", f"{path}/records", status=200)
    both.same("DELETE", f"{path}/truncate", "root", status=204)
    assert both.same("GET", f"{path}/records")["items"] == []
    both.same("DELETE", path, "root", status=204)


@pytest.mark.parametrize("path", ["sources", "_superusers", "missing", "tallies/truncate"])
def test_refused_deletions(both, path):
    theirs, ours = both.send("DELETE", f"{COLLECTIONS}/{path}", "root")
    assert theirs.is_client_error
    assert ours.json() == theirs.json()


def test_import(both):
    definitions = [
        collection("first", [relation("next", "c_second")]),
        collection("second", [field("text", "name")], listRule="first_via_next.id != ''"),
    ]
    for body in ({"collections": definitions}, {"collections": []}):
        both.same("PUT", f"{COLLECTIONS}/import", "root", json=body)
    both.same("GET", f"{COLLECTIONS}/first", "root", status=200)


def test_import_renames_and_extends(both):
    indexes = ["CREATE INDEX by_id ON before (id)"]
    both.same("POST", COLLECTIONS, "root", json=collection("before", [], indexes=indexes))
    change = {"id": "c_before", "name": "after", "fields": [field("text", "more")]}
    both.same("PUT", f"{COLLECTIONS}/import", "root", json={"collections": [change]}, status=204)
    both.same("GET", f"{COLLECTIONS}/after", "root", status=200)


def test_oauth2_providers_keep_their_secret(both):
    both.send("POST", COLLECTIONS, "root", json={"name": "linked", "type": "auth"})
    for provider in ({"clientId": "a", "clientSecret": "b"}, {"clientId": "c"}):
        options = {"oauth2": {"enabled": True, "providers": [{"name": "google", **provider}]}}
        both.same("PATCH", f"{COLLECTIONS}/linked?fields=oauth2", "root", json=options, status=200)


VIEWS = [
    "SELECT id, title, labels, meta, place, due, live, author, secret, created FROM posts",
    'select p.id, `p`.`title` heading, "t"."name" AS [team], t.id as \'ref\'\n'
    "from posts as p left outer join teams t on t.id = p.team where p.live order by p.id;",
    "SELECT DISTINCT (row_number() OVER (ORDER BY kind)) AS id, kind, count(*) AS n,"
    " total(score) AS sum, avg(score) AS mean FROM posts GROUP BY kind",
    "SELECT id, CAST(score AS INT) a, CAST(score AS real) b, cast(score as TEXT) c,"
    " CAST(live AS BOOL) d, CAST(score AS NUMERIC) e, (title || '!') f, NULL g FROM posts",
    "/* first */ SELECT id, -- the key, then\n NAME FROM tags",
    "WITH few AS (SELECT id, name FROM tags LIMIT 3) SELECT id, name FROM few",
    "SELECT id, name FROM (SELECT id, name FROM tags UNION ALL SELECT id, name FROM teams)",
    "SELECT v.id, v.post, v.comments, v.best, u.email FROM tallies v, users u WHERE u.level = 0",
    "SELECT 1 AS id, json_object('a', 1) AS data, 'a, (b' AS words",
    "SELECT 1 AS id FROM tags",
    "SELECT NULL AS id",
    "SELECT * FROM tags",
    "",
    "SELECT t.* FROM tags t",
    "SELECT id, weight + 1 AS more FROM tags",
    "SELECT id FROM tags; SELECT id FROM teams",
]


@pytest.mark.parametrize("number", range(len(VIEWS)))
def test_views(both, number):
    name = f"view{number}"
    view = {"name": name, "type": "view", "listRule": "", "viewQuery": VIEWS[number]}
    both.same("POST", COLLECTIONS, "root", json=view)
    unsaved = ["collectionId", "collectionName"]
    both.same("POST", DRY_RUN, "root", json={"query": VIEWS[number]}, ignore=unsaved)
    both.same("GET", f"{COLLECTIONS}/{name}/records?sort=id")
    both.same("GET", f"{COLLECTIONS}/{name}/records/1", "root")


@pytest.mark.parametrize(
    "query",
    [
        "SELECT name FROM tags",
        "SELECT id, name, name FROM tags",
        "SELECT id, count(*) FROM tags",
        "SELECT id FROM missing",
        "DELETE FROM tags",
        "SELECT id, json_extract(name, '$.a') AS a FROM tags",
    ],
)
def test_invalid_views(both, query):
    view = {"name": "refused", "type": "view", "viewQuery": query}
    wording = [".body.data.fields", ".body.data.viewQuery.message"]
    both.same("POST", COLLECTIONS, "root", json=view, status=400, ignore=wording)


def test_views_follow_their_sources(both):
    fields = [field("text", "name", id="f_name", max=5)]
    view = {"name": "mirror", "type": "view", "viewQuery": "SELECT id, name FROM mirrored"}
    for definition in (collection("mirrored", fields), view):
        both.same("POST", COLLECTIONS, "root", json=definition, status=200)
    fields[0].update(max=9, hidden=True)
    both.same("PATCH", f"{COLLECTIONS}/mirrored", "root", json={"fields": fields}, status=200)
    assert both.same("GET", f"{COLLECTIONS}/mirror", "root")["fields"][1]["hidden"]
    for method, body in (("PATCH", {"fields": []}), ("DELETE", None)):
        responses = both.send(method, f"{COLLECTIONS}/mirrored", "root", json=body)
        assert [response.status_code for response in responses] == [400, 400]


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"meta": {"appName": "Magazine", "appURL": "https://magazine.example.com"}},
        {"smtp": {"host": "127.0.0.1", "port": 2525, "password": "never shown"}},
        {"trustedProxy": {"headers": ["X-Real-IP"], "useLeftmostIP": True}},
        {"meta": {"appName": "", "appURL": "not a url", "senderAddress": "x"}},
        {"smtp": {"enabled": True, "host": "", "port": 0}},
        {"batch": {"enabled": True, "maxRequests": 0, "timeout": -1}},
        {"rateLimits": {"rules": [{"label": "", "maxRequests": 0, "duration": 0}]}},
    ],
    ids=str,
)
def test_settings(both, change):
    both.same("PATCH", "/api/settings", "root", json=change)
    both.same("GET", "/api/settings", "root")


def test_import_can_delete_what_it_does_not_name(both):
    """Last in the module, since little is left afterwards."""
    body = {"collections": [{"name": "tags"}, {"name": "only"}], "deleteMissing": True}
    both.same("PUT", f"{COLLECTIONS}/import", "root", json=body, status=204)
    both.same("GET", f"{COLLECTIONS}?fields=name", "root", status=200)
    both.same("GET", f"{COLLECTIONS}/tags/records", status=200)
