"""Written cases for field types, modifiers, indexes, cascades and batches."""

import itertools

import pytest

from support.posts_app import OPEN, USERS, collection, field, key, relation

ANY = [
    None,
    "",
    "text",
    " 7 ",
    "7",
    7,
    0,
    -1.5,
    True,
    False,
    "true",
    [],
    ["a"],
    ["a", "b"],
    {"a": 1},
]
WORDING = [".body.message"]
TAGS = [key("tag", n) for n in range(4)]
DOMAINS = ["example.com"]
EMAILS = ["a@example.com", "A@Example.com", "a@other.org", "a@b", "a b@example.com", "@example.com"]
ODD_EMAILS = [
    "a.@b.co",
    "a@b.co.",
    "é@é.fr",
    "a@-b.co",
    "o'b+c@d.io",
    "a@1.2.3.4",
    "a" * 400 + "@b.co",
]
URLS = ["https://example.com/a?b#c", "example.com", "http://other.org:80", "http://", "a b", "x:y"]
ODD_URLS = [
    *("localhost", "localhost:3000", "http://[::1]:80/", "http://a.co:99999", "http://a.co:"),
    *("ssh://git@a.co/b", "git://a.co/b", "mailto:a@b.co", "javascript://a.co/%0aalert(1)"),
    *("http://u:p@a.co", "http://a.co/%zz", "https://é.fr/é\u00a0", "http://a..co", "/a/b"),
]
DATES = [
    *("2024-02-29", "2023-02-29", "2024-01-02 03:04:05", "2024-01-02T03:04:05.678912+02:00"),
    *("2024-01-02 03:04:05.678Z", "2024-01-02T03:04", "02 Jan 2024", "1999-12-31", "2031-01-01"),
    *("Tue, 02 Jan 2024 03:04:05 EST", "Tue Jan  2 03:04:05 UTC 2024", "2024-01-02 3:04:05"),
    *("Tue Jan 02 03:04:05 -0700 2024", "2024-01-02T03:04:05,5Z", "2024/01/02", 1700000000),
]
SPAN = {"min": "2000-01-01 00:00:00.000Z", "max": "2030-01-01 00:00:00.000Z"}
POINTS = [{"lon": 1.5, "lat": -2}, {"lon": 181, "lat": 0}, {"lat": 91}, '{"lon":1,"lat":2}']

# The field's type and options, and the values that probe them.
FIELDS = {
    "text": ("text", {}, [*ANY, "x" * 5000, "x" * 5001, "a\0b", 1e21]),
    "text_required": ("text", {"required": True}, [None, "", " ", 0, False]),
    "text_sized": ("text", {"min": 2, "max": 3}, ["", "a", "ab", "日本語", "abcd"]),
    "text_pattern": ("text", {"pattern": r"^\w+$"}, ["", "ab", "a b", "ab\n", "é"]),
    "text_generated": ("text", {"autogeneratePattern": "x{3}"}, [None, "", "given"]),
    "text_hidden": ("text", {"hidden": True}, ["set"]),
    "editor": ("editor", {"maxSize": 6}, [*ANY, "<b>long</b>", "日本語"]),
    "number": ("number", {}, [*ANY, "1e3", "0x10", "NaN", "Inf", 1e21, 1e-7, 2**53 + 1, "1,5"]),
    "number_required": ("number", {"required": True}, [None, 0, "0", 0.1]),
    "number_bounded": ("number", {"min": 1, "max": 5.5}, [0, 0.5, 1, 5.5, 6]),
    "number_large": ("number", {"min": 1500000, "max": 2500000.5}, [1, 2e6, 1e9]),
    "number_whole": ("number", {"onlyInt": True}, [1, 1.0, 1.5, "2.5", 1e18, 1e19]),
    "bool": ("bool", {}, [*ANY, "1", "0", "on", "T", "FALSE"]),
    "bool_required": ("bool", {"required": True}, [None, False, True]),
    "email": ("email", {}, [*ANY, *EMAILS, *ODD_EMAILS]),
    "email_only": ("email", {"onlyDomains": DOMAINS}, EMAILS),
    "email_except": ("email", {"exceptDomains": DOMAINS, "required": True}, ["", *EMAILS]),
    "url": ("url", {}, [*ANY, *URLS, *ODD_URLS]),
    "url_only": ("url", {"onlyDomains": DOMAINS}, URLS),
    "url_except": ("url", {"exceptDomains": DOMAINS}, URLS),
    "date": ("date", {}, [*ANY, *DATES]),
    "date_bounded": ("date", {**SPAN, "required": True}, ["", *DATES]),
    "autodate": ("autodate", {"onCreate": True}, [None, "2020-01-01 00:00:00.000Z"]),
    "select": ("select", {"values": ["a", "b"], "maxSelect": 1}, [*ANY, "a", '["b"]']),
    "select_many": (
        "select",
        {"values": ["a", "b", "c"], "maxSelect": 2, "required": True},
        [*ANY, "a", ["a", "a"], ["a", "b", "c"], '["b","c"]', ["", "a"], ["a", 1]],
    ),
    "json": (
        "json",
        {},
        [*ANY, '{"b":1,"a":2}', "[1", '"q"', "null", {"z": [1.5, "<&>"], "a": {}}],
    ),
    "json_required": ("json", {"required": True, "maxSize": 9}, [*ANY, {}, "x" * 9]),
    "point": ("geoPoint", {}, [*ANY, *POINTS]),
    "point_required": ("geoPoint", {"required": True}, [None, {"lon": 0, "lat": 0}, *POINTS]),
    "relation": ("relation", {"collectionId": "c_tags"}, [*ANY, TAGS[0], TAGS[:2]]),
    "relation_many": (
        "relation",
        {"collectionId": "c_tags", "minSelect": 2, "maxSelect": 3},
        [*ANY, TAGS[0], TAGS[:2], TAGS, [TAGS[0]] * 2, [TAGS[0], "missing"]],
    ),
    "password": ("password", {"min": 3, "cost": 4, "pattern": "^a"}, ["", "ab", "abc", "xyz"]),
}


def records(name, record=""):
    return f"/api/collections/{name}/records" + (record and f"/{record}")


def define(both, *definitions):
    for definition in definitions:
        for server in (both.pocketbase, both.pcx):
            server.expect("POST", "/api/collections", json=definition)


def assert_all_same(both, requests):
    reports = [both.compare(method, path, json=body)[1] for method, path, body in requests]
    assert not any(reports), "\n".join(filter(None, reports))


@pytest.mark.parametrize("name", FIELDS)
def test_field_values(both, name):
    kind, options, values = FIELDS[name]
    define(both, collection(f"f_{name}", [field(kind, "value", **options)]))
    bodies = [{}, *({"value": value} for value in values)]
    assert_all_same(
        both,
        [
            ("POST", records(f"f_{name}"), {"id": key("r", n), **body})
            for n, body in enumerate(bodies)
        ],
    )
    both.same("GET", records(f"f_{name}"), "root", params={"perPage": 100})


def test_record_ids(both):
    ids = [None, "", "short", "UPPER0000000000", "x" * 16, key("team", 0), key("fresh"), 10**14]
    assert_all_same(both, [("POST", records("teams"), {"id": value}) for value in ids])
    changes = [{"id": key("other")}, {"id": ""}, {"id": key("fresh")}, {"collectionName": "x"}]
    assert_all_same(both, [("PATCH", records("teams", key("fresh")), body) for body in changes])


def test_modifiers(both):
    changes = [
        {"score": 1, "labels": ["green"], "tags": [TAGS[1]], "kind": "news", "team": ""},
        *({"score+": 2.5}, {"score-": "1"}, {"score": 10, "score+": 1}, {"score+": "x"}),
        *({"labels+": "red"}, {"+labels": ["blue", "red"]}, {"labels-": ["green", "pink"]}),
        *({"labels+": "pink"}, {"kind+": "essay"}, {"+kind": "review"}, {"kind-": "essay"}),
        *({"tags+": TAGS[2:]}, {"+tags": TAGS[0]}, {"tags-": TAGS[1], "tags+": TAGS[0]}),
        *({"tags+": "missing"}, {"team+": key("team", 1)}, {"team-": key("team", 1)}),
        *({"title+": "x"}, {"live+": True}, {"secret": "guess", "sponsor": ""}),
    ]
    assert_all_same(both, [("PATCH", records("posts", key("post", 1)), body) for body in changes])
    both.same("GET", records("posts", key("post", 1)), "root")

    define(both, collection("slugs", [field("text", "slug", autogeneratePattern="x{3}")]))
    created = both.same("POST", records("slugs"), json={"slug:autogenerate": "a-"})
    assert created["slug"] == "a-xxx"


def test_a_create_rule_reads_a_number_as_a_double(both):
    define(both, collection("sevens", [field("number", "n")], createRule="n ~ '7.0'"))
    both.same("POST", records("sevens"), json={"n": 7}, status=200)
    both.same("POST", records("sevens"), json={"n": 7.5}, status=400)


def test_a_point_that_is_sent_again_has_not_changed(both):
    rule, point = "@request.body.at:changed = false", {"lon": 1.5, "lat": 2}
    define(both, collection("pins", [field("geoPoint", "at")], updateRule=rule))
    both.same("POST", records("pins"), json={"id": key("pin"), "at": point}, status=200)
    for sent, status in ((point, 200), (point | {"lat": 3}, 404)):
        both.same("PATCH", records("pins", key("pin")), json={"at": sent}, status=status)


def test_a_password_is_measured_in_bytes_too(both):
    for letters, status in ((36, 200), (37, 400)):
        body = dict.fromkeys(("password", "passwordConfirm"), "é" * letters)
        body["email"] = f"wide{letters}@example.com"
        both.same("POST", records("users"), "root", json=body, status=status, ignore=["message"])


def test_unique_indexes(both):
    indexes = [
        "CREATE UNIQUE INDEX u_code ON codes (code COLLATE NOCASE) WHERE code != ''",
        "CREATE UNIQUE INDEX u_pair ON codes (a, `b` DESC)",
    ]
    fields = [field("text", "code"), field("number", "a"), field("number", "b")]
    define(both, collection("codes", fields, indexes=indexes))
    rows = [("x", 1, 1), ("X", 2, 2), ("", 1, 1), ("", 1, 2), ("", 1, 3)]
    bodies = [{"id": key("c", n), "code": c, "a": a, "b": b} for n, (c, a, b) in enumerate(rows)]
    assert_all_same(both, [("POST", records("codes"), body) for body in bodies])
    both.same("PATCH", records("codes", key("c", 3)), json={"code": "x"}, status=400)
    assert both.same("GET", records("codes"))["totalItems"] == 3


@pytest.mark.parametrize(
    ("cascade", "required", "most"), [*itertools.product([False, True], [False, True], [1, 3])]
)
def test_deleting_a_referenced_record(both, cascade, required, most):
    parents, children = (f"{kind}_{cascade}_{required}_{most}" for kind in ("parents", "children"))
    link = relation("parent", f"c_{parents}", most, cascadeDelete=cascade, required=required)
    define(both, collection(parents, []), collection(children, [link]))
    ids = [key("p", n) for n in range(2)]
    for parent in ids:
        both.same("POST", records(parents), json={"id": parent}, status=200)
    both.same("POST", records(children), json={"id": key("c"), "parent": ids[:most]}, status=200)
    for parent in ids:
        both.same("DELETE", records(parents, parent))
        both.same("GET", records(children))
        both.same("GET", records(parents))


def test_cascade_through_a_cycle(both):
    define(both, collection("rings", []))
    fields = [relation("next", "c_rings", cascadeDelete=True)]
    for server in (both.pocketbase, both.pcx):
        server.expect("PATCH", "/api/collections/rings", json={"fields": fields})
    for n in range(3):
        both.same(
            "POST", records("rings"), json={"id": key("r", n), "next": key("r", n - 1) if n else ""}
        )
    both.same("PATCH", records("rings", key("r", 0)), json={"next": key("r", 2)}, status=200)
    both.same("DELETE", records("rings", key("r", 1)), status=204)
    assert both.same("GET", records("rings"))["items"] == []


@pytest.mark.parametrize("account", [None, "ben", "root"])
def test_write_rules_and_refusals(both, account):
    name = f"owned_by_{account}"
    rules = dict.fromkeys(OPEN, "@request.auth.id != '' && owner = @request.auth.id")
    define(both, collection(name, [relation("owner", USERS)], **rules))
    for owner in ("ada", "ben"):
        body = {"id": key(owner), "owner": key(owner)}
        both.same("POST", records(name), account, json=body)
        both.same("POST", records(name), "root", json=body)
        both.same("PATCH", records(name, key(owner)), account, json={})
        both.same("DELETE", records(name, key(owner)), account)
    for target in ("vault", "tallies", "missing"):
        both.same("POST", records(target), account, json={})
        both.same("PATCH", records(target, "missing"), account, json={})
        both.same("DELETE", records(target, "missing"), account)


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        *(("application/json", text) for text in ("", "{", "[]", "null", "7")),
        ("application/json; charset=utf-8", '{"name":"é","unknown":1}'),
        ("application/x-www-form-urlencoded", "name=a+b&size=3"),
        ("application/x-www-form-urlencoded", "name=007&size=1&size=2"),
        ("application/x-www-form-urlencoded", '@jsonPayload={"size":4}&name=true'),
        ("multipart/form-data", "no boundary"),
        ("multipart/form-data; boundary=b", "--b\r\ncut short"),
        ("text/plain", '{"name":"a"}'),
        ("", '{"name":"a"}'),
    ],
)
def test_request_bodies(both, content_type, body):
    headers = {"Content-Type": content_type}
    both.same("POST", records("teams"), content=body, headers=headers, ignore=WORDING)


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", "/api/missing"),
        ("GET", "/api/health"),
        ("PUT", records("teams")),
        ("POST", records("teams", "some")),
        ("GET", records("teams") + "/"),
        ("GET", "/api/batch"),
        ("HEAD", records("teams")),
    ],
)
def test_other_routes(both, method, path):
    both.same(method, path, ignore=WORDING)


def step(method, path, body=None, **rest):
    return {"method": method, "url": path, "body": body or {}, **rest}


BATCHES = {
    "every action": [
        step("POST", records("tags") + "?fields=id,name", {"id": key("b", 1), "name": "one"}),
        step("PATCH", records("tags", key("b", 1)), {"weight+": 2}),
        step("PUT", records("tags"), {"id": key("b", 1), "name": "again"}),
        step("PUT", records("tags"), {"id": key("b", 2), "name": "two"}),
        step("POST", records("posts") + "?expand=tags", {"id": key("b"), "tags": [key("b", 2)]}),
        step("DELETE", records("tags", key("b", 1))),
    ],
    "invalid value": [
        step("POST", records("tags"), {"id": key("b", 3)}),
        step("POST", records("posts"), {"kind": "poem"}),
    ],
    "missing record": [
        step("DELETE", records("tags", TAGS[0])),
        step("DELETE", records("tags", "x")),
    ],
    "forbidden": [step("POST", records("vault"))],
    "own credentials": [step("POST", records("vault"), headers={"Authorization": "x"})],
    "unknown action": [step("GET", records("tags"))],
    "other route": [step("POST", "/api/batch")],
    "capitals": [{"Method": "PATCH", "URL": records("tags", TAGS[0]), "Body": {"weight": 3}}],
    "blank": [{}],
    "empty": [],
    "too many": [step("POST", records("tags"))] * 51,
    "not a list": "text",
}


@pytest.mark.parametrize("name", BATCHES)
def test_batches(both, name):
    both.same("POST", "/api/batch", json={"requests": BATCHES[name]})
    both.same("GET", records("tags"))


def test_batch_can_be_switched_off(both):
    for enabled, status in ((False, 403), (True, 200)):
        for server in (both.pocketbase, both.pcx):
            server.expect("PATCH", "/api/settings", json={"batch": {"enabled": enabled}})
        body = {"requests": [step("PATCH", records("tags", TAGS[3]))]}
        both.same("POST", "/api/batch", "root", json=body, status=status)
