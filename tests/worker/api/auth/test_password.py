import pytest

from pcx_worker.auth.throttle import FAILURES_PER_CLIENT, FAILURES_PER_IDENTITY
from support.auth_app import PROXY_HEADER, mistakes, new_address, new_email, succeeded
from support.mailbox import body_of
from support.worker import PASSWORD

NEW_PASSWORD = {"password": "another-horse-2", "passwordConfirm": "another-horse-2"}


def test_the_right_password_gives_a_token_and_the_account(members):
    ada = members.add()
    response = members.log_in(ada.email)
    login = succeeded(response)
    assert login["record"]["email"] == ada.email
    assert not {"password", "tokenKey"} & login["record"].keys()
    assert response.headers["cache-control"] == "no-store"
    assert members.accepts(login["token"])


def test_an_unknown_account_answers_like_a_wrong_password(members):
    wrong, unknown = members.log_in(members.add().email, "wrong"), members.log_in(new_email())
    assert wrong.status_code == unknown.status_code == 400
    assert wrong.json() == unknown.json()


@pytest.mark.parametrize("password", ["1234567890", "0012345678", "pä ss&wörd=✓"])
def test_a_form_carries_any_password(users, password):
    ada = users.add(password=password, passwordConfirm=password)
    form = {"identity": ada.email, "password": password}
    succeeded(users.call("POST", "auth-with-password", data=form))


def test_a_username_cannot_shadow_another_accounts_address(auth_app):
    members = auth_app.new_collection(
        "named",
        indexes=["CREATE UNIQUE INDEX named_name ON named (name COLLATE NOCASE) WHERE name != ''"],
        passwordAuth={"identityFields": ["name", "email"]},
    )
    ada = members.add(name="Ada")
    members.add(name=ada.email)
    for identity in (ada.email, "ADA"):
        assert succeeded(members.log_in(identity))["record"]["id"] == ada.id


def test_the_auth_rule_decides_who_gets_a_token(auth_app):
    members = auth_app.new_collection(authRule="verified = true && @request.context = 'password'")
    assert members.log_in(members.add().email).status_code == 403
    ada = members.add(verified=True)
    token = succeeded(members.log_in(ada.email))["token"]
    members.configure(authRule=None)
    assert members.log_in(ada.email).status_code == 403
    assert members.call("GET", f"records/{ada.id}", token).status_code == 404


def test_only_a_manager_changes_credentials_without_the_old_password(auth_app):
    members = auth_app.new_collection(fields=[{"name": "boss", "type": "bool"}])
    members.configure(updateRule="", viewRule="", manageRule="@request.auth.boss = true")
    boss, ada, bob = members.add(boss=True), members.add(), members.add()
    change = {"email": new_email(), "verified": True, **NEW_PASSWORD}
    for caller in (ada.token, bob.token, None):
        assert mistakes(members.patch(ada.id, caller, **change)).keys() == {
            "email",
            "verified",
            "oldPassword",
        }
    assert "email" not in succeeded(members.call("GET", f"records/{ada.id}", bob.token))
    assert succeeded(members.patch(ada.id, boss.token, **change))["email"] == change["email"]
    succeeded(members.log_in(change["email"], NEW_PASSWORD["password"]))
    assert not members.accepts(ada.token)


def test_a_password_change_ends_every_session(members):
    ada = members.add()
    succeeded(members.patch(ada.id, ada.token, oldPassword=PASSWORD, **NEW_PASSWORD))
    assert not members.accepts(ada.token)
    assert members.log_in(ada.email).status_code == 400
    succeeded(members.log_in(ada.email, NEW_PASSWORD["password"]))


def test_a_password_change_under_way_does_not_outlive_a_revocation(raced):
    ada = raced.add()
    assert raced.patch(ada.id, ada.token, oldPassword=PASSWORD, **NEW_PASSWORD).status_code == 400
    assert raced.log_in(ada.email, NEW_PASSWORD["password"]).status_code == 400


@pytest.mark.parametrize(("old", "status"), [(NEW_PASSWORD["password"], 200), (PASSWORD, 400)])
def test_a_batch_hashes_and_checks_passwords_before_its_transaction(members, old, status):
    ada, url = members.add(), f"/api/collections/{members.name}/records"
    last = {"password": "third-horse-3", "passwordConfirm": "third-horse-3"}
    requests = [
        {"method": "POST", "url": url, "body": {"email": new_email(), **NEW_PASSWORD}},
        {"method": "PUT", "url": url, "body": {"email": new_email(), **NEW_PASSWORD}},
        *(
            {"method": "PATCH", "url": f"{url}/{ada.id}", "body": {"oldPassword": before, **after}}
            for before, after in ((PASSWORD, NEW_PASSWORD), (old, last))
        ),
    ]
    assert members.post("/api/batch", ada.token, requests=requests).status_code == status
    succeeded(members.log_in(ada.email, last["password"] if status == 200 else PASSWORD))


def test_a_batch_refuses_an_old_password_that_changed_after_its_check(users):
    ada, body = users.add(), {"oldPassword": PASSWORD, **NEW_PASSWORD}
    change = {"method": "PATCH", "url": f"/api/collections/users/records/{ada.id}", "body": body}
    response = users.post(f"/api/batch?meanwhile={ada.id}", ada.token, requests=[change])
    assert "validation_invalid_old_password" in response.text


def test_the_transaction_of_an_audit_holds_no_bcrypt(auth_app):
    members = auth_app.new_collection()
    succeeded(members.post(f"/api/audit/{members.name}"))
    ada, url = members.add(), f"/api/collections/{members.name}/records"
    sign_up = {"method": "POST", "url": url, "body": {"email": new_email(), **NEW_PASSWORD}}
    succeeded(members.post("/api/batch", requests=[sign_up]))
    succeeded(members.patch(ada.id, ada.token, oldPassword=PASSWORD, **NEW_PASSWORD))
    assert auth_app.outside_sql("SELECT count(*) FROM audit_log") == 3


def test_an_apps_own_save_hashes_before_the_transaction_of_a_hook(wrapped):
    succeeded(wrapped.post("/api/enrol", email=(email := new_email()), password=PASSWORD))
    succeeded(wrapped.log_in(email))


def test_hooks_can_find_the_account_add_to_the_answer_and_refuse(hooked):
    hooked.add(name="grace")
    assert succeeded(hooked.log_in("grace"))["meta"] == {"method": "password"}
    assert hooked.log_in("grace", "wrong").status_code == 400
    banned = hooked.add()
    succeeded(hooked.patch(banned.id, banned.token, name="banned"))
    assert hooked.log_in(banned.email).json()["message"] == "Not you."


def test_guesses_at_one_account_stop_only_that_client_and_account(auth_app, users):
    ada, bob = users.add(), users.add()
    for email in (ada.email, new_email()):
        guesses = [users.log_in(email, "wrong") for _ in range(FAILURES_PER_IDENTITY + 1)]
        assert [each.status_code for each in guesses] == [400] * FAILURES_PER_IDENTITY + [429]
        assert 0 < int(guesses[-1].headers["retry-after"]) <= 60
    assert users.log_in(ada.email).status_code == 429
    assert users.log_in(ada.email.upper()).status_code == 429
    succeeded(users.log_in(bob.email))
    succeeded(auth_app.collection("users").log_in(ada.email))


def test_guesses_at_many_accounts_stop_the_client(users):
    statuses = [users.log_in(new_email()).status_code for _ in range(FAILURES_PER_CLIENT + 1)]
    assert statuses == [400] * FAILURES_PER_CLIENT + [429]


def test_successful_logins_are_not_counted(users):
    ada = users.add()
    for _ in range(FAILURES_PER_IDENTITY + 1):
        succeeded(users.log_in(ada.email))


def test_only_the_proxys_own_entry_in_the_header_counts(users):
    body = {"identity": new_email(), "password": "wrong"}
    for _ in range(FAILURES_PER_IDENTITY + 1):
        chain = {PROXY_HEADER: f"{new_address()}, {users.address}"}
        response = users.call("POST", "auth-with-password", json=body, headers=chain)
    assert response.status_code == 429


def test_a_login_from_a_new_place_is_reported_to_the_owner(auth_app, mail):
    members = auth_app.new_collection(authAlert={"enabled": True})
    ada, elsewhere = members.add(), auth_app.collection(members.name)
    for _ in range(2):
        succeeded(members.log_in(ada.email))
    body = {"identity": ada.email, "password": PASSWORD}
    agent = {"User-Agent": "<b>bold</b>"}
    succeeded(elsewhere.call("POST", "auth-with-password", json=body, headers=agent))
    alert = body_of(mail.take(ada.email), "html")
    assert f"{elsewhere.address} &lt;b&gt;bold" in alert
    assert not mail.unread(ada.email)
