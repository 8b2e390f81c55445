import time

import jwt
import pytest

from support.auth_app import mistakes, new_email, succeeded
from support.worker import wait_for

CHOSEN = {"password": "another-horse-2", "passwordConfirm": "another-horse-2"}
INVALID = {"token": "validation_invalid_token"}


def invite(members, email, **terms):
    return members.post("invite", members.club.root.token, email=email, **terms)


def invited(members, token):
    return members.call("GET", "invitations", token)


def token_of(made):
    return made["link"].rpartition("/")[2]


def accept(members, made):
    return members.post("confirm-password-reset", token=token_of(made), **CHOSEN)


def test_a_mailed_invitation_sets_the_password_once(members, mail):
    email = new_email()
    made = succeeded(invite(members, email, name="Ada"))
    assert (made["created"], made["mailed"], made["name"]) == (True, True, "Ada")
    assert mail.take_link(email) == made["link"]
    assert made["link"].startswith("http://127.0.0.1/club/_/#/auth/accept-invitation/")
    assert not members.accepts(token_of(made))
    succeeded(accept(members, made))
    assert mistakes(accept(members, made)) == INVALID
    assert succeeded(members.log_in(email, CHOSEN["password"]))["record"]["verified"]


def test_an_existing_account_is_unchanged_until_one_link_is_used(users):
    ada = users.add()
    first, second = (succeeded(invite(users, ada.email.upper(), mail=False)) for _ in range(2))
    assert (first["id"], first["created"], first["mailed"]) == (ada.id, False, False)
    assert users.accepts(ada.token)
    succeeded(accept(users, first))
    assert mistakes(accept(users, second)) == INVALID


@pytest.mark.parametrize(("terms", "seconds"), [({}, 7 * 86400), ({"expiresIn": 600}, 600)])
def test_a_link_lasts_a_week_or_as_asked(users, terms, seconds):
    before = int(time.time())
    token = token_of(succeeded(invite(users, new_email(), mail=False, **terms)))
    expires = jwt.decode(token, options={"verify_signature": False})["exp"]
    assert before <= expires - seconds <= time.time()


def test_disabling_ends_the_link_and_bars_another(auth_app):
    members = auth_app.new_collection(fields=[{"name": "disabled", "type": "bool"}])
    made = succeeded(invite(members, new_email(), mail=False))
    succeeded(members.patch(made["id"], auth_app.root.token, disabled=True))
    assert mistakes(accept(members, made)) == INVALID
    assert "is disabled" in invite(members, made["email"]).json()["message"]


def test_a_link_is_pending_until_it_is_used_voided_or_expired(auth_app):
    members, root = auth_app.new_collection(), auth_app.root.token

    def pending():
        return {
            each["email"]: each["expires"] for each in succeeded(invited(members, root))["items"]
        }

    assert pending() == {}
    used, voided, kept = (succeeded(invite(members, new_email(), mail=False)) for _ in range(3))
    for email in (new_email(), kept["email"]):
        succeeded(invite(members, email, mail=False, expiresIn=1))
    succeeded(accept(members, used))
    succeeded(members.patch(voided["id"], root, tokenKey="k" * 50))
    wait_for(lambda: pending() == {kept["email"]: kept["expires"]})


def test_only_a_superuser_invites(users):
    assert invited(users, "").status_code == 401
    assert invited(users, users.add().token).status_code == 403
    assert users.post("invite", email=new_email()).status_code == 401
    assert users.post("invite", users.add().token, email=new_email()).status_code == 403


@pytest.mark.parametrize("terms", [{"expiresIn": 0}, {"expiresIn": 31 * 86400}, {"nmae": "Ada"}])
def test_a_mistake_is_named(users, terms):
    assert next(iter(terms)) in invite(users, new_email(), **terms).json()["message"]
    assert "email" in mistakes(invite(users, "nobody"))
