"""The limits that hold with no `rateLimits` rule, beyond those of `auth-with-password`."""

import pytest

from pcx_worker.api.auth import BODY_LIMIT
from pcx_worker.auth.throttle import FAILURES_PER_IDENTITY, MAILS_PER_HOUR, PASSWORDS_PER_MINUTE
from support.auth_app import PROXY_HEADER, new_email, succeeded
from support.worker import PASSWORD

NEW_PASSWORD = {"password": "another-horse-2", "passwordConfirm": "another-horse-2"}


@pytest.mark.parametrize("way", ["update", "batch", "email change"])
def test_a_token_buys_no_more_password_guesses_than_a_login_has(users, mail, way):
    ada, address = users.add(), new_email()
    succeeded(users.post("request-email-change", ada.token, newEmail=address))
    link = mail.take_token(address)

    def guess(password):
        body = {"oldPassword": password, **NEW_PASSWORD}
        if way == "update":
            return users.patch(ada.id, ada.token, **body).json()
        if way == "email change":
            return users.post("confirm-email-change", token=link, password=password).json()
        request = {"method": "PATCH", "url": f"/api/collections/users/records/{ada.id}"}
        answer = users.post("/api/batch", ada.token, requests=[request | {"body": body}]).json()
        return answer["data"]["requests"]["0"]["response"]

    assert {guess("wrong")["status"] for _ in range(FAILURES_PER_IDENTITY)} == {400}
    assert guess(PASSWORD)["status"] == users.log_in(ada.email).status_code == 429


def test_a_client_elsewhere_has_few_passwords_hashed(auth_app, users):
    def sign_up(client, token=None):
        return client.post("records", token, email=new_email(), **NEW_PASSWORD).status_code

    # These fail only after their passwords were hashed.
    request = {"method": "POST", "url": "/api/collections/users/records", "body": NEW_PASSWORD}
    for _ in range(3):
        failing = users.post("/api/batch", requests=[request] * (PASSWORDS_PER_MINUTE // 3))
        assert failing.status_code == 400
    assert sign_up(users) == users.post("/api/batch", requests=[request]).status_code == 429
    assert sign_up(users, auth_app.root.token) == sign_up(auth_app.collection("users")) == 200


@pytest.mark.parametrize(("is_local", "status"), [(False, 429), (True, 204)])
def test_only_this_machine_can_ask_for_mail_without_end(users, is_local, status):
    ada = users.add()
    users.address = "127.0.0.2" if is_local else users.address
    for _ in range(MAILS_PER_HOUR):
        succeeded(users.post("request-verification", email=new_email()))
    assert users.post("request-password-reset", email=new_email()).status_code == status
    assert users.post("request-email-change", ada.token, newEmail=new_email()).status_code == status
    assert users.post("request-otp", email=new_email()).is_success == is_local


@pytest.mark.parametrize("entry", ["{}:4711", "unknown"])
def test_an_odd_entry_of_the_proxy_does_not_let_the_clients_own_count(auth_app, users, entry):
    body = {"identity": new_email(), "password": "wrong"}
    for _ in range(FAILURES_PER_IDENTITY + 1):
        forged = auth_app.collection("users").address
        chain = {PROXY_HEADER: f"{forged}, {entry.format(users.address)}"}
        response = users.call("POST", "auth-with-password", json=body, headers=chain)
    assert response.status_code == 429


def test_an_auth_route_takes_only_a_small_body(users):
    assert users.log_in("x" * BODY_LIMIT).status_code == 413
