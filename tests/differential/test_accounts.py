"""Auth records through the record routes, and password login."""

import pytest

from support.pocketbase import PASSWORD
from support.posts_app import key

USERS = "/api/collections/users"
PASSWORDS = {"password": PASSWORD, "passwordConfirm": PASSWORD}
NEW_PASSWORDS = {"password": "another-horse-2", "passwordConfirm": "another-horse-2"}


@pytest.mark.parametrize(
    "credentials",
    [
        {"identity": "ada@example.com", "password": PASSWORD},
        {"identity": "ADA@example.com", "password": PASSWORD},
        {"identity": "ada@example.com", "password": "wrong"},
        {"identity": "nobody@example.com", "password": PASSWORD},
        {"identity": "ada@example.com", "password": PASSWORD, "identityField": "name"},
        {},
    ],
    ids=str,
)
def test_password_login(both, credentials):
    both.same("POST", f"{USERS}/auth-with-password?expand=teams", json=credentials)


@pytest.mark.parametrize("account", [None, "ben", "root"])
def test_refresh_and_methods(both, account):
    for name in ("users", "_superusers", "posts"):
        both.same("POST", f"/api/collections/{name}/auth-refresh", account)
        both.same("GET", f"/api/collections/{name}/auth-methods", account)


def test_a_bad_token_is_a_guest(both):
    for token in ("nonsense", both.pcx.tokens["ben"][:-4] + "AAAA"):
        headers = {"Authorization": token}
        assert both.same("GET", "/api/collections/notes/records", headers=headers)["items"] == []
    headers = {"Authorization": f"Bearer {both.pcx.tokens['ben']}"}
    assert both.same("GET", "/api/collections/notes/records", headers=headers)["items"]


@pytest.mark.parametrize(
    "body",
    [
        {},
        {"email": "eve@example.com", **PASSWORDS},
        {"email": "ada@example.com", **PASSWORDS},
        {"email": "fay@example.com", "password": "short", "passwordConfirm": "other"},
        {"email": "gil@example.com", "verified": True, **PASSWORDS},
        {"email": "hal@example.com", "emailVisibility": True, "tokenKey": "k" * 40, **PASSWORDS},
        {"email": "ivy@example.com", "password": "x" * 72, "passwordConfirm": "x" * 72},
        {"id": key("ada"), "email": "jon@example.com", **PASSWORDS},
    ],
    ids=str,
)
def test_signing_up(both, body):
    both.same("POST", f"{USERS}/records", json=body)


def test_owners_and_managers_may_change_different_things(both):
    path = f"{USERS}/records/{key('cyd')}"
    rule = {"updateRule": "id = @request.auth.id || @request.auth.role = 'editor'"}
    both.same("PATCH", USERS, "root", json=rule, status=200)
    for account in ("ben", "cyd", "ada"):
        for body in ({"name": account}, {"verified": True}):
            both.same("PATCH", path, account, json=body)
    both.same("PATCH", path, "cyd", json={"email": "new@example.com"}, status=400)
    both.same("PATCH", path, "cyd", json=NEW_PASSWORDS, status=400)
    both.same("PATCH", path, "cyd", json={"oldPassword": "wrong", **NEW_PASSWORDS}, status=400)
    both.same("PATCH", path, "cyd", json={"oldPassword": PASSWORD, **NEW_PASSWORDS}, status=200)
    both.same("POST", f"{USERS}/auth-refresh", "cyd", status=401)
    both.same("PATCH", path, "ada", json={"email": "new@example.com", **PASSWORDS}, status=200)


def test_the_last_superuser_stays(both):
    path = "/api/collections/_superusers/records"
    only = both.same("GET", path, "root")["items"][0]["id"]
    both.same("DELETE", f"{path}/{only}", "root", status=400)
