import pytest

from pcx_worker.api.auth.links import EMAIL_CHANGES_PER_HOUR
from support.auth_app import mistakes, new_email, succeeded
from support.mailbox import body_of
from support.worker import PASSWORD

NEW_PASSWORD = {"password": "another-horse-2", "passwordConfirm": "another-horse-2"}
INVALID = {"token": "validation_invalid_token"}


def test_a_mailed_link_verifies_the_address(members, mail):
    ada = members.add()
    succeeded(members.post("request-verification", email=ada.email))
    page, _, token = mail.take_link(ada.email).rpartition("/")
    assert page == "http://127.0.0.1/club/_/#/auth/confirm-verification"
    assert not members.accepts(token)
    succeeded(members.post("confirm-verification", token=token))
    assert members.stored(ada.id)["verified"]
    succeeded(members.log_in(ada.email))


def test_a_reset_link_works_once_and_ends_every_session(members, mail):
    ada = members.add()
    succeeded(members.post("request-password-reset", email=ada.email))
    token = mail.take_token(ada.email)
    short = members.post("confirm-password-reset", token=token, password="a", passwordConfirm="a")
    assert mistakes(short) == {"password": "validation_length_out_of_range"}
    succeeded(members.post("confirm-password-reset", token=token, **NEW_PASSWORD))
    assert mistakes(members.post("confirm-password-reset", token=token, **NEW_PASSWORD)) == INVALID
    assert not members.accepts(ada.token)
    assert succeeded(members.log_in(ada.email, NEW_PASSWORD["password"]))["record"]["verified"]


def test_a_token_serves_only_its_own_purpose_and_collection(users, wrapped, mail):
    ada = users.add()
    succeeded(users.post("request-verification", email=ada.email))
    token = mail.take_token(ada.email)
    for other in (token, ada.token):
        response = users.post("confirm-password-reset", token=other, **NEW_PASSWORD)
        assert mistakes(response) == INVALID
    assert mistakes(wrapped.post("confirm-verification", token=token)) == {
        "token": "validation_token_collection_mismatch"
    }


def test_a_change_of_address_needs_the_link_and_the_password(members, mail):
    ada, address = members.add(), new_email()
    succeeded(members.post("request-email-change", ada.token, newEmail=address))
    token = mail.take_token(address)
    wrong = members.post("confirm-email-change", token=token, password="wrong")
    assert mistakes(wrong) == {"password": "validation_invalid_password"}
    succeeded(members.post("confirm-email-change", token=token, password=PASSWORD))
    assert not members.accepts(ada.token)
    assert succeeded(members.log_in(address))["record"]["verified"]


def test_a_link_to_the_old_address_dies_with_it(auth_app, users, mail):
    ada = users.add()
    succeeded(users.post("request-password-reset", email=ada.email))
    token = mail.take_token(ada.email)
    succeeded(users.patch(ada.id, auth_app.root.token, email=new_email()))
    assert mistakes(users.post("confirm-password-reset", token=token, **NEW_PASSWORD)) == INVALID


@pytest.mark.parametrize("route", ["request-verification", "request-password-reset"])
def test_unknown_addresses_and_repeats_get_the_same_answer_and_no_mail(users, mail, route):
    ada, nobody, last = users.add(), new_email(), users.add()
    for email in (ada.email, ada.email, nobody, last.email):
        assert users.post(route, email=email).status_code == 204
    mail.take(ada.email)
    mail.take(last.email)
    assert not mail.unread(ada.email) + mail.unread(nobody)


def test_an_account_cannot_mail_strangers_without_end(users):
    ada = users.add()
    statuses = [
        users.post("request-email-change", ada.token, newEmail=new_email()).status_code
        for _ in range(EMAIL_CHANGES_PER_HOUR + 1)
    ]
    assert statuses == [204] * EMAIL_CHANGES_PER_HOUR + [429]


def test_a_name_in_a_template_stays_text(auth_app, mail):
    template = {"subject": "For {RECORD:name}", "body": "{RECORD:name} {RECORD:tokenKey}"}
    members = auth_app.new_collection(verificationTemplate=template)
    ada = members.add(name="<i>{TOKEN}\r\nBcc: other@example.com")
    succeeded(members.post("request-verification", email=ada.email))
    message = mail.take(ada.email)
    assert message.recipients == [ada.email]
    assert message["subject"] == "For <i>{TOKEN} Bcc: other@example.com"
    assert "&lt;i&gt;{TOKEN}" in body_of(message, "html")
    assert "{RECORD:tokenKey}" in body_of(message, "html")
