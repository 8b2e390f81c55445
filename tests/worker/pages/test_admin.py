"""The superusers' admin area, in Chromium."""

import pytest
from playwright.sync_api import expect

from pcx_worker.sdk.testing import Client, refused
from support.browsing import (
    button,
    enter,
    fits_its_width,
    lose_next_answer,
    type_in,
    use_a_dark_phone,
    visit,
)
from support.filtered_app import create
from support.grants import GRANTS, works

MARKUP = '<img src=x onerror="document.title=1"> "a\\'
PASSWORD = "another-horse-2"


@pytest.fixture
def books(bundled):
    return bundled("accountcontext")


@pytest.fixture
def administer(page, books):
    """Opens an address as a superuser. No SQL may be asked for, and no request may be malformed."""
    faults = []

    def on_response(response):
        is_bad_read = response.request.method == "GET" and response.status == 400
        if is_bad_read or response.url.endswith(("/context/query", "/context/schema")):
            faults.append(response.url)

    page.on("response", on_response)
    yield lambda address, app=books, operator=books.superuser: visit(
        page, app, operator, f"-/{address}"
    )
    page.remove_listener("response", on_response)
    assert faults == []


def confirm(page, name):
    enter(page.get_by_role("dialog"), name)
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_a_superuser_signs_in_and_invites_a_person_by_keyboard(page, books):
    visit(page, books, None, "claims")
    enter(page, "Sign in as a superuser")
    type_in(page, books.superuser.email, books.superuser.password)
    expect(page.locator("h1")).to_have_text("Accounts")
    enter(page, "Invite")
    expect(page.get_by_role("dialog").get_by_label("Email")).to_be_focused()
    type_in(page, "new@example.com", MARKUP)
    invitation = page.locator(".copyable code").text_content()
    confirm(page, "Done")
    expect(page.locator(".invited li")).to_contain_text(f"new@example.com{MARKUP} · Expires")
    page.get_by_label("Search").fill(MARKUP)
    expect(page.locator("tbody .name")).to_have_text([MARKUP])

    page.goto(invitation)
    page.get_by_label("Password", exact=True).fill(PASSWORD)
    page.get_by_label("Password again").fill(PASSWORD)
    enter(page, "Set password")
    expect(page.get_by_role("status")).to_have_text("Your password is set.")
    assert books.login("new@example.com", PASSWORD).id


def test_a_pending_invitation_is_withdrawn(page, administer, books):
    made = books.superuser.call("POST", "/api/collections/users/invite", json={"email": "a@b.org"})
    administer("accounts")
    enter(page, "Withdraw the link for a@b.org")
    confirm(page, "Withdraw")
    expect(page.locator(".invited")).to_have_count(0)
    body = {"token": made["link"].rpartition("/")[2], "password": PASSWORD}
    with refused(400, "validation_invalid_token"):
        path = "/api/collections/users/confirm-password-reset"
        books.guest.call("POST", path, json=body | {"passwordConfirm": PASSWORD})


def test_an_account_is_signed_out_disabled_and_enabled_on_a_phone(page, administer, books):
    lee = books.account("lee")
    use_a_dark_phone(page)
    administer(f"accounts/{lee.id}")
    enter(page, "Sign out everywhere")
    confirm(page, "Sign out everywhere")
    assert not works(lee.http, lee.token)
    enter(page, "Disable")
    confirm(page, "Disable")
    with refused(403):
        books.login(lee.email, lee.password)
    assert fits_its_width(page)
    enter(page, "Enable")
    confirm(page, "Enable")
    assert books.login(lee.email, lee.password).id == lee.id


def test_a_role_is_given_to_one_of_two_namesakes_changed_and_taken_away(page, administer, books):
    books.account("kim", name="Kim Sample")
    kim = books.account("other.kim", name="Kim Sample")
    own = f"account = '{kim.id}'"
    administer("roles")
    expect(page.locator(".role h2")).to_have_text(["Finance members"])
    enter(page, "Add to Finance members")
    page.get_by_role("combobox").fill("kim sam")
    expect(page.get_by_role("option")).to_have_count(2)
    page.get_by_role("option", name=kim.email).click()
    confirm(page, "Save")
    expect(page.locator(".member", has_text=kim.email)).to_contain_text("Can approve: No")
    enter(page, "Edit Kim Sample")
    page.get_by_label("Can approve").check()
    confirm(page, "Save")
    assert books.superuser.records("finance_members", filter=own)[0]["can_approve"]
    enter(page, "Remove Kim Sample")
    confirm(page, "Delete")
    assert books.superuser.records("finance_members", filter=own) == []


def test_anyones_assistant_is_inspected_undone_and_revoked(page, administer, books):
    pat = books.account("pat", name="Pat Sample")
    books.superuser.create("finance_members", account=pat.id)
    party = pat.records("parties")[0]
    made = pat.call("POST", GRANTS, json={"label": "Bookkeeper", "scopes": ["write"]})
    Client(pat.http, token=made["token"]).revise(party, name="Renamed")
    administer("grants")
    expect(page.locator(".grant")).to_contain_text(f"Bookkeeper · {pat.email}")
    page.get_by_role("link", name="Bookkeeper").click()
    expect(page.locator(".change")).to_contain_text(
        f"Renamed: name from {party['name']} to RenamedPat Sample, through Bookkeeper"
    )
    enter(page, "Undo…")
    confirm(page, "Undo")
    assert pat.get("parties", party["id"])["name"] == party["name"]
    enter(page, "Revoke Bookkeeper")
    confirm(page, "Revoke")
    assert not works(pat.http, made["token"])

    administer(f"accounts/{pat.id}")
    page.get_by_role("link", name="All that this account changed").click()
    expect(page.locator(".change")).to_have_count(1)
    enter(page, f"By {pat.email}")
    expect(page.locator(".chip")).to_have_count(0)
    page.get_by_label("Collection").select_option("finance_members")
    expect(page.locator(".deeds").first).to_have_text("Pat Sample in Finance members: created")


def test_every_collection_can_be_listed_searched_and_opened(page, administer):
    administer("records")
    expect(page.get_by_role("link", name="Superusers")).to_be_visible()
    for address in page.locator(".collections a").evaluate_all("all => all.map(a => a.href)"):
        administer(f"{address.partition('#/-/')[2]}?q=e")
        expect(page.locator(".pager, .empty")).to_be_visible()
        if page.locator("tbody .name").count():
            page.locator("tbody .name").first.click()
            expect(page.locator("dl")).to_be_visible()
        expect(page.get_by_role("alert")).to_have_count(0)


def test_a_record_is_edited_deleted_and_brought_back(page, administer, filtered_app):
    operator = filtered_app.superuser()
    note = create(filtered_app.newcomer(), title="Soup", tags=["home"], details={"a": [1]})
    path = f"/api/collections/notes/records/{note['id']}"
    stored = operator.get(path).json()
    administer(f"records/notes/{note['id']}", filtered_app, operator)
    enter(page, "Edit")
    page.get_by_label("Title").fill(MARKUP)
    page.get_by_label("Stars").fill("9")
    enter(page, "Save")
    expect(page.locator(".field", has_text="Stars")).to_contain_text("Must be")
    page.get_by_label("Stars").fill("5")
    confirm(page, "Save")
    expect(page.locator("h1")).to_have_text(MARKUP)
    assert operator.get(path).json() == stored | {"title": MARKUP, "stars": 5, "revision": 2}

    enter(page, "Delete")
    confirm(page, "Delete")
    assert operator.get(path).status_code == 404
    page.get_by_role("link", name="History").click()
    button(page, "Undo…").first.click()
    confirm(page, "Undo")
    assert operator.get(path).json()["title"] == MARKUP


def test_amounts_and_days_are_shown_and_typed_as_declared(page, administer, books):
    operator = books.superuser
    (plan,) = operator.records("subscriptions")
    administer(f"records/subscriptions/{plan['id']}")
    expect(page.locator("dl")).to_contain_text("Amount€508.20")
    enter(page, "Edit")
    page.get_by_label("Amount").fill("12500.50")
    page.get_by_label("Renews on").fill("2031-01-01")
    confirm(page, "Save")
    expect(page.locator("dd time").first).to_have_text("Jan 1, 2031")
    expect(page.locator("dl")).to_contain_text("€12,500.50")
    saved = operator.get("subscriptions", plan["id"])
    assert (saved["amount_minor"], saved["renews_on"]) == (1_250_050, "2031-01-01 00:00:00.000Z")

    administer("records/bill_lines")  # A line has its bill's currency.
    expect(page.locator("tbody")).to_contain_text("€2,500.00")
    enter(page, "New record")
    page.get_by_label("Net").fill("7.5")
    page.get_by_role("combobox", name="Bill").fill("88412")
    page.get_by_role("option", name="88412").click()
    expect(page.locator(".amount", has=page.get_by_label("Net"))).to_have_text("€7.50")


def test_a_draft_outlives_a_reload_and_meets_anothers_edit(page, administer, books):
    party = books.superuser.create("parties", name="First")
    administer(f"records/parties/{party['id']}")
    enter(page, "Edit")
    page.get_by_label("Name").fill("Mine")
    page.reload()
    enter(page, "Edit")
    expect(page.get_by_label("Name")).to_have_value("Mine")
    books.superuser.revise(party, name="Theirs")
    enter(page, "Save")
    expect(page.locator(".theirs")).to_have_text("Theirs")
    enter(page, "Keep mine")
    confirm(page, "Save")
    assert books.superuser.get("parties", party["id"])["name"] == "Mine"
    assert "Mine" not in page.evaluate("JSON.stringify(localStorage)")


def test_a_lost_answer_makes_one_account_and_no_draft_has_its_password(page, administer, books):
    administer("records/users")
    enter(page, "New record")
    page.get_by_label("New password").fill(PASSWORD)
    page.get_by_role("textbox", name="Name").fill("Lost Sample")
    page.get_by_role("textbox", name="Email").fill("lost@example.com")
    kept = page.evaluate("JSON.stringify(localStorage)")
    assert "lost@example.com" in kept
    assert PASSWORD not in kept
    lose_next_answer(page, "**/users/records")
    enter(page, "Save")
    expect(page.get_by_role("dialog")).to_contain_text("It was created already")
    confirm(page, "Save")
    assert books.login("lost@example.com", PASSWORD).id in page.url


def test_the_app_is_locked_and_unlocked(page, administer, books):
    def state():
        return books.superuser.call("GET", "/api/context/maintenance")["state"]

    administer("lock")
    enter(page, "Lock")
    confirm(page, "Lock")
    assert state() == "read_only"
    page.reload()
    enter(page, "Unlock")
    confirm(page, "Unlock")
    assert state() == "writable"
