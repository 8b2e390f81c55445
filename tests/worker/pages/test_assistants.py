"""The Assistants page, history in words and undo, in Chromium."""

import itertools
import re

import pytest
from playwright.sync_api import expect

from pcx_worker.sdk.testing import Client, start_app  # noqa: F401
from support.browsing import (
    MARKUP,
    button,
    enter,
    fits_its_width,
    use_a_dark_phone,
    visit,
)
from support.filtered_app import create, rows
from support.grants import GRANTS, grant, works
from support.worker import ROOT

_numbers = itertools.count(1)


@pytest.fixture(scope="module")
def tasks(start_app):  # noqa: F811
    return start_app(ROOT / "apps/taskcontext")


@pytest.fixture
def ann(tasks):
    """A new account with a project of its own, whose first issue is `ann.issue`."""
    number = next(_numbers)
    ann = tasks.account(f"ann{number}", name="Ann Sample")
    project = ann.create("projects", key=f"P{number}", name="Rider app")
    ann.issue = ann.create("issues", project=project["id"], title="Map", priority="low")
    return ann


@pytest.fixture
def helper(ann):
    made = ann.call("POST", GRANTS, json={"label": "Triage", "scopes": ["write"]})
    return Client(ann.http, id=made["id"], token=made["token"])


def deeds(within):
    return within.locator(".deeds > li:visible")


def test_a_token_is_made_used_and_revoked_by_keyboard(page, tasks, ann):
    visit(page, tasks, ann, "-/assistants")
    expect(page.locator(".copyable code").first).to_have_text(f"{tasks.url}/mcp")
    page.get_by_text("Claude Code", exact=True).press("Enter")
    command = f"claude mcp add --transport http taskcontext {tasks.url}/mcp"
    expect(page.get_by_text(command)).to_be_visible()

    enter(page, "Make a token")
    dialog = page.get_by_role("dialog")
    page.keyboard.insert_text(MARKUP)
    for key in ("Tab", "ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(dialog.get_by_role("alert")).to_have_text("Choose at least one table.")
    dialog.get_by_label("Comments").press("Space")
    page.keyboard.press("Enter")
    token = dialog.locator(".copyable code").first.text_content()
    assert works(ann.http, token)
    enter(page, "Done")

    [made] = ann.call("GET", GRANTS)["items"]
    assert (made["label"], made["scopes"]) == (MARKUP, ["read", "write:comments"])
    page.reload()
    expect(page.locator(".grant")).to_contain_text(f"{MARKUP}May change CommentsLast used")
    assert token not in page.content()
    enter(page, f"Revoke {MARKUP}")
    enter(dialog, "Revoke")
    expect(page.get_by_text("Revoked or expired (1)")).to_be_visible()
    assert not works(ann.http, token)


def test_a_change_is_told_in_words_previewed_and_undone(page, tasks, ann, helper):
    key, bob = ann.issue["key"], tasks.account("bob", name="Bob Sample")
    changed = helper.revise(ann.issue, priority="high")
    changed = helper.revise(changed, assignee=bob.id, title=MARKUP)
    visit(page, tasks, ann, "-/assistants")
    page.get_by_role("link", name="Triage").click()
    expect(deeds(page)).to_have_text(
        [
            f"{key}: title from Map to {MARKUP}; assignee set to Bob Sample",
            f"{key}: priority from low to high",
        ]
    )

    button(page, "Undo…").last.press("Enter")
    dialog = page.get_by_role("dialog")
    expect(deeds(dialog)).to_have_text([f"{key}: priority back to low"])
    assert ann.get("issues", changed["id"]) == changed
    enter(dialog, "Undo")
    expect(page.locator(".change").last).to_contain_text("Undone")
    now = ann.get("issues", changed["id"])
    assert (now["priority"], now["assignee"]) == ("low", bob.id)


def test_conflicts_are_named_and_the_rest_is_undone_on_a_phone(page, tasks, ann, helper):
    key = ann.issue["key"]
    changed = helper.revise(helper.revise(ann.issue, priority="medium"), priority="high")
    changed = helper.revise(changed, title="Atlas")
    added = helper.create("issues", project=ann.issue["project"], title="Spam")
    ann.revise(changed, priority="urgent")
    use_a_dark_phone(page)
    visit(page, tasks, ann, "-/assistants")
    expect(page.locator(".grant")).to_be_visible()
    assert page.locator(".grant").bounding_box()["width"] > 300
    page.get_by_role("link", name="Triage").click()
    page.get_by_label("Undo everything since").fill("2020-01-01T00:00")
    page.keyboard.press("Enter")
    dialog = page.get_by_role("dialog")
    expect(deeds(dialog)).to_have_text(
        [
            f"{key}: priority changed again since",
            f"{added['key']} in Issues: will be deleted",
            f"{key}: title back to Map",
        ]
    )
    assert fits_its_width(page)
    button(dialog, "Undo the rest").click()
    expect(page.get_by_text("Undone", exact=True).and_(page.locator(".badge"))).to_have_count(2)
    expect(deeds(page).first).to_have_text(f"{added['key']} in Issues: created")
    left = ann.sql("SELECT title, priority FROM issues WHERE project = ?", ann.issue["project"])
    assert left == [{"title": "Map", "priority": "urgent"}]


def test_an_undo_does_only_what_was_previewed(page, tasks, ann, helper):
    changed = helper.revise(helper.revise(ann.issue, priority="high"), title="Atlas")
    visit(page, tasks, ann, f"-/assistants/{helper.id}")
    page.get_by_label("Undo everything since").fill("2020-01-01T00:00")
    button(page, "Preview").click()
    dialog = page.get_by_role("dialog")
    expect(deeds(dialog)).to_have_count(2)
    ann.revise(changed, title="Mine")
    button(dialog, "Undo").click()
    expect(dialog).to_contain_text("Nothing was undone: something changed meanwhile.")
    expect(button(dialog, "Undo the rest")).to_be_visible()
    helper.revise(ann.get("issues", changed["id"]), description="Later")
    button(dialog, "Undo the rest").click()
    expect(dialog).to_have_count(0)
    now = ann.get("issues", changed["id"])
    assert (now["title"], now["priority"], now["description"]) == ("Mine", "low", "Later")


def test_a_records_history_names_who_changed_what_and_stays_current(page, tasks, ann, helper):
    changed = helper.revise(ann.issue, priority="high")
    ann.call("DELETE", f"{GRANTS}/{helper.id}")
    visit(page, tasks, ann, f"issues/{changed['id']}")
    history = page.locator(".history")
    history.locator("summary").press("Enter")
    expect(deeds(history)).to_have_text(["priority from low to high", "created"])
    tasks.account("bob", name="Bob Sample").revise(changed, title="Atlas")
    expect(deeds(history).first).to_have_text("title changed")
    who = [re.compile(f"^{name} · ") for name in ("Bob Sample", "You, through Triage", "You")]
    expect(history.locator(".help")).to_have_text(who)
    expect(button(history, "Undo…")).to_have_count(2)


def test_every_kind_of_value_has_words_and_a_deleted_record_returns(page, filtered_app):
    alice = filtered_app.newcomer()
    folder = create(alice, "folders", name="Recipes")
    note = create(alice, title="Soup", body="Hot", cost_minor=500, currency="EUR")
    helper, path = (
        grant(filtered_app, alice, "write"),
        f"/api/collections/notes/records/{note['id']}",
    )
    values = {"folder": folder["id"], "tags": ["home", "idea"], "pinned": True, "body": ""}
    helper.patch(path, json=values | {"details": {"a": 1}, "cost_minor": 1250}).raise_for_status()
    visit(page, filtered_app, alice, f"-/assistants/{helper.id}")
    expect(deeds(page)).to_have_text(
        "Soup: body cleared (was Hot); folder set to Recipes; tags set to home, idea; "
        'pinned from No to Yes; details set to {"a":1}; cost from €5.00 to €12.50'
    )
    helper.delete(path).raise_for_status()
    expect(deeds(page).first).to_have_text("Soup in Notes: deleted")
    button(page, "Undo…").first.click()
    expect(deeds(page.get_by_role("dialog"))).to_have_text("Soup in Notes: will be restored")
    button(page, "Undo").click()
    expect(page.locator(".change").first).to_contain_text("Undone")
    assert rows(alice, "SELECT title FROM notes") == [["Soup"]]
