"""Signing in, and forgotten and changed passwords, in Chromium."""

import itertools

import pytest
from playwright.sync_api import expect

from support.browsing import (
    consent_at,
    enter,
    type_in,
    use_a_dark_phone,
    visit,
)
from support.grants import grant, works
from support.oidc import oidc_provider
from support.worker import PASSWORD

USERS = "/api/collections/users"
NEW_PASSWORD = "another-horse-2"
_numbers = itertools.count(1)


@pytest.fixture(scope="module")
def club(mailing_app):
    """It takes mailed codes, and can disable an account."""
    operator = mailing_app.superuser()
    fields = [*operator.get(USERS).json()["fields"], {"name": "disabled", "type": "bool"}]
    operator.patch(USERS, json={"otp": {"enabled": True}, "fields": fields}).raise_for_status()
    return mailing_app


@pytest.fixture
def door(page, club):
    """The sign-in page, at phone width and in dark mode."""
    use_a_dark_phone(page)
    visit(page, club, None)
    expect(page.get_by_label("Email")).to_be_focused()
    return page


@pytest.fixture
def ann(club):
    email = f"ann{next(_numbers)}@example.com"
    account = club.user(email, verified=True)
    account.email = email
    return account


def set_disabled(club, account, disabled):
    path = f"{USERS}/records/{account.record['id']}"
    club.superuser().patch(path, json={"disabled": disabled}).raise_for_status()


def expect_signed_in(page, account):
    expect(page.locator(".account")).to_contain_text(account.email)


def test_an_address_in_any_case_signs_in_and_a_disabled_account_is_told(door, club, ann):
    set_disabled(club, ann, True)
    type_in(door, ann.email.title(), "wrong")
    expect(door.get_by_role("alert")).to_contain_text("The password does not match")
    type_in(door, PASSWORD)
    expect(door.get_by_role("alert")).to_contain_text("This account is disabled.")
    set_disabled(club, ann, False)
    door.keyboard.press("Enter")
    expect_signed_in(door, ann)


def test_a_mailed_code_signs_in_whatever_the_case_of_the_address(door, mail, ann):
    enter(door, "Email me a code instead")
    type_in(door, ann.email.title())
    expect(door.get_by_label("Code")).to_be_focused()
    type_in(door, mail.take_code(ann.email))
    expect_signed_in(door, ann)


def test_google_signs_in_by_keyboard_and_a_refusal_is_plain(door, club, ann):
    with oidc_provider() as provider:
        provider.add_user("ann", email=ann.email, hd="example.com")
        club.allow_google(provider)
        consent_at(provider, door, "ann", times=2)
        set_disabled(club, ann, True)
        door.reload()
        enter(door, "Continue with Google")
        expect(door.get_by_role("alert")).to_contain_text("This account may not sign in here.")
        set_disabled(club, ann, False)
        enter(door, "Continue with Google")
        expect_signed_in(door, ann)


def test_a_forgotten_password_is_replaced_by_a_mailed_link(door, mail, ann):
    enter(door, "Forgot your password?")
    type_in(door, ann.email.title())
    expect(door.get_by_role("status")).to_contain_text("a link is on its way")
    door.goto(mail.take_link(ann.email))
    door.get_by_label("New password", exact=True).focus()
    type_in(door, NEW_PASSWORD, NEW_PASSWORD)
    door.get_by_role("link", name="Open the app").click()
    expect(door.get_by_label("Email")).to_be_focused()
    type_in(door, ann.email, NEW_PASSWORD)
    expect_signed_in(door, ann)


def test_changing_the_password_names_mistakes_and_ends_every_session(door, club, ann):
    helper = grant(club, ann, "read")
    type_in(door, ann.email, PASSWORD)
    enter(door, "Menu")
    door.get_by_role("link", name="Change password").click()
    expect(door.get_by_label("Current password")).to_be_focused()
    type_in(door, "wrong", NEW_PASSWORD, "other")
    expect(door.locator(".field-error:visible")).to_have_text(
        ["That is not your current password.", "The two new passwords differ."]
    )
    type_in(door, PASSWORD, NEW_PASSWORD, NEW_PASSWORD)
    expect(door.get_by_role("alert")).to_contain_text("Your password is changed.")
    assert not works(club.guest, helper.token)
    type_in(door, ann.email, NEW_PASSWORD)
    expect_signed_in(door, ann)
