import pytest

from pcx_worker.auth.throttle import FAILURES_PER_IDENTITY
from support.auth_app import PROXY_HEADER, new_address, new_email, succeeded

TRUSTED = {"headers": [PROXY_HEADER], "useLeftmostIP": False}


@pytest.fixture
def limit(auth_app):
    """`limit({"notes:create": 2})` allows two such requests for the rest of the test."""

    def apply(most_by_label, *, audience="", proxy=TRUSTED, excluded=()):
        rules = [
            {"label": label, "audience": audience, "duration": 600, "maxRequests": most}
            for label, most in most_by_label.items()
        ]
        limits = {"enabled": True, "rules": rules, "excludedIPs": list(excluded)}
        auth_app.change_settings(rateLimits=limits, trustedProxy=proxy)

    yield apply
    auth_app.change_settings(rateLimits={"enabled": False, "excludedIPs": []})


@pytest.fixture
def notes(auth_app):
    name = f"notes_{new_address().replace('.', '_')}"
    rules = dict.fromkeys(("listRule", "createRule", "updateRule", "deleteRule"), "")
    succeeded(auth_app.root.post("/api/collections", json={"name": name, **rules}))
    return auth_app.collection(name)


def statuses(call, times):
    return [call().status_code for _ in range(times)]


def test_each_client_has_its_own_count_and_superusers_have_none(auth_app, limit, notes):
    limit({f"{notes.name}:create": 2})
    assert statuses(lambda: notes.post("records"), 3) == [200, 200, 429]
    succeeded(auth_app.collection(notes.name).post("records"))
    succeeded(notes.post("records", auth_app.root.token))
    succeeded(notes.call("GET", "records"))
    refused = notes.call("POST", "records", headers={"origin": "https://app.example.com"})
    assert 0 < int(refused.headers["retry-after"]) <= 600
    assert "Retry-After" in refused.headers["access-control-expose-headers"]


def test_another_spelling_of_the_collection_shares_the_count(auth_app, limit, notes):
    limit({f"{notes.name}:create": 1})
    record = succeeded(notes.post("records"))
    for key in (record["collectionId"], notes.name.upper(), f"%6e{notes.name[1:]}"):
        assert notes.post(f"/api/collections/{key}/records").status_code == 429


@pytest.mark.parametrize(
    ("method", "action"),
    [("POST", "create"), ("PUT", "update"), ("PATCH", "update"), ("DELETE", "delete")],
)
def test_each_request_of_a_batch_counts(auth_app, limit, notes, method, action):
    ids = [succeeded(notes.post("records"))["id"] for _ in range(3)]
    url = f"/api/collections/{notes.name}/records"
    requests = [
        {
            "method": method,
            "url": url if method in ("POST", "PUT") else f"{url}/{each}",
            "body": {"id": each} if method == "PUT" else {},
            "headers": {PROXY_HEADER: new_address()},
        }
        for each in ids
    ]
    limit({f"*:{action}": 2})
    failed = notes.post("/api/batch", requests=requests).json()["data"]["requests"]
    assert failed["2"]["response"]["status"] == 429
    assert succeeded(notes.call("GET", "records"))["totalItems"] == 3


def test_a_rule_can_be_for_guests_alone(auth_app, limit, notes):
    ada = auth_app.collection("users").add()
    limit({"/api/": 1}, audience="@guest")
    assert statuses(lambda: notes.call("GET", "records"), 2) == [200, 429]
    assert statuses(lambda: notes.call("GET", "records", ada.token), 2) == [200, 200]


def test_a_header_that_is_not_trusted_changes_nothing(auth_app, limit, notes):
    limit({f"{notes.name}:list": 1}, proxy={"headers": []})
    assert statuses(lambda: auth_app.collection(notes.name).call("GET", "records"), 2) == [200, 429]
    email = new_email()
    guesses = statuses(
        lambda: auth_app.collection("users").log_in(email), FAILURES_PER_IDENTITY + 1
    )
    assert guesses[-2:] == [400, 429]


def test_the_first_address_in_the_header_can_be_chosen(limit, notes):
    limit({"*:list": 1}, proxy=TRUSTED | {"useLeftmostIP": True})

    def through_another_proxy():
        chain = {PROXY_HEADER: f"{notes.address}, {new_address()}"}
        return notes.call("GET", "records", headers=chain)

    assert statuses(through_another_proxy, 2) == [200, 429]


def test_an_excluded_address_has_no_limit(auth_app, limit):
    users, email = auth_app.collection("users"), new_email()
    limit({"*:auth": 1}, excluded=[f"{users.address}/32"])
    assert set(statuses(lambda: users.log_in(email), FAILURES_PER_IDENTITY + 1)) == {400}
