"""The forms of the built-in page, in Chromium, in New York."""

import re

import pytest
from playwright.sync_api import expect

from support.browsing import enter, field, lose_next_answer, pick, press, type_in, visit
from support.filtered_app import FilteredApp, rows

PAGES = {
    "version": 1,
    "tables": {"notes": {"fields": {"due": {"date": "moment"}, "pinned": {"default": True}}}},
}
NEW_ISSUE = "issues/-/new?where=project&is=projects0000001"


@pytest.fixture(scope="module")
def filtered_app(tmp_path_factory):
    with FilteredApp(tmp_path_factory.mktemp("forms"), files={"pages.json": PAGES}) as worker:
        yield worker


@pytest.fixture
def tasks(bundled):
    return bundled("taskcontext")


def new_issue(tasks, **values):
    return tasks.ada.create("issues", **{"project": "projects0000001", "title": "Old"} | values)


def titled(tasks, title):
    return tasks.ada.sql("SELECT * FROM issues WHERE title LIKE ?", f"{title}%")


def test_edits_of_different_fields_merge_and_say_who_changed_what(page, tasks):
    issue = new_issue(tasks)
    visit(page, tasks, tasks.ada, f"issues/{issue['id']}/edit")
    field(page, "Title").fill("Mine")
    tasks.ben.revise(issue, priority="urgent")
    press(page, "Save")
    expect(page.locator(".toast")).to_contain_text("Ben Sample changed Priority")
    saved = tasks.ada.get("issues", issue["id"])
    assert (saved["title"], saved["priority"]) == ("Mine", "urgent")


def test_edits_of_one_field_are_both_shown_even_after_a_reload_until_one_is_chosen(page, tasks):
    issue = new_issue(tasks)
    visit(page, tasks, tasks.ada, f"issues/{issue['id']}/edit")
    field(page, "Title").fill("Mine")
    tasks.ben.revise(issue, title="Theirs")
    press(page, "Save")
    conflict = page.locator(".conflict", has_text="Ben Sample changed this to:Theirs")
    expect(conflict).to_be_focused()
    page.reload()
    press(page, "Save")
    expect(conflict).to_be_focused()
    assert tasks.ada.get("issues", issue["id"])["title"] == "Theirs"
    press(page, "Keep mine")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_contain_text("Mine")


def test_a_draft_outlives_a_link_a_reload_and_a_session_but_is_only_its_accounts(page, tasks):
    visit(page, tasks, tasks.ada, NEW_ISSUE)
    field(page, "Title").fill("Half a thought")
    pick(page, "Assignee", "Ben")
    page.get_by_role("link", name="Cancel").click()
    page.go_back()
    expect(field(page, "Title")).to_have_value("Half a thought")
    visit(page, tasks, tasks.ben, NEW_ISSUE)
    expect(field(page, "Title")).to_have_value("")
    visit(page, tasks, tasks.ada, NEW_ISSUE)
    expect(field(page, "Assignee")).to_have_accessible_description(re.compile("Ben Sample"))
    press(page, "Discard the draft")
    page.reload()
    expect(field(page, "Title")).to_have_value("")


def test_a_second_press_after_a_lost_answer_makes_one_record(page, tasks):
    visit(page, tasks, tasks.ada, NEW_ISSUE)
    field(page, "Title").fill("Only once")
    lose_next_answer(page, "**/issues/records")
    press(page, "Create")
    expect(page.get_by_role("alert")).to_contain_text("No answer came")
    press(page, "Create")
    expect(page.locator("h1")).to_contain_text("Only once")
    assert len(titled(tasks, "Only once")) == 1


def test_what_is_typed_after_a_lost_answer_becomes_an_edit_of_that_record(page, tasks):
    visit(page, tasks, tasks.ada, NEW_ISSUE)
    field(page, "Title").fill("Typo")
    lose_next_answer(page, "**/issues/records")
    press(page, "Create")
    expect(page.get_by_role("alert")).to_contain_text("No answer came")
    field(page, "Title").fill("Typo, mended")
    press(page, "Create")
    expect(page.get_by_role("alert")).to_contain_text("What you changed since is not saved yet")
    press(page, "Save")
    expect(page.locator("h1")).to_contain_text("Typo, mended")
    assert len(titled(tasks, "Typo")) == 1


def test_a_draft_that_is_open_in_two_tabs_and_changed_in_one_makes_two_records(page, tasks):
    visit(page, tasks, tasks.ada, NEW_ISSUE)
    field(page, "Title").fill("Tab one")
    with page.context.new_page() as other:
        other.goto(page.url)
        field(other, "Title").fill("Tab two")
        for each in (page, other):
            press(each, "Create")
            expect(each.locator("h1")).to_contain_text("Tab")
    assert len(titled(tasks, "Tab")) == 2


def test_a_save_says_that_it_waits_for_the_lock_and_on_landing_disturbs_no_other_form(
    page, filtered_app
):
    alice = filtered_app.newcomer()
    visit(page, filtered_app, alice, "notes/-/new")
    field(page, "Title").fill("Slow")
    with filtered_app.locked():
        press(page, "Create")
        expect(page.locator("form")).to_contain_text("locked for maintenance")
        page.goto(f"{filtered_app.url}/#/folders/-/new")
        field(page, "Name").fill("Still typing")
    expect(page.locator(".toast")).to_have_text("Created")
    expect(field(page, "Name")).to_have_value("Still typing")
    page.go_back()
    expect(field(page, "Title")).to_have_value("")


def test_a_save_that_hangs_says_so(page, tasks):
    visit(page, tasks, tasks.ada, NEW_ISSUE)
    field(page, "Title").fill("Hung")
    held = []
    page.route("**/issues/records", lambda route: held.append(route), times=1)
    press(page, "Create")
    expect(page.locator("form")).to_contain_text("The server is taking longer than usual")
    held[0].continue_()
    expect(page.locator("h1")).to_contain_text("Hung")


def test_text_in_an_actions_dialog_outlasts_a_conflict_and_a_reload(page, tasks):
    comment = tasks.ada.create("comments", issue=new_issue(tasks)["id"], body="First")
    visit(page, tasks, tasks.ada, f"issues/{comment['issue']}")
    dialog = page.get_by_role("dialog")
    enter(page, "Edit")
    dialog.get_by_role("textbox").fill("Mine")
    tasks.ada.revise(comment, body="From my phone")
    press(dialog, "Save")
    expect(dialog.get_by_role("alert")).to_contain_text("nothing was saved")
    page.reload()
    enter(page, "Edit")
    expect(dialog.locator(".theirs")).to_have_text("From my phone")
    press(dialog, "Keep mine")
    press(dialog, "Save")
    expect(page.locator(".message .markdown")).to_have_text("Mine")


def test_a_moment_at_midnight_utc_keeps_its_time_and_a_default_can_be_unticked(page, filtered_app):
    alice = filtered_app.newcomer()
    visit(page, filtered_app, alice, "notes/-/new")
    field(page, "Title").fill("Party")
    field(page, "Due").fill("2030-12-31T19:00")
    expect(field(page, "Pinned")).to_be_checked()
    field(page, "Pinned").uncheck()
    press(page, "Create")
    expect(page.locator("dl").first).to_contain_text(re.compile(r"Dec 31, 2030, 7:00\sPM"))
    assert rows(alice, "SELECT due, pinned FROM notes") == [["2031-01-01 00:00:00.000Z", 0]]
    page.get_by_role("link", name="Edit").click()
    expect(field(page, "Due")).to_have_value("2030-12-31T19:00")


def test_a_picker_finds_by_key_tells_twins_apart_and_never_submits(page, tasks):
    first, second = (new_issue(tasks, title="Twin", type="epic") for _ in range(2))
    tasks.superuser.update("users", tasks.account("gone", name="Zoë Gone").id, disabled=True)
    visit(page, tasks, tasks.ada, NEW_ISSUE)
    field(page, "Title").fill("Child")
    options = page.get_by_role("listbox").get_by_role("option")
    field(page, "Assignee").fill("zoe")
    expect(options).to_have_text(["Zoë Gone disabled"])
    field(page, "Parent").fill("twin")
    for twin in (first, second):
        expect(options.filter(has_text=f"{twin['key']} ")).to_have_count(1)
    pick(page, "Parent", second["key"])
    page.keyboard.press("Enter")
    press(page, "Create")
    expect(field(page, "Assignee")).to_have_accessible_description(
        re.compile("^Pick from the list")
    )
    field(page, "Assignee").fill("")
    press(page, "Create")
    expect(page.locator("h1")).to_contain_text("Child")
    assert [issue["parent"] for issue in titled(tasks, "Child")] == [second["id"]]


def test_an_amount_is_read_in_its_currencys_units(page, filtered_app):
    visit(page, filtered_app, None)
    right = {
        ("12500.50", "EUR"): 1250050,
        ("5000", "EUR"): 500000,
        ("€ 12,500", "EUR"): 1250000,
        ("12.500,5", "EUR"): 1250050,
        ("0,29", "EUR"): 29,
        ("1,00,000", "INR"): 10000000,
        ("5000", "JPY"): 5000,
        ("1.234", "KWD"): 1234,
        ("-1.10", "USD"): -110,
        ("12.500", "EUR"): "EUR has 2 decimals.",
        ("1.5", "JPY"): "JPY has no decimals.",
        (" - 1 250\u202f000,5 € ", "EUR"): -125000050,
        ("1'250", "CHF"): 125000,
        ("$ 12", "CAD"): 1200,
        ("$12.50", "EUR"): "$ is not the sign of EUR.",
        ("12 50", "EUR"): "Must be an amount, such as 1250.50.",
        ("5k", "EUR"): "Must be an amount, such as 1250.50.",
    }
    script = """async (cases) => {
        const { parseMoney } = await import(new URL("money.js", document.scripts[0].src));
        const read = async (each) => parseMoney(...each);
        return Promise.all(cases.map((each) => read(each).catch((error) => error.message)));
    }"""
    assert page.evaluate(script, [list(case) for case in right]) == list(right.values())


def test_a_draft_waits_out_an_ended_session(page, tasks):
    returner = tasks.account("returner")
    visit(page, tasks, returner, NEW_ISSUE)
    field(page, "Title").fill("Half a thought")
    tasks.superuser.update("users", returner.id, tokenKey="k" * 50)
    page.reload()
    expect(page.get_by_label("Email")).to_be_focused()
    type_in(page, returner.email, returner.password)
    expect(field(page, "Title")).to_have_value("Half a thought")


def test_only_a_browser_that_had_the_account_learns_that_it_has_departed(filtered_app):
    def ask(owners):
        return filtered_app.guest.post("/api/context/drafts", json={"owners": owners})

    staying, gone = filtered_app.newcomer(), filtered_app.newcomer()
    marks = [each.get("/api/context/info").json()["draftOwner"] for each in (staying, gone)]
    filtered_app.superuser().delete(f"/api/collections/users/records/{gone.id}").raise_for_status()
    assert ask(marks).json() == {"departed": marks[1:]}
    assert ask([marks[1][:-1], "", "é:\0:", "notes:a:b"]).json() == {"departed": []}
    assert {ask(owners).status_code for owners in ([], [1], "a", ["a"] * 21)} == {400}


def test_enter_picks_the_only_match_although_its_answer_is_slow(page, tasks):
    page.clock.install()
    visit(page, tasks, tasks.ada, NEW_ISSUE)
    assignee = field(page, "Assignee")
    expect(assignee).to_be_visible()
    page.route("**/context/query", lambda _: None)
    with page.expect_request(lambda request: "cleo" in (request.post_data or "")):
        assignee.fill("cleo")
        assignee.press("Enter")
    page.clock.run_for(200)
    page.unroute("**/context/query")  # This lets the held requests go on.
    expect(assignee).to_have_accessible_description(re.compile("Cleo Demo"))


@pytest.mark.parametrize("address", ["issues/-/new", "-/sql?q=SELECT title FROM issues"])
def test_an_open_view_and_its_drafts_clear_when_the_account_is_disabled(page, tasks, address):
    leaver = tasks.account(f"leaver{len(address)}")
    page.clock.install()
    visit(page, tasks, leaver, address)
    expect(page.locator("form, .result")).to_be_visible()
    page.locator("textarea").first.fill("A secret")
    expect(page.locator(".status")).to_have_text("Live")
    tasks.superuser.update("users", leaver.id, disabled=True)
    page.clock.fast_forward(15_000)
    expect(page.locator("h1")).to_contain_text("Sign in")
    assert page.evaluate("localStorage.length") == 0
