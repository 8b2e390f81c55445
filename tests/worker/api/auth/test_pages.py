"""The page behind the mailed links, in a real browser."""

import pytest
from playwright.sync_api import expect

from support.auth_app import new_email, succeeded
from support.browsing import chromium_tab
from support.worker import PASSWORD


@pytest.fixture(scope="module")
def page():
    with chromium_tab() as tab:
        yield tab


@pytest.fixture
def follow(auth_app, page):
    def open_link(link):
        page.goto("about:blank")
        page.goto(f"{auth_app.url}/_/#{link.partition('#')[2]}")

    return open_link


def submit(page, outcome, **values):
    for name, value in values.items():
        page.fill(f"input[name={name}]", value)
    page.get_by_role("button").click()
    expect(page.get_by_role("status")).to_contain_text(outcome)


def test_opening_a_link_verifies_nothing_until_the_click(users, mail, page, follow):
    ada = users.add()
    succeeded(users.post("request-verification", email=ada.email))
    follow(mail.take_link(ada.email))
    expect(page.locator("#about")).to_contain_text(ada.email)
    assert not users.stored(ada.id)["verified"]
    submit(page, "is verified")
    assert users.stored(ada.id)["verified"]


def test_a_reset_shows_mistakes_and_works_once(users, mail, page, follow):
    ada, password = users.add(), "another-horse-2"
    succeeded(users.post("request-password-reset", email=ada.email))
    follow(link := mail.take_link(ada.email))
    submit(page, "don't match", password=password, passwordConfirm="other")
    submit(page, "is changed", passwordConfirm=password)
    succeeded(users.log_in(ada.email, password))
    follow(link)
    submit(page, "used or has expired", password=password, passwordConfirm=password)


def test_an_invited_person_chooses_a_password(auth_app, users, mail, page, follow):
    email = new_email()
    succeeded(users.post("invite", auth_app.root.token, email=email))
    follow(mail.take_link(email))
    expect(page.locator("#about")).to_contain_text(email)
    submit(page, "is set", password=PASSWORD, passwordConfirm=PASSWORD)
    expect(page.get_by_role("link")).to_have_text("Open the app")
    succeeded(users.log_in(email))


def test_a_new_address_is_shown_as_text_and_confirmed(users, mail, page, follow):
    ada, address = users.add(), f"a&lt{new_email()}"
    succeeded(users.post("request-email-change", ada.token, newEmail=address))
    follow(mail.take_link(address))
    expect(page.locator("#about")).to_contain_text(address)
    submit(page, "is changed", password=PASSWORD)
    assert users.stored(ada.id)["email"] == address


def test_a_cut_link_says_so(page, follow):
    follow("#/auth/confirm-verification/eyJ")
    expect(page.get_by_role("heading")).to_have_text("Broken link")
