"""Documents in the built-in page, in Chromium. Most are as wikicontext declares them."""

import re

import pytest
from playwright.sync_api import expect

from support.browsing import (
    field,
    fits_its_width,
    link,
    lose_next_answer,
    pick,
    press,
    use_a_dark_phone,
    visit,
)
from support.filtered_app import FilteredApp, create

HANDBOOK = "spaces000000001"
RELEASES, ON_CALL, TRAVEL = (f"pages000000000{number}" for number in (1, 2, 3))
MARKUP = '<img src=x onerror="document.title=1"> [a](javascript:alert(1))'


@pytest.fixture
def wiki(bundled):
    return bundled("wikicontext")


def current(wiki, page_id):
    return wiki.ada.get("page_revisions", wiki.ada.get("pages", page_id)["published_revision"])


def write(account, page_id, body, *, publish=True, **values):
    base = account.get("pages", page_id)["published_revision"]
    run = account.create("ingestion_runs", space=HANDBOOK, summary="Edit")
    text = {"run": run["id"], "page": page_id, "base_revision": base, "title": "Page"}
    account.create("page_revisions", body=body, **text | values)
    if publish:
        account.revise(run, status="published")


def new_page(wiki, slug, body, **values):
    page_id = wiki.ada.create("pages", space=HANDBOOK, slug=slug)["id"]
    write(wiki.ada, page_id, body, **values)
    return page_id


def test_a_page_has_working_links_and_citations_and_a_reader_cannot_edit(page, wiki):
    visit(page, wiki, wiki.cleo, "")
    page.get_by_role("link", name="Release process").click()
    press(page, "Source 1")
    expect(page.locator(".sources li")).to_be_focused()
    expect(page.locator(".sources li")).to_contain_text("green.Team meeting minutes · line 1")
    page.locator("article").get_by_role("link", name="On call").click()
    expect(page.locator("h1")).to_have_text("On call")
    expect(page.locator(".side")).to_contain_text("Linked fromRelease process")
    expect(page.get_by_role("link", name="Edit")).to_have_count(0)
    link(page, "Handbook").click()
    pages = page.locator(".related").first
    expect(pages.locator("li")).to_contain_text(["On call", "Release process", "Travel"])
    expect(page.locator("main").get_by_role("link", name="Add")).to_have_count(0)


def test_markdown_is_formatted_markup_stays_text_and_it_all_fits_a_phone(page, wiki):
    table = f"| Day | Who |\n|---|--:|\n| Monday | {'W' * 80} |"
    body = f"## Rota\n\n{table}\n\n{MARKUP}\n\n![logo](https://example.com/a.png)\n\n{'x' * 200}"
    page_id = new_page(wiki, "formats", body)
    use_a_dark_phone(page)
    for address in (f"pages/{page_id}", f"pages/{page_id}/edit"):
        visit(page, wiki, wiki.ben, address)
        article = page.locator("article")
        expect(article.get_by_role("heading")).to_have_text("Rota")
        expect(article.locator("td").first).to_have_text("Monday")
        expect(article).to_contain_text(MARKUP)
        expect(article.locator("img, [href^=javascript]")).to_have_count(0)
        assert fits_its_width(page)


def test_an_edit_is_previewed_and_published_in_one_step_with_its_citations(page, wiki):
    visit(page, wiki, wiki.ben, f"pages/{TRAVEL}")
    page.get_by_role("link", name="Edit").click()
    text = field(page, "Text")
    expect(text).to_have_value(re.compile(r"^Take the train.*\[\^1\]"))
    text.fill(text.input_value() + " See [[nowhere]].")
    expect(page.locator(".rendered .broken")).to_have_text("nowhere")
    press(page, "Publish")
    expect(text).to_have_accessible_description(re.compile("nowhere]] is not a published page"))
    text.fill(text.input_value().replace("[[nowhere]].", ""))
    pick(page, "Link to a page", "on-call")
    expect(text).to_have_value(re.compile(r"\[\[on-call]]$"))
    pick(page, "Cite a passage", "pager")
    expect(page.locator(".rendered .sources li")).to_have_count(2)
    page.reload()
    lose_next_answer(page, "**/api/batch")
    press(page, "Publish")
    expect(page.locator(".document-page .sources q")).to_contain_text(["by train", "The pager"])
    assert len(wiki.ada.sql("SELECT id FROM page_revisions WHERE page = ?", TRAVEL)) == 2


def test_edits_of_different_lines_merge_and_those_of_one_line_conflict(page, wiki):
    facts = {"properties": {"owner": "ops"}}
    page_id = new_page(wiki, "shared", "One\n\nTwo\n\nThree", **facts)
    visit(page, wiki, wiki.ben, f"pages/{page_id}/edit")
    field(page, "Text").fill("Mine\n\nTwo\n\nThree")
    write(wiki.ada, page_id, "One\n\nTwo\n\nHers", **facts)
    press(page, "Publish")
    expect(page.get_by_role("alert")).to_contain_text("Ada Example changed Text")
    expect(field(page, "Text")).to_have_value("Mine\n\nTwo\n\nHers")
    write(wiki.ada, page_id, "Hers too\n\nTwo\n\nHers", **facts)
    press(page, "Publish")
    expect(page.locator(".theirs")).to_contain_text("Hers too")
    press(page, "Keep mine")
    press(page, "Publish")
    expect(page.locator(".document-page article")).to_have_text("MineTwoHers")
    assert current(wiki, page_id)["properties"] == {"owner": "ops"}


def test_a_text_with_more_citations_than_a_batch_holds_keeps_them_all(page, wiki):
    page_id = wiki.ada.create("pages", space=HANDBOOK, slug="cited")["id"]
    run = wiki.ada.create("ingestion_runs", space=HANDBOOK, summary="Cite")
    body = " ".join(f"[^{number}]" for number in range(1, 51))
    text = wiki.ada.create("page_revisions", run=run["id"], page=page_id, title="Cited", body=body)
    cite = {"page_revision": text["id"], "passage": "passages0000001"}
    wiki.ada.batch(*(("POST", "citations", cite | {"marker": n}) for n in range(1, 51)))
    wiki.ada.revise(run, status="published")
    visit(page, wiki, wiki.ben, f"pages/{page_id}/edit")
    field(page, "Text").fill(body.removesuffix("[^50]"))
    press(page, "Publish")
    expect(page.locator(".document-page .sources li")).to_have_count(49)


def test_a_newcomer_makes_a_space_and_its_first_page_in_one_form(page, wiki):
    visit(page, wiki, wiki.account("newcomer"), "pages")
    page.get_by_role("link", name="New page").click()
    field(page, "Title").fill("Café notes")
    expect(field(page, "Slug")).to_have_value("cafe-notes")
    field(page, "Text").fill("**Strong** coffee")
    press(page, "New space")
    field(page.get_by_role("dialog"), "Name").fill("Kitchen")
    page.keyboard.press("Enter")
    expect(page.locator(".pick")).to_contain_text("Kitchen")
    press(page, "Publish")
    expect(page.locator(".document-page article strong")).to_have_text("Strong")


def test_search_finds_only_current_text(page, wiki):
    page_id = new_page(wiki, "animals", "The old zebra", title="Animals")
    write(wiki.ada, page_id, "Three giraffes", title="Animals")
    write(wiki.ada, page_id, "A drafted okapi", publish=False)
    visit(page, wiki, wiki.cleo, "pages?q=zebra+okapi")
    expect(page.get_by_text("Nothing matches")).to_be_visible()
    page.get_by_label("Search").fill("girafes")
    expect(page.locator(".library li")).to_have_text(["AnimalsHandbookThree giraffes"])


def test_a_member_who_is_added_with_active_unticked_cannot_read(page, wiki):
    outsider = wiki.account("outsider")
    visit(page, wiki, wiki.ada, f"space_members/-/new?where=space&is={HANDBOOK}")
    field(page, "Account").fill(outsider.email)
    expect(field(page, "Active")).to_be_checked()
    field(page, "Active").uncheck()
    press(page, "Create")
    expect(page.locator(".toast")).to_have_text("Created")
    assert outsider.sql("SELECT id FROM pages") == []


def test_a_document_without_versions_is_read_found_and_edited_in_the_ordinary_form(page, tmp_path):
    pages = {"version": 1, "documents": {"notes": {"text": "body", "slug": "title"}}}
    with FilteredApp(tmp_path, files={"pages.json": pages}) as app:
        alice = app.newcomer()
        create(alice, title="Stock", body="Bones")
        create(alice, title="Soup", body="**Crème** and [[Stock]]")
        visit(page, app, alice, "notes?q=creme")
        expect(page.locator(".library h3")).to_have_text(["Soup"])
        link(page, "Soup").click()
        expect(page.locator("article strong")).to_have_text("Crème")
        link(page.locator("article"), "Stock").click()
        expect(page.locator("h1")).to_have_text("Stock")
        link(page, "Edit").click()
        field(page, "Body").fill("# Roast\n\nthe bones")
        press(page, "Save")
        expect(page.locator("article h2")).to_have_text("Roast")
