"""Signing in, and forgotten and changed passwords, in Chromium."""

import itertools

import pytest
from playwright.sync_api import expect

from support.filtered_app import FilteredApp
from support.grants import grant, works
from support.mailbox import mailbox
from support.oidc import oidc_provider
from support.worker import PASSWORD

NEW_PASSWORD = "another-horse-2"
_numbers = itertools.count(1)


@pytest.fixture(scope="module")
def mail():
    with mailbox() as box:
        yield box


@pytest.fixture(scope="module")
def club(tmp_path_factory, mail):
    """An app that sends mail, on a port that its links name."""
    app = FilteredApp(tmp_path_factory.mktemp("club"))
    app.env |= mail.environment
    with app:
        operator = app.superuser()
        operator.patch("/api/collections/users", json={"otp": {"enabled": True}}).raise_for_status()
        operator.patch("/api/settings", json={"meta": {"appURL": app.url}}).raise_for_status()
        yield app


@pytest.fixture
def door(page, club):
    """The sign-in page, at phone width and in dark mode."""
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    page.goto(f"{club.url}/api/health")
    page.evaluate("localStorage.clear()")
    page.goto(club.url)
    expect(page.get_by_label("Email")).to_be_focused()
    return page


@pytest.fixture
def ann(club):
    email = f"ann{next(_numbers)}@example.com"
    account = club.user(email, verified=True)
    account.email = email
    return account


def press(page, name):
    page.get_by_role("button", name=name, exact=True).focus()
    page.keyboard.press("Enter")


def type_in(page, *texts):
    """Fills one field after another from the focused one, and submits."""
    for index, text in enumerate(texts):
        if index:
            page.keyboard.press("Tab")
        page.keyboard.press("Control+a")
        page.keyboard.insert_text(text)
    page.keyboard.press("Enter")


def expect_signed_in(page, account):
    expect(page.locator(".account")).to_contain_text(account.email)


def test_an_address_in_any_case_signs_in_and_a_disabled_account_is_told(door, club, ann):
    club.run("account", "disable", ann.email)
    type_in(door, ann.email.title(), "wrong")
    expect(door.get_by_role("alert")).to_have_text("Failed to authenticate.")
    type_in(door, PASSWORD)
    expect(door.get_by_role("alert")).to_contain_text("This account is disabled.")
    club.run("account", "enable", ann.email)
    door.keyboard.press("Enter")
    expect_signed_in(door, ann)


def test_a_mailed_code_signs_in_whatever_the_case_of_the_address(door, mail, ann):
    press(door, "Email me a code instead")
    type_in(door, ann.email.title())
    expect(door.get_by_label("Code")).to_be_focused()
    type_in(door, mail.take_code(ann.email))
    expect_signed_in(door, ann)


def test_google_signs_in_by_keyboard_and_a_refusal_is_plain(door, club, ann):
    with oidc_provider() as provider:
        provider.add_user("ann", email=ann.email, hd="example.com")
        club.allow_google(provider)
        # The provider's own page loads a style sheet from the internet; only its answer matters.
        door.context.route(
            f"{provider.url}/**",
            lambda route: route.fulfill(
                status=302, headers={"location": provider.consent(route.request.url, "ann")}
            ),
            times=2,
        )
        club.run("account", "disable", ann.email)
        door.reload()
        press(door, "Continue with Google")
        expect(door.get_by_role("alert")).to_contain_text("This account may not sign in here.")
        club.run("account", "enable", ann.email)
        press(door, "Continue with Google")
        expect_signed_in(door, ann)


def test_a_forgotten_password_is_replaced_by_a_mailed_link(door, mail, ann):
    press(door, "Forgot your password?")
    type_in(door, ann.email.title())
    expect(door.get_by_role("status")).to_contain_text("a link is on its way")
    door.goto(mail.take_link(ann.email))
    door.get_by_label("New password", exact=True).focus()
    type_in(door, NEW_PASSWORD, NEW_PASSWORD)
    door.get_by_role("link", name="Open the app").click()
    expect(door.get_by_label("Email")).to_be_focused()
    type_in(door, ann.email, NEW_PASSWORD)
    expect_signed_in(door, ann)


def test_an_app_without_mail_says_whom_to_ask_for_a_password(page, filtered_app):
    page.goto(filtered_app.url)
    press(page, "Forgot your password?")
    expect(page.get_by_role("status")).to_contain_text("Ask an administrator for a link")


def test_changing_the_password_names_mistakes_and_ends_every_session(door, club, ann):
    helper = grant(club, ann, "read")
    type_in(door, ann.email, PASSWORD)
    press(door, "Menu")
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
