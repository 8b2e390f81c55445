"""Lists, boards and threads, as taskcontext declares them, in Chromium."""

import pytest
from playwright.sync_api import expect

from support.browsing import (
    MARKUP,
    button,
    cells,
    fits_its_width,
    link,
    too_small_for_a_finger,
    use_a_dark_phone,
    visit,
)


@pytest.fixture
def tasks(bundled):
    return bundled("taskcontext")


def add_issues(account, key, *each):
    project = account.create("projects", key=key, name=key)["id"]
    made = []
    for start in range(0, len(each), 20):
        bodies = [{"project": project, "title": "Work"} | one for one in each[start : start + 20]]
        made += account.batch(*(("POST", "issues", body) for body in bodies))
    return project, made


def test_a_list_sorts_in_natural_and_declared_order_and_back_keeps_the_place(page, tasks):
    ranks = ["low", "medium", "high", "urgent"]
    each = [{"priority": ranks[number % 4]} for number in range(40)]
    project, _ = add_issues(tasks.ada, "SORT", *each)
    visit(page, tasks, tasks.ada, f"issues?f.project={project}&sort=-priority")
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


def test_filters_and_search_are_kept_in_the_address(page, tasks):
    ada = tasks.ada
    project, _ = add_issues(
        ada,
        "FIND",
        {"title": "Crème brûlée", "assignee": ada.id, "due_date": "2030-01-02"},
        {"title": "Started", "assignee": ada.id, "status": "in_progress"},
        {"title": "Nobody's"},
    )
    visit(page, tasks, tasks.ada, f"issues?f.project={project}&sort=key")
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


def test_a_card_moves_by_dragging_or_by_keyboard_and_asks_what_its_lane_needs(page, tasks):
    project, [issue] = add_issues(tasks.ada, "MOVE", {})
    visit(page, tasks, tasks.ada, f"-/view/board?f.project={project}")
    lane = page.get_by_role("region", name="in review")
    page.locator(".lane li").drag_to(lane, source_position={"x": 5, "y": 5})
    expect(lane.locator("li")).to_have_count(1)
    page.get_by_label("Move MOVE-1").press("Enter")
    button(page, "done").press("Enter")
    page.get_by_label("Resolution").select_option("duplicate")
    button(page, "Finish").click()
    expect(page.get_by_role("region", name="done").locator("li")).to_have_count(1)
    assert tasks.ada.get("issues", issue["id"])["resolution"] == "duplicate"


def test_a_thread_is_whole_and_takes_a_reply_that_only_its_author_edits(page, tasks):
    ben = tasks.ben
    _, [issue] = add_issues(ben, "TALK", {})
    for start in range(0, 120, 20):
        ids = (f"talk{number:011}" for number in range(start, start + 20))
        ben.batch(*(("POST", "comments", {"id": i, "issue": issue["id"], "body": i}) for i in ids))
    visit(page, tasks, tasks.ada, f"issues/{issue['id']}")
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


@pytest.mark.parametrize(
    ("address", "part"), [("-/view/board", ".lane li"), ("issues/issues000000004", ".message")]
)
def test_a_phone_fits_a_board_and_a_thread_with_targets_for_a_finger(page, tasks, address, part):
    use_a_dark_phone(page)
    visit(page, tasks, tasks.ada, address)
    expect(page.locator(part).first).to_be_visible()
    assert fits_its_width(page)
    assert too_small_for_a_finger(page) == []
