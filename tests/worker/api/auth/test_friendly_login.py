"""What people, and not programs, need of a login: any case, and a plain refusal."""

from pcx_worker.api.auth.password import DISABLED, NO_MATCH
from pcx_worker.auth.responses import AUTH_RULE_FAILED
from support.auth_app import new_email, succeeded
from support.worker import PASSWORD


def log_in(members, identity, password=PASSWORD):
    return members.post("auth-with-password?friendly=true", identity=identity, password=password)


def test_only_a_friendly_login_takes_an_address_in_any_case(members):
    ada = members.add(email=new_email().title())
    for typed in (ada.email.lower(), ada.email.upper()):
        assert succeeded(log_in(members, typed))["record"]["id"] == ada.id
        assert members.log_in(typed).status_code == 400


def test_of_two_addresses_that_differ_in_case_only_the_exact_one_signs_in(users):
    email = new_email()
    twins = [users.add(email=email), users.add(email=email.upper())]
    for twin in twins:
        assert succeeded(log_in(users, twin.email))["record"]["id"] == twin.id
    assert log_in(users, email.title()).status_code == 400


def test_only_a_friendly_login_puts_a_failure_in_plain_words(members):
    assert log_in(members, new_email()).json()["message"] == NO_MATCH
    assert members.log_in(new_email()).json()["message"] == "Failed to authenticate."


def test_an_account_is_told_that_it_is_disabled_only_with_the_right_password(auth_app):
    members = auth_app.new_collection(fields=[{"name": "disabled", "type": "bool"}])
    ada = members.add()
    succeeded(members.patch(ada.id, auth_app.root.token, disabled=True))
    assert log_in(members, ada.email, "wrong").json() == log_in(members, new_email()).json()
    told = log_in(members, ada.email)
    assert (told.status_code, told.json()["message"]) == (403, DISABLED)
    assert members.log_in(ada.email).json()["message"] == AUTH_RULE_FAILED
