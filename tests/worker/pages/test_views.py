"""Views, boards, threads and actions, as the bundled apps declare them, in Chromium."""

import re
from contextlib import ExitStack
from functools import cache

import pytest
from playwright.sync_api import expect

from pcx_worker.sdk.testing import RunningApp
from support.worker import ROOT

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
SMALL_TARGETS = """() => [...document.querySelectorAll("button:not(.link), .button, select, nav a")]
  .filter((each) => each.checkVisibility() && each.getBoundingClientRect().height < 44)
  .map((each) => each.outerHTML)"""


@pytest.fixture(scope="module")
def login(tmp_path_factory):
    """Gives an app with its sample data, and one of the sample's accounts."""
    with ExitStack() as running:

        @cache
        def start(name):
            data, env = tmp_path_factory.mktemp(name) / "pb_data", {"PYTHONDONTWRITEBYTECODE": "1"}
            app = RunningApp(ROOT / f"apps/{name}context", data, sample=True, env=env)
            running.callback(app.stop)
            return app

        @cache
        def login(name, who):
            app = start(name)
            found = next(each for each in app.sample["accounts"] if each["email"].startswith(who))
            return app, app.login(found["email"], found["password"])

        yield login


@pytest.fixture
def visit(page, login):
    def visit(name, who, address=""):
        app, account = login(name, who)
        page.goto(f"{app.url}/api/health")
        page.evaluate("token => localStorage.setItem('pcx.token.v1:/', token)", account.token)
        page.goto(f"{app.url}/#/{address}")
        return account

    return visit


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def cells(page, title):
    return page.locator(f"td[data-label='{title}']")


def add_issues(account, key, *each):
    project = account.create("projects", key=key, name=key)["id"]
    made = []
    for start in range(0, len(each), 20):
        bodies = [{"project": project, "title": "Work"} | one for one in each[start : start + 20]]
        made += account.batch(*(("POST", "issues", body) for body in bodies))
    return project, made


def test_a_list_sorts_in_natural_and_declared_order_and_back_keeps_the_place(page, visit, login):
    ranks = ["low", "medium", "high", "urgent"]
    each = [{"priority": ranks[number % 4]} for number in range(40)]
    project, _ = add_issues(login("task", "ada")[1], "SORT", *each)
    visit("task", "ada", f"issues?f.project={project}&sort=-priority")
    expect(cells(page, "Priority")).to_have_text([r for r in ranks[::-1] for _ in range(10)])
    button(page, "Key").click()
    expect(cells(page, "Key")).to_have_text([f"SORT-{number}" for number in range(1, 41)])
    last = page.locator("tbody .name").last
    last.focus()
    place = page.evaluate("scrollY")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("SORT-40 · Work")
    page.go_back()
    expect(last).to_be_focused()
    assert page.evaluate("scrollY") == place > 0


def test_filters_and_search_are_kept_in_the_address(page, visit, login):
    ada = login("task", "ada")[1]
    project, _ = add_issues(
        ada,
        "FIND",
        {"title": "Crème brûlée", "assignee": ada.id, "due_date": "2030-01-02"},
        {"title": "Started", "assignee": ada.id, "status": "in_progress"},
        {"title": "Nobody's"},
    )
    visit("task", "ada", f"issues?f.project={project}&sort=key")
    for column, condition, value in ("Assignee", "is", "Me"), ("Status", "is not", "todo"):
        button(page, "Filter").click()
        page.get_by_label("Column", exact=True).select_option(label=column)
        page.get_by_label("Condition").select_option(label=condition)
        page.get_by_role("dialog").get_by_label(value, exact=True).check()
        page.keyboard.press("Enter")
    page.reload()
    expect(cells(page, "Title")).to_have_text(["Started"])
    button(page, "Remove the filter Status is not todo").click()
    expect(cells(page, "Title")).to_have_text(["Crème brûlée", "Started"])
    start = page.url.partition("?")[0]
    for query, title in (
        ("q=CREME+brulee", "Crème brûlée"),
        ("f.assignee=!*", "Nobody's"),
        ("f.due_date=2030-01-02", "Crème brûlée"),
        ("f.title=~y's", "Nobody's"),
    ):
        page.goto(f"{start}?f.project={project}&{query}")
        expect(cells(page, "Title")).to_have_text([title])


def test_a_card_moves_by_dragging_or_by_keyboard_and_asks_what_its_lane_needs(page, visit, login):
    project, [issue] = add_issues(login("task", "ada")[1], "MOVE", {})
    ada = visit("task", "ada", f"-/view/board?f.project={project}")
    lane = page.get_by_role("region", name="in review")
    page.locator(".lane li").drag_to(lane, source_position={"x": 5, "y": 5})
    expect(lane.locator("li")).to_have_count(1)
    page.get_by_label("Move MOVE-1").press("Enter")
    button(page, "done").press("Enter")
    page.get_by_label("Resolution").select_option("duplicate")
    button(page, "Finish").click()
    expect(page.get_by_role("region", name="done").locator("li")).to_have_count(1)
    assert ada.get("issues", issue["id"])["resolution"] == "duplicate"


def test_a_thread_is_whole_and_takes_a_reply_that_only_its_author_edits(page, visit, login):
    ben = login("task", "ben")[1]
    _, [issue] = add_issues(ben, "TALK", {})
    for start in range(0, 120, 20):
        ids = (f"talk{number:011}" for number in range(start, start + 20))
        ben.batch(*(("POST", "comments", {"id": i, "issue": issue["id"], "body": i}) for i in ids))
    visit("task", "ada", f"issues/{issue['id']}")
    button(page, "Show earlier (20)").click()
    texts = page.locator(".message .markdown")
    expect(texts).to_have_text([f"talk{number:011}" for number in range(120)])
    page.get_by_label("Write a comment").fill(f"*Yes* {MARKUP}")
    page.keyboard.press("Control+Enter")
    expect(texts.last).to_have_text(f"Yes {MARKUP}")
    expect(page.locator(".message header").last).to_contain_text("Ada Example")
    expect(page.get_by_label("Write a comment")).to_have_value("")
    button(page, "Edit").press("Enter")
    page.get_by_role("dialog").get_by_role("textbox").fill("No")
    button(page, "Save").click()
    expect(texts.last).to_have_text("No")
    expect(link(page, "Add to Attachments")).to_be_visible()


def test_staff_write_notes_in_a_conversation_and_its_visitor_reads_the_rest(page, visit):
    visit("chat", "ben")
    link(page.get_by_role("navigation"), "Charged twice").click()
    page.get_by_label("Internal note").check()
    page.get_by_label("Write a message").fill("For staff")
    page.reload()
    expect(page.get_by_label("Internal note")).to_be_checked()
    page.get_by_label("Write a message").press("Enter")
    expect(page.locator(".message.marked").last).to_contain_text("For staff")
    visit("chat", "vic")
    link(page.locator("main"), "Charged twice").click()
    page.get_by_label("Attach files").set_input_files(
        {"name": "ride.txt", "mimeType": "text/plain", "buffer": b"Ride"}
    )
    page.get_by_label("Write a message").fill("Thanks")
    page.keyboard.press("Enter")
    expect(page.locator(".message").last).to_contain_text(re.compile("Thanks.*ride"))
    authors = ["Vic Visitor", "Ben Sample", "Vic Visitor"]
    expect(page.locator(".message header strong")).to_have_text(authors)
    expect(page.get_by_label("Internal note")).to_have_count(0)
    expect(link(page, "Edit")).to_have_count(0)
    expect(link(page, "Channels")).to_have_count(0)


def test_an_inbox_is_read_acknowledged_and_archived(page, visit):
    ada = visit("notify", "ada")
    expect(page.locator(".bold .name")).to_have_text(["Receipt screen, second draft"])
    page.locator(".bold .name").click()
    expect(button(page, "Mark unread")).to_be_visible()
    for done, offered in ("Acknowledge", "Archive"), ("Archive", "Move to inbox"):
        button(page, done).click()
        expect(button(page, done)).to_have_count(0)
        expect(button(page, offered)).to_be_visible()
    link(page, "Archived").click()
    expect(cells(page, "Subject")).to_have_text(["Receipt screen, second draft"])
    assert ada.sql("SELECT 1 FROM notification_events WHERE action = 'acknowledge'")
    link(page, "Sent").click()
    link(page, "Welcome").click()
    expect(page.get_by_role("alert")).to_contain_text("No account has the address dora@example.com")


def test_only_an_approver_is_offered_to_decide_a_claim(page, visit):
    visit("account", "ben")
    link(page, "Lunch with a customer").click()
    expect(page.locator(".page-header .actions")).to_have_text("Withdraw")
    expect(page.locator(".preview")).to_contain_text("SAMPLE DOCUMENT")
    page.goto(f"{page.url}/edit")
    expect(page.locator("h1")).to_have_text("Not allowed")
    visit("account", "ben", "bills")
    expect(page.get_by_text("No records yet")).to_be_visible()
    expect(link(page, "New bill")).to_have_count(0)
    ada = visit("account", "ada")
    expect(cells(page, "Claimant")).to_have_text(["Ben Sample"])
    button(page, "Approve").click()
    expect(page.get_by_text("No claim is waiting")).to_be_visible()
    assert ada.get("claims", "claims000000002")["status"] == "approved"


def test_an_employee_sees_pay_with_its_date_and_no_way_to_change_it(page, visit):
    visit("people", "eli")
    link(page, "Eli Intern").click()
    pay = page.locator(".related", has_text="Pay")
    expect(pay).to_contain_text(re.compile(r"€52,000\.00\w{3} \d+, \d{4}"))
    expect(page.locator("main").get_by_role("link", name=re.compile("Add|Edit"))).to_have_count(0)
    expect(page.get_by_role("region", name="HR notes")).to_have_count(0)


def test_a_phone_fits_each_kind_of_page_with_targets_for_a_finger(page, visit):
    page.set_viewport_size({"width": 360, "height": 720})
    page.emulate_media(color_scheme="dark")
    for name, address, part in (
        ("task", "-/view/board", ".lane li"),
        ("task", "issues/issues000000004", ".message"),
        ("chat", "conversations/conversation001", ".message"),
        ("notify", "-/view/inbox", ".records"),
    ):
        visit(name, "ada", address)
        expect(page.locator(part).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, address
        assert page.evaluate(SMALL_TARGETS) == [], address
