"""The built-in page, in Chromium."""

import json
import re

import pytest
from playwright.sync_api import expect

from support.browsing import (
    MARKUP,
    button,
    enter,
    fits_its_width,
    link,
    pick,
    use_a_dark_phone,
    visit,
)
from support.filtered_app import MAX_ROWS, create, create_notes, rows

NOTES = "/api/collections/notes/records"


@pytest.fixture
def alice(filtered_app):
    return filtered_app.newcomer()


def titles(page):
    return page.locator("tbody .name")


def views_of(note):
    """The address of each view, and an element that only it has."""
    return {
        "notes?all=1": ".records",
        f"notes/{note['id']}": "dl",
        f"notes/{note['id']}/edit": "form",
        "-/sql?q=SELECT title, link FROM notes": ".result",
    }


def test_signing_in_by_keyboard_leads_to_the_permalink_and_signing_out_leaves_nothing(
    page, filtered_app, alice
):
    note = create(alice, title="Mine")
    visit(page, filtered_app, None, f"notes/{note['id']}")
    expect(page.get_by_label("Email")).to_be_focused()
    page.keyboard.insert_text(alice.email)
    page.keyboard.press("Tab")
    page.keyboard.type("wrong\n")
    expect(page.get_by_role("alert")).to_contain_text("The password does not match")
    page.get_by_label("Password").fill(alice.password)
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Mine")
    button(page, "Sign out").click()
    expect(page.locator("h1")).to_have_text("Sign in to Note Book")
    assert page.evaluate("localStorage.length") == 0


def test_an_app_without_mail_says_whom_to_ask_for_a_password(page, filtered_app):
    visit(page, filtered_app, None)
    enter(page, "Forgot your password?")
    expect(page.get_by_role("status")).to_contain_text("Ask an administrator for a link")


def test_a_revoked_token_leads_back_to_signing_in(page, filtered_app, alice):
    visit(page, filtered_app, alice, "notes")
    expect(page.get_by_text("No records yet")).to_be_visible()
    filtered_app.superuser().delete(f"/api/collections/users/records/{alice.id}").raise_for_status()
    page.evaluate("location.hash = '#/folders'")
    expect(page.locator("h1")).to_have_text("Sign in to Note Book")


def test_a_list_is_searched_sorted_and_paged_and_its_address_keeps_that(page, filtered_app, alice):
    create_notes(alice, [*(f"Note {number:02}" for number in range(55)), "ÉCLAIR 100%*"])
    visit(page, filtered_app, alice, "notes")
    button(page, "Title").click()
    expect(titles(page).first).to_have_text("ÉCLAIR 100%*")
    button(page, "Next").click()
    expect(page.get_by_text("51–56 of 56")).to_be_visible()
    page.reload()
    expect(titles(page).first).to_have_text("Note 49")
    page.keyboard.press("/")
    page.keyboard.insert_text("%* éclair")
    expect(titles(page)).to_have_text(["ÉCLAIR 100%*"])
    page.get_by_label("Search").fill("'; nothing")
    expect(page.get_by_text("Nothing matches")).to_be_visible()


def test_relations_link_both_ways(page, filtered_app, alice):
    folder = create(alice, "folders", name="Recipes")
    create(alice, title="Soup", folder=folder["id"])
    create_notes(alice, ["Soup elsewhere"])
    visit(page, filtered_app, alice, "notes?q=recipes+soup")
    expect(titles(page)).to_have_text(["Soup"])
    link(page, "Recipes").click()
    expect(page.locator(".related li")).to_have_text(["Soup"])
    page.locator(".related h2 a").click()
    expect(titles(page)).to_have_text(["Soup"])
    page.get_by_label("Search").fill("elsewhere")
    expect(page.get_by_text("Nothing matches")).to_be_visible()
    link(page, "New record").click()
    expect(page.locator(".pick")).to_have_text("Recipes")


def test_a_record_without_a_name_goes_by_its_relations(page, filtered_app, alice):
    folder = create(alice, "folders", name="Wages")
    create(filtered_app.superuser(), "payslips", owner=alice.id, folder=folder["id"])
    visit(page, filtered_app, alice, "payslips")
    link(page, "Open").click()
    expect(page.locator("h1")).to_have_text("Wages")
    link(page, "Wages").click()
    expect(page.locator(".related")).to_have_text(["Payslips1"])


def test_an_amount_shows_as_money_in_its_rows_currency(page, filtered_app, alice):
    amounts = {
        "EUR": "€4,200.05",
        "JPY": "¥420,005",
        "IQD": "IQD 420.005",
        "": "420005 minor units",
    }
    for currency in amounts:
        note = create(alice, title=f"In {currency}", cost_minor=420005, currency=currency)
    visit(page, filtered_app, alice, "notes?all=1&sort=-title")
    expect(page.locator("td[data-label=Cost]")).to_have_text(
        [amounts[currency] for currency in sorted(amounts, reverse=True)]
    )
    page.goto(page.url.partition("?")[0] + f"/{note['id']}/edit")
    page.get_by_label("Currency").fill("USD")
    page.get_by_label("Cost").fill("1.5")
    expect(page.locator("output")).to_have_text("$1.50")


def test_editing_json_keeps_the_digits_of_a_long_number(page, filtered_app, alice):
    visit(page, filtered_app, alice, f"notes/{create(alice, title='One')['id']}/edit")
    page.get_by_label("Details").fill('{"id": 9007199254740993}')
    button(page, "Save").click()
    expect(page.locator(".json")).to_contain_text("9007199254740993")


def test_an_account_sees_only_its_own_rows_and_no_hidden_field(page, filtered_app, alice):
    other = create(filtered_app.newcomer(), title="Theirs")
    own = create(alice, title="Mine")
    filtered_app.superuser().patch(
        f"{NOTES}/{own['id']}", json={"secret": "hush"}
    ).raise_for_status()
    visit(page, filtered_app, alice, "notes?all=1")
    expect(titles(page)).to_have_text(["Mine"])
    assert not re.search("hush|Secret", page.content())
    page.goto(f"{filtered_app.url}/#/notes/{other['id']}")
    expect(page.get_by_text("There is no such record")).to_be_visible()
    link(page, "Payslips").click()
    expect(page.locator("h1")).to_have_text("Payslips")
    expect(link(page, "New record")).to_have_count(0)


def test_stored_text_stays_text(page, filtered_app, alice):
    folder = create(alice, "folders", name=MARKUP)
    note = create(alice, title=MARKUP, body=MARKUP, details=[MARKUP], folder=folder["id"])
    script_link = {"link": "javascript://example.com/%0Adocument.title=1"}
    alice.patch(f"{NOTES}/{note['id']}", json=script_link)
    visit(page, filtered_app, alice, "notes?all=1")
    for address, view in views_of(note).items():
        page.goto(f"{filtered_app.url}/#/{address}")
        expect(page.locator(view).first).to_contain_text(MARKUP)
        expect(page.locator("main :is(img, b, [href^=javascript])")).to_have_count(0)


def test_a_form_shows_the_servers_errors_at_their_fields_and_then_saves_every_kind(
    page, filtered_app, alice
):
    folder = create(alice, "folders", name="Trips")
    visit(page, filtered_app, alice, "notes/-/new")
    field = page.get_by_label
    field("Stars").fill("9")
    field("Link").fill("nowhere")
    button(page, "Create").click()
    expect(field("Title")).to_be_focused()
    expect(field("Title")).to_have_accessible_description(re.compile("^Cannot be blank"))
    expect(page.locator("[aria-invalid=true]")).to_have_count(3)
    expect(field("Owner")).to_have_count(0)
    typed = {
        "Title": "Rome",
        "Stars": "4",
        "Link": "https://example.com/",
        "Due": "2030-01-02T08:00",
    }
    for label, text in (typed | {"Details": '{"days": 3}'}).items():
        field(label).fill(text)
    pick(page, "Folder", "Trips")
    field("Status").select_option("final")
    for label in ("Pinned", "idea", "home"):
        field(label).check()
    field("Files").set_input_files({"name": "plan.txt", "mimeType": "text/plain", "buffer": b"Go"})
    field("Title").press("Enter")
    expect(page.locator("h1")).to_have_text("Rome")
    expect(page.locator("dl").first).to_contain_text("Jan 2, 2030")
    (note,) = alice.get(NOTES).json()["items"]
    expected = {"stars": 4, "pinned": True, "tags": ["idea", "home"], "status": "final"}
    expected |= {"folder": folder["id"], "due": "2030-01-02 13:00:00.000Z", "details": {"days": 3}}
    assert note.items() >= expected.items()
    with page.expect_download() as download:
        button(page, "plan.txt").click()
    assert download.value.path().read_bytes() == b"Go"


def test_an_edit_changes_only_its_fields_and_never_overwrites_anothers(page, filtered_app, alice):
    values = {"title": "One", "body": "a\r\nb", "due": "2030-01-02 03:04:05.678Z", "tags": ["idea"]}
    file = {"files": ("a.txt", b"A")}
    note = alice.post(NOTES, data={"@jsonPayload": json.dumps(values)}, files=file).json()
    path = f"{NOTES}/{note['id']}"
    visit(page, filtered_app, alice, f"notes/{note['id']}/edit")
    expect(page.get_by_label("Title")).to_have_value("One")
    alice.patch(path, json={"stars": 2}).raise_for_status()
    page.get_by_label("Title").fill("Two")
    button(page, "Save").click()
    expect(page.locator("h1")).to_have_text("Two")
    assert alice.get(path).json() == note | {"title": "Two", "stars": 2, "revision": 3}


def test_a_form_explains_a_refusal_that_names_no_cause(page, filtered_app, alice):
    note = create(alice, title="One")
    visit(page, filtered_app, alice, f"notes/{note['id']}/edit")
    page.get_by_label("Title").fill("Two")
    alice.delete(f"{NOTES}/{note['id']}").raise_for_status()
    button(page, "Save").click()
    expect(page.get_by_role("alert")).to_contain_text("may not change this record, or it is gone")


def test_a_form_passes_on_values_that_are_no_column(page, filtered_app, alice):
    visit(page, filtered_app, alice, f"notes/{create(alice, title='One')['id']}/edit")
    page.get_by_text("More").click()
    for values, answer in ("[]", "Must be a JSON object"), ('{"stars+": 6}', "Must be less"):
        page.get_by_label("Other values").fill(values)
        button(page, "Save").click()
        expect(page.locator("form")).to_contain_text(answer)


def test_a_delete_asks_first(page, filtered_app, alice):
    visit(page, filtered_app, alice, f"notes/{create(alice, title='One')['id']}")
    button(page, "Delete").click()
    expect(page.get_by_role("dialog")).to_contain_text("history keeps a copy")
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert rows(alice, "SELECT title FROM notes") == [["One"]]
    button(page, "Delete").click()
    button(page.get_by_role("dialog"), "Delete").click()
    expect(page.get_by_text("No records yet")).to_be_visible()


def test_the_console_explains_errors_shows_truncation_and_saves_csv(page, filtered_app, alice):
    def run(sql):
        editor.fill(sql)
        editor.press("Control+Enter")

    visit(page, filtered_app, alice, "-/sql")
    editor = page.get_by_role("textbox", name="SQL")
    page.locator(".schema summary", has_text="notes").click()
    page.locator(".schema button", has_text="stars").click()
    expect(editor).to_have_value("stars")
    run("SELECT titel FROM notes")
    expect(page.get_by_role("alert")).to_contain_text("no such column: titel")
    run("SELECT 9223372036854775807, 0, NULL")
    expect(page.locator("tbody td")).to_have_text(["9223372036854775807", "0", "NULL"])
    run("WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i, '=A1' AS f FROM n")
    expect(page.get_by_role("alert")).to_contain_text("Truncated")
    with page.expect_download() as download:
        button(page, "Download CSV").click()
    assert download.value.suggested_filename == "query-truncated.csv"
    lines = download.value.path().read_text(encoding="utf-8").splitlines()
    assert (lines[:2], len(lines)) == (["\ufeffi,f", "1,'=A1"], MAX_ROWS + 1)


def test_every_view_fits_a_phone_and_follows_dark_mode(page, filtered_app, alice):
    note = create(alice, title="W" * 80, body="x" * 300, link=f"https://example.com/{'y' * 200}")
    use_a_dark_phone(page)
    visit(page, filtered_app, alice, "notes")
    for address, view in views_of(note).items():
        page.goto(f"{filtered_app.url}/#/{address}")
        expect(page.locator(view).first).to_be_visible()
        assert fits_its_width(page), address
    expect(page.locator("body")).to_have_css("background-color", "rgb(21, 22, 27)")
    button(page, "Menu").click()
    link(page, "Folders").press("Escape")
    expect(page.get_by_role("navigation")).to_be_hidden()
    page.keyboard.press("Enter")
    link(page, "Folders").click()
    expect(page.get_by_role("navigation")).to_be_hidden()


def test_numbers_anywhere_in_a_name_sort_by_value(page, filtered_app, alice):
    ordered = ["2 owls", "10 owls", "v1.9 final", "V1.10", "v01.11 beta", "v2.1", "Zoë 3", "zoe 20"]
    create_notes(alice, ordered[::-1])
    visit(page, filtered_app, alice, "notes?sort=title")
    expect(titles(page)).to_have_text(ordered)


def test_a_list_refreshes_by_itself_even_where_record_reads_are_locked(page, filtered_app, alice):
    create(alice, title="First")
    page.clock.install()
    visit(page, filtered_app, alice, "notes")
    link(page, "First").focus()
    create(alice, title="Second")
    expect(titles(page)).to_have_count(2)
    expect(link(page, "First")).to_be_focused()
    link(page, "Payslips").click()
    expect(page.get_by_text("No records yet")).to_be_visible()
    create(filtered_app.superuser(), "payslips", owner=alice.id, amount=4321)
    page.clock.fast_forward(4000)
    expect(page.locator("tbody")).to_contain_text("4321")
