import time

import jwt
import pytest

from support.auth_app import succeeded
from support.worker import SUPERUSER

YEAR = 365 * 24 * 3600


def claims_of(token):
    return jwt.decode(token, options={"verify_signature": False})


def test_refresh_renews_a_login_but_not_an_impersonation(members):
    ada = members.add()
    login = succeeded(members.log_in(ada.email))["token"]
    assert claims_of(succeeded(members.post("auth-refresh", login))["token"])["refreshable"]
    assert succeeded(members.post("auth-refresh", f"Bearer {ada.token}"))["token"] == ada.token


def test_refresh_needs_a_token_of_the_same_collection(auth_app, users):
    assert users.post("auth-refresh").status_code == 401
    assert users.post("auth-refresh", auth_app.root.token).status_code == 403


def test_a_superuser_issues_long_lived_tokens(auth_app, users):
    ada = users.add()
    route = f"impersonate/{ada.id}"
    token = succeeded(users.post(route, auth_app.root.token, duration=10 * YEAR))["token"]
    assert claims_of(token)["exp"] > time.time() + 9 * YEAR
    assert users.accepts(token)
    assert users.post(route).status_code == 401
    assert users.post(route, ada.token).status_code == 403


def test_a_new_token_key_voids_one_accounts_tokens(auth_app, users):
    ada, bob = users.add(), users.add()
    assert users.accepts(ada.token)
    succeeded(users.patch(ada.id, auth_app.root.token, tokenKey=f"{ada.id}{'k' * 30}"))
    assert not users.accepts(ada.token)
    assert users.accepts(bob.token)


def test_a_new_secret_voids_a_collections_tokens(auth_app):
    members = auth_app.new_collection()
    ada = members.add()
    assert members.accepts(ada.token)
    members.configure(authToken={"secret": "s" * 50})
    assert not members.accepts(ada.token)


def test_a_token_key_changed_by_another_process_holds_at_once(auth_app, users):
    ada = users.add()
    assert users.accepts(ada.token)
    auth_app.outside_sql("UPDATE users SET tokenKey = tokenKey || 'x' WHERE id = ?", ada.id)
    assert not users.accepts(ada.token)


def test_mfa_turned_on_by_another_process_closes_the_login(auth_app):
    members = auth_app.new_collection()
    ada = members.add()
    change = "UPDATE _collections SET options = json_patch(options, ?) WHERE name = ?"
    auth_app.outside_sql(change, '{"mfa": {"enabled": true}}', members.name)
    refused = members.log_in(ada.email)
    auth_app.outside_sql(change, '{"mfa": {"enabled": false}}', members.name)
    assert (refused.status_code, "MFA" in refused.text) == (403, True)


def test_a_deleted_account_has_no_session(users):
    ada = users.add()
    succeeded(users.call("DELETE", f"records/{ada.id}", ada.token))
    assert not users.accepts(ada.token)


def test_a_disabled_field_keeps_the_account_out(auth_app):
    members = auth_app.new_collection(fields=[{"name": "disabled", "type": "bool"}])
    ada = members.add()
    assert members.accepts(ada.token)
    succeeded(members.patch(ada.id, auth_app.root.token, disabled=True))
    assert not members.accepts(ada.token)
    assert members.log_in(ada.email).status_code == 403
    assert members.post(f"impersonate/{ada.id}", auth_app.root.token).status_code == 403
    succeeded(members.patch(ada.id, auth_app.root.token, disabled=False))
    assert not members.accepts(ada.token)
    succeeded(members.log_in(ada.email))


def test_a_file_token_is_not_a_login(users):
    ada = users.add()
    assert not users.accepts(succeeded(users.post("/api/files/token", ada.token))["token"])


@pytest.fixture
def only_from_loopback(auth_app):
    auth_app.change_settings(superuserIPs=["127.0.0.0/8"])
    yield
    auth_app.change_settings(superuserIPs=[])


def test_superusers_can_be_tied_to_addresses(auth_app, only_from_loopback):
    elsewhere = auth_app.collection("_superusers")
    assert elsewhere.log_in(SUPERUSER).status_code == 403
    assert elsewhere.call("GET", "/api/settings", auth_app.root.token).status_code == 403
    succeeded(auth_app.root.get("/api/settings"))
