"""The auth and settings routes answer as PocketBase's do, and each accepts the other's tokens.

Both servers send their mail, and make their OAuth2 calls, to servers of this module on loopback.
"""

from urllib.parse import parse_qs, urlsplit

import pytest

from support import mailbox as smtp
from support.pocketbase import PASSWORD, POCKETBASE, SUPERUSER, add_superuser, serving
from support.server_pair import differences, twins

USERS = "/api/collections/users/"
NEW_PASSWORD = {"password": "another-horse-2", "passwordConfirm": "another-horse-2"}
PEOPLE = ("ada", "verify0", "verify1", "reset0", "reset1", "move0", "move1", "coded", "squatted")
POSTS = (
    *("auth-with-password", "auth-with-oauth2", "auth-with-otp", "auth-refresh", "request-otp"),
    *("request-verification", "request-password-reset", "request-email-change"),
    *("confirm-verification", "confirm-password-reset", "confirm-email-change"),
    "impersonate/ada000000000000",
)


def email_of(name):
    return f"{name}@example.com"


@pytest.fixture(scope="module")
def both(tmp_path_factory, mail, provider):
    folder = tmp_path_factory.mktemp("accounts")
    add_superuser(POCKETBASE, folder)
    with serving(POCKETBASE, folder) as server:
        _build(server, mail, provider)
    with twins(folder, tmp_path_factory.mktemp("twins"), server.tokens) as pair:
        yield pair


def _build(server, mail, provider):
    login = {"username": smtp.USERNAME, "password": smtp.PASSWORD}
    settings = {
        "smtp": {"enabled": True, "host": "127.0.0.1", "port": mail.port, **login},
        "trustedProxy": {"headers": ["X-Forwarded-For"]},
        "batch": {"enabled": True},
    }
    server.expect("PATCH", "/api/settings", json=settings)
    users = server.expect("GET", USERS[:-1])
    next(field for field in users["fields"] if field["name"] == "password")["cost"] = 4
    users["oauth2"] |= {
        "enabled": True,
        "providers": [provider.options(), provider.options("oidc")],
    }
    users["otp"]["enabled"], users["authAlert"]["enabled"] = True, False
    server.expect("PATCH", USERS[:-1], json=users)
    for definition in (
        {"name": "notes", "createRule": ""},
        {"name": "closed", "type": "auth", "passwordAuth": {"enabled": False}},
        {"name": "strict", "type": "auth", "authRule": "verified = true"},
    ):
        server.expect("POST", "/api/collections", json=definition)
    for collection, name in (*(("users", each) for each in PEOPLE), ("strict", "sam")):
        path, record_id = f"/api/collections/{collection}/", name.ljust(15, "0")
        body = {"email": email_of(name), "password": PASSWORD, "passwordConfirm": PASSWORD}
        server.expect("POST", path + "records", json={"id": record_id, **body})
        server.tokens[name] = server.expect("POST", f"{path}impersonate/{record_id}")["token"]
    server.tokens["broken"] = server.tokens["ada"][:-4] + "AAAA"


def assert_same(both, requests):
    """`requests` holds a method, a path, an account and httpx's options for each."""
    reports = [both.compare(*request, **options)[1] for *request, options in requests]
    assert not any(reports), "\n".join(filter(None, reports))


def posts(route, *bodies, account=None):
    return [("POST", USERS + route, account, {"json": body}) for body in bodies]


def test_each_route_for_each_kind_of_collection_and_caller(both):
    routes = [("GET", "auth-methods"), *(("POST", route) for route in POSTS)]
    assert_same(
        both,
        [
            (method, f"/api/collections/{collection}/{route}", account, {"json": {}})
            for collection in ("users", "closed", "notes", "missing", "_superusers")
            for method, route in routes
            for account in (None, "ada", "sam", "root", "broken")
            if (collection, route) != ("users", "auth-methods")
        ],
    )


def test_unreadable_bodies(both):
    as_json = {"content-type": "application/json"}
    assert_same(
        both,
        [
            ("POST", USERS + route, "ada", options)
            for route in POSTS
            if route not in ("auth-refresh", "confirm-password-reset", POSTS[-1])
            for options in (
                {},
                {"content": "text", "headers": {"content-type": "text/plain"}},
                *({"content": text, "headers": as_json} for text in ("{", "[]", "1")),
            )
        ],
    )


def test_password_login(both):
    right = {"identity": email_of("ada"), "password": PASSWORD}
    sam = {"identity": email_of("sam"), "password": PASSWORD}
    root = {"identity": SUPERUSER, "password": PASSWORD}
    path = USERS + "auth-with-password"
    changes = [
        *({"identity": each} for each in ("ADA@example.com", "x", "é" * 128, "é" * 256, 1, None)),
        *({"password": each} for each in ("wrong", "x" * 255, "x" * 256, ["x"], True)),
        *({"identityField": each} for each in ("email", "name", "", "x" * 256)),
    ]
    assert_same(
        both,
        [
            *posts("auth-with-password", right, *(right | change for change in changes)),
            *posts("auth-with-password", {key.upper(): value for key, value in right.items()}),
            ("POST", path, None, {"data": right}),
            ("POST", path, None, {"files": {k: (None, v) for k, v in right.items()}}),
            ("POST", path, "sam", {"json": right, "params": {"fields": "record.id,token"}}),
            ("POST", "/api/collections/strict/auth-with-password", None, {"json": sam}),
            ("POST", "/api/collections/_superusers/auth-with-password", None, {"json": root}),
        ],
    )


def test_each_accepts_the_others_tokens(both):
    logins = [server.log_in("users", email_of("ada")) for server in (both.pocketbase, both.pcx)]
    static = both.pcx.expect("POST", USERS + POSTS[-1], json={"duration": 10**8})["token"]
    for token in (*logins, static, f"Bearer {static}", f"bearer {static}"):
        both.same("POST", USERS + "auth-refresh", headers={"Authorization": token}, status=200)
    refreshed = both.send("POST", USERS + "auth-refresh", headers={"Authorization": static})
    assert [response.json()["token"] for response in refreshed] == [static, static]


def test_impersonation(both):
    durations = ({"duration": each} for each in (0, 60, -1, "60", 1.5, None, 2**63))
    unknown = posts("impersonate/missing", {}, account="root")
    assert_same(both, [*posts(POSTS[-1], *durations, account="root"), *unknown])


def test_requests_for_mail(both):
    addresses = ("", "x", email_of("nobody"), email_of("x" * 250), 1)
    assert_same(
        both,
        [
            *posts("request-verification", *({"email": each} for each in addresses)),
            *posts("request-password-reset", *({"email": each} for each in addresses)),
            *posts("request-otp", *({"email": each} for each in addresses)),
            *posts(
                "request-email-change",
                *({"newEmail": each} for each in (*addresses, *map(email_of, ("ada", "coded")))),
                account="ada",
            ),
        ],
    )


@pytest.mark.parametrize("issuer", [0, 1], ids=["mailed by PocketBase", "mailed by pcx"])
@pytest.mark.parametrize(
    ("person", "flow", "right", "wrong"),
    [
        ("verify", "verification", {}, []),
        (
            "reset",
            "password-reset",
            NEW_PASSWORD,
            [{"password": "short"}, {"passwordConfirm": ""}, dict.fromkeys(NEW_PASSWORD, "x" * 72)],
        ),
        (
            "move",
            "email-change",
            {"password": PASSWORD},
            [{"password": "x" * n} for n in (0, 9, 101)],
        ),
    ],
)
def test_mailed_links(both, mail, issuer, person, flow, right, wrong):
    name = f"{person}{issuer}"
    address = email_of(f"new-{name}" if person == "move" else name)
    request = {"email": address, "newEmail": address}
    (both.pocketbase, both.pcx)[issuer].expect("POST", f"{USERS}request-{flow}", name, json=request)
    token = mail.take_token(address)
    right = right | {"token": token}
    wrong = [*wrong, *({"token": each} for each in ("x", token[:-4], both.pcx.tokens[name]))]
    assert_same(
        both,
        [
            *posts(f"confirm-{flow}", *(right | change for change in wrong)),
            ("POST", f"/api/collections/strict/confirm-{flow}", None, {"json": right}),
        ],
    )
    both.same("POST", f"{USERS}confirm-{flow}", json=right, status=204)
    both.same("POST", f"{USERS}confirm-{flow}", json=right)
    both.same("POST", USERS + "auth-refresh", name)
    login = {"identity": address, "password": right.get("password", PASSWORD)}
    both.same("POST", USERS + "auth-with-password", json=login, status=200)


def assert_same_story(both, story):
    """For flows whose requests differ by server. `story` yields one server's responses."""
    theirs, ours = (
        [(response.status_code, response.json()) for response in story(server)]
        for server in (both.pocketbase, both.pcx)
    )
    ignored = ("accessToken", "refreshToken", "expiry")
    found = list(differences([*map(list, theirs)], [*map(list, ours)], ignored))
    assert not found, "\n".join(found)


def test_one_time_codes(both, mail):
    def story(server):
        yield (asked := server.request("POST", USERS + "request-otp", json={"email": address}))
        right = {**asked.json(), "password": mail.take_code(address)}
        server.await_sent(right["otpId"])
        for change in ({"password": "0"}, {"password": "0" * 72}, {"otpId": "missing"}, {}, {}):
            yield server.request("POST", USERS + "auth-with-otp", json=right | change)
        yield server.request("POST", USERS + "auth-refresh", "coded")

    address = email_of("coded")
    assert_same_story(both, story)


def test_the_ways_to_log_in(both):
    def settled(response):
        methods = response.json()
        for entry in (*methods["oauth2"]["providers"], *methods["authProviders"]):
            assert entry.pop("authUrl") == entry["authURL"]
            query = parse_qs(urlsplit(entry["authURL"]).query, keep_blank_values=True)
            entry |= {name: len(entry[name]) for name in ("state", "codeVerifier", "codeChallenge")}
            entry["authURL"] = sorted(query)
        return methods

    answers = map(settled, both.send("GET", USERS + "auth-methods"))
    assert not list(differences(*answers, ignore=["logo"]))


def test_oauth2_login(both, provider):
    def story(server):
        def log_in(subject, account=None, **changes):
            invitation = server.expect("GET", USERS + "auth-methods")["oauth2"]["providers"][1]
            body = provider.login_body(invitation, subject) | changes
            return server.request("POST", USERS + "auth-with-oauth2", account, json=body)

        for changes in ({"provider": "github"}, {"code": ""}, {"code": "x"}, {"createData": 1}):
            yield log_in("new", **changes)
        yield log_in("new", codeVerifier="wrong")
        yield log_in("new", createData={"password": "short", "verified": True})
        yield log_in("new", createData={"emailVisibility": True})
        yield log_in("new")
        yield log_in("other", createData={"email": email_of("claimed")})
        yield log_in("unproven")
        yield log_in("squatter", "squatted")
        yield log_in("squatted")
        yield server.request("POST", USERS + "auth-refresh", "squatted")
        links = {"sort": "providerId", "fields": "provider,providerId"}
        yield server.request("GET", "/api/collections/_externalAuths/records", "root", params=links)

    for name in ("new", "other", "squatter", "squatted"):
        provider.add_user(name, email=email_of(name), name=name.title())
    provider.add_user("unproven", email=email_of("ada"), email_verified=False)
    assert_same_story(both, story)


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_the_oauth2_redirect_without_a_waiting_page(both, method):
    theirs, ours = both.send(method, "/api/oauth2-redirect", params={"state": "x", "code": "y"})
    assert theirs.status_code == ours.status_code
    assert theirs.headers["location"] == ours.headers["location"]


def test_who_may_use_the_settings(both):
    routes = (("GET", ""), ("PATCH", ""), ("POST", "/test/email"))
    assert_same(
        both,
        [
            (method, f"/api/settings{path}", account, {"json": {}})
            for method, path in routes
            for account in (None, "ada", "root")
        ],
    )


def test_changes_of_settings(both):
    rule = {"label": "/api/", "duration": 1, "maxRequests": 1}
    rules = (
        *([rule | {"label": each}] for each in ("", "a b", "GET /a", "a:b", "*:b", "*", "/a.b")),
        *([rule | change] for change in ({"audience": "x"}, {"duration": -1}, {"maxRequests": 0})),
        [rule, rule],
        [rule | {"audience": "@auth"}, rule | {"audience": "@guest"}],
        [rule | {"audience": "@auth"}, rule],
    )
    changes = [
        {"meta": {"appName": "Club", "hideControls": True}, "unknown": 1},
        {"meta": dict.fromkeys(("appName", "appURL", "senderName", "senderAddress"), "")},
        {"meta": {"appName": "x" * 256, "appURL": "not a url", "senderAddress": "x"}},
        *({"meta": {"accentColor": each}} for each in ("", "red", "#gggggg", "#A0b1c2")),
        *({"meta": each} for each in (1, [], None, {"appName": 1}, {"appName": None})),
        {"meta": {"accentColor": None, "hideControls": None}, "logs": None},
        {"smtp": {"host": "", "port": 0}},
        {"smtp": {"host": "a b", "port": -1, "authMethod": "x", "localName": "a b"}},
        {"batch": {"maxRequests": 0, "timeout": 0}},
        {"batch": {"maxRequests": -1, "timeout": -1, "maxBodySize": -1}},
        *({"batch": {"timeout": each}} for each in (9, 1.5, "9")),
        {"logs": {"maxDays": -1, "maxDataSize": -1}},
        {"logs": {"maxDays": 1, "minLevel": -4, "logIP": False}},
        {"backups": {"cronMaxKeep": -1}},
        {"rateLimits": {"enabled": True, "rules": []}},
        *({"rateLimits": {"rules": each}} for each in rules),
        {"rateLimits": {"excludedIPs": ["", "x", "192.0.2.0/33", "192.0.2.1/24", "2001:db8::1"]}},
        *({"superuserIPs": each} for each in (["x"], ["127.0.0.1"], None)),
    ]
    assert_same(both, [("PATCH", "/api/settings", "root", {"json": each}) for each in changes])


@pytest.mark.parametrize("table", ["_otps", "_mfas", "_externalAuths", "_authOrigins"])
def test_rows_that_belong_to_an_account_need_one(both, table):
    users, notes = (
        both.pcx.expect("GET", f"/api/collections/{name}")["id"] for name in ("users", "notes")
    )
    row = {"password": "123456", "method": "otp", "fingerprint": "f"}
    row |= {"provider": "oidc3", "providerId": "p"}
    owners = [
        *((each, "ada000000000000") for each in ("", "missing", "users", notes, users)),
        *((users, each) for each in ("", "missing")),
    ]
    path = f"/api/collections/{table}/records"
    for collection, record in owners:
        body = row | {"collectionRef": collection, "recordRef": record}
        both.same("POST", path, "root", json=body)


def test_test_mail(both, mail):
    templates = ("verification", "password-reset", "email-change", "otp", "login-alert")
    right = {"email": email_of("tester"), "template": "otp"}
    changes = [
        *({"template": each} for each in (*templates, "x")),
        *({"collection": each} for each in ("users", "notes", "missing", "x" * 256)),
        *({"email": each} for each in ("x", 1)),
    ]
    path = "/api/settings/test/email"
    assert_same(both, [("POST", path, "root", {"json": right | each}) for each in changes])
    assert len(mail.unread(right["email"])) == 2 * (len(templates) + 1)


def test_rate_limit_rules(both):
    limited = (("notes:create", 3), ("*:auth", 1), ("GET /api/health", 1), ("/api/collections/", 2))
    rules = [{"label": label, "duration": 600, "maxRequests": most} for label, most in limited]
    rules.append({"label": "*:view", "audience": "@auth", "duration": 600, "maxRequests": 1})
    create = {"method": "POST", "url": "/api/collections/notes/records"}
    elsewhere = {"headers": {"X-Forwarded-For": "192.0.2.1"}}
    requests = [
        *[("POST", "/api/batch", None, {"json": {"requests": [create] * 2}})] * 2,
        *[("POST", create["url"], account, elsewhere) for account in (None, "ada", "root") * 2],
        *posts("auth-with-password", {}, {}),
        *posts("auth-with-otp", {}, {}),
        *[("GET", "/api/health", None, {})] * 2,
        *[("GET", USERS + "records", None, {})] * 3,
        *[("GET", USERS + "records/missing", account, {}) for account in ("ada", None) * 3],
        ("GET", "/api/health", None, elsewhere),
    ]
    both.same(
        "PATCH", "/api/settings", "root", json={"rateLimits": {"enabled": True, "rules": rules}}
    )
    try:
        assert_same(both, requests)
    finally:
        both.same("PATCH", "/api/settings", "root", json={"rateLimits": {"enabled": False}})


@pytest.mark.parametrize("method", ["GET", "OPTIONS"])
def test_cors_and_security_headers(both, method):
    asking = {
        "origin": "https://app.example.com",
        "access-control-request-method": "PATCH",
        "access-control-request-headers": "authorization",
    }
    theirs, ours = both.send(method, USERS + "records", headers=asking)
    assert theirs.status_code == ours.status_code
    names = [
        name for name in theirs.headers if name.startswith(("access-", "cross-", "x-", "vary"))
    ]
    assert {name: ours.headers.get(name) for name in names} == {n: theirs.headers[n] for n in names}
