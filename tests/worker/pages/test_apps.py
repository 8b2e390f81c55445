"""What each bundled app needs of the page, in Chromium. Tasks and the wiki have other modules."""

import io
import re

import pytest
from PIL import Image
from playwright.sync_api import expect

from support.browsing import (
    SampleApp,
    button,
    cells,
    field,
    fits_its_width,
    link,
    pick,
    press,
    too_small_for_a_finger,
    type_in,
    use_a_dark_phone,
    visit,
)
from support.worker import wait_for


@pytest.fixture(scope="module")
def chat(tmp_path_factory, mail):
    running = SampleApp("chatcontext", tmp_path_factory, mail.environment)
    yield running
    running.stop()


@pytest.fixture
def notify(bundled):
    return bundled("notifycontext")


@pytest.fixture
def books(bundled):
    return bundled("accountcontext")


@pytest.fixture
def people(bundled):
    return bundled("peoplecontext")


def test_a_stranger_signs_in_with_a_mailed_code_and_asks_for_support(page, chat, mail):
    visit(page, chat, None)
    press(page, "Email me a code instead")
    type_in(page, "stranger@example.com")
    expect(page.get_by_label("Code")).to_be_focused()
    type_in(page, "1")
    expect(page.get_by_role("alert")).to_contain_text("Invalid or expired")
    type_in(page, f" {mail.take_code('stranger@example.com')} ")
    expect(page.locator(".account")).to_contain_text("stranger@example.com")
    link(page, "New conversation").click()
    expect(page.locator("form label:visible")).to_have_text(["Title"])
    type_in(page, "My bike")
    expect(page.locator("dl")).to_contain_text("Kindsupport")


def test_only_staff_are_offered_to_mention_and_a_conversation_fits_a_phone(page, chat):
    chat.account("lurker", name="Ada Lurker")
    use_a_dark_phone(page)
    visit(page, chat, chat.ben, "conversations/conversation001")
    expect(page.locator(".message").first).to_be_visible()
    assert fits_its_width(page)
    assert too_small_for_a_finger(page) == []
    field(page, "Mention").press("ArrowDown")
    expect(page.get_by_role("option")).to_have_text(["Ada Example", "Ben Sample you", "Cleo Demo"])


def test_a_picker_tells_two_channels_of_one_name_apart(page, chat):
    for kind in ("public", "private"):
        chat.ben.create("conversations", title="plans", kind=kind)
    visit(page, chat, chat.ben, "messages/-/new")
    field(page, "Conversation").fill("plans")
    for kind in ("public", "private"):
        expect(page.get_by_role("option", name=f"plans {kind}")).to_be_visible()


def test_who_leaves_a_private_channel_is_no_longer_among_its_members(page, chat):
    channel = chat.ada.create("conversations", title="party", kind="private", invited=[chat.ben.id])
    visit(page, chat, chat.ben, f"conversations/{channel['id']}")
    expect(page.locator(".related li")).to_have_count(2)
    press(page, "Leave")
    press(page.get_by_role("dialog"), "Leave")
    expect(page.get_by_text("There is no such record")).to_be_visible()
    visit(page, chat, chat.ada, f"conversations/{channel['id']}")
    expect(page.locator(".related li")).to_have_text(["Ada Example"])


def test_staff_write_notes_in_a_conversation_and_its_visitor_reads_the_rest(page, chat):
    visit(page, chat, chat.ben)
    link(page.get_by_role("navigation"), "Charged twice").click()
    page.get_by_label("Internal note").check()
    page.get_by_label("Write a message").fill("For staff")
    page.reload()
    expect(page.get_by_label("Internal note")).to_be_checked()
    page.get_by_label("Write a message").press("Enter")
    expect(page.locator(".message.marked").last).to_contain_text("For staff")
    visit(page, chat, chat.vic)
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


def test_an_inbox_is_read_acknowledged_and_archived(page, notify):
    use_a_dark_phone(page)
    visit(page, notify, notify.ada)
    expect(page.locator(".bold .name")).to_have_text(["Receipt screen, second draft"])
    assert fits_its_width(page)
    assert too_small_for_a_finger(page) == []
    page.set_viewport_size({"width": 1280, "height": 800})
    page.locator(".bold .name").click()
    expect(button(page, "Mark unread")).to_be_visible()
    for done, offered in ("Acknowledge", "Archive"), ("Archive", "Move to inbox"):
        button(page, done).click()
        expect(button(page, done)).to_have_count(0)
        expect(button(page, offered)).to_be_visible()
    link(page, "Archived").click()
    expect(cells(page, "Subject")).to_have_text(["Receipt screen, second draft"])
    assert notify.ada.sql("SELECT 1 FROM notification_events WHERE action = 'acknowledge'")
    link(page, "Sent").click()
    link(page, "Welcome").click()
    expect(page.get_by_role("alert")).to_contain_text("No account has the address dora@example.com")


def test_recipients_are_picked_and_an_address_with_no_account_is_pointed_out(page, notify):
    visit(page, notify, notify.ada, "notifications/-/new")
    field(page, "Subject").fill("Lunch")
    press(page, "Create")
    expect(field(page, "To")).to_have_accessible_description(re.compile("^Cannot be blank"))
    to = page.locator(".picker").first
    to.get_by_role("combobox").fill("ben")
    to.get_by_role("option", name="Ben Sample").click()
    to.get_by_role("combobox").fill("Cleo@example.com, clio@example.com")
    page.keyboard.press("Enter")
    expect(to.locator(".pick")).to_contain_text(["Ben Sample", "Cleo Demo", "no account"])
    expect(to).to_contain_text("No account has the address clio@example.com.")
    field(page, "Subject").press("Enter")
    expect(page.locator("h1")).to_have_text("Lunch")
    sent = notify.ada.sql(
        "SELECT recipient || email AS whom FROM notification_recipients "
        "WHERE notification = (SELECT id FROM notifications WHERE subject = 'Lunch')"
    )
    assert {row["whom"] for row in sent} == {notify.ben.id, notify.cleo.id, "clio@example.com"}


def test_a_notification_lists_its_recipients_and_takes_one_rating_from_each(page, notify):
    sent = notify.ada.create("notifications", subject="Hello", recipients=["new@example.com"])
    visit(page, notify, notify.ada, f"notifications/{sent['id']}")
    link(page, "Add to Feedback").click()
    field(page, "Rating").select_option("noise")
    press(page, "Create")
    link(page.locator("dl"), "Hello").click()
    expect(page.locator(".related li")).to_have_text(["new@example.comno account", "noise"])
    expect(link(page, "Add to Feedback")).to_have_count(0)


def test_only_an_app_that_takes_addresses_looks_them_up_and_only_for_accounts(books, notify):
    def status(caller):
        return caller.request("POST", "/api/context/address", json={"email": "a@b.c"}).status_code

    assert [status(notify.ada), status(notify.guest)] == [200, 401]
    assert status(books.ada) in (404, 405)


def test_only_an_approver_is_offered_to_decide_a_claim(page, books):
    visit(page, books, books.ben)
    expect(page.locator("h1")).to_have_text("My claims")
    link(page, "Lunch with a customer").click()
    expect(page.locator(".page-header .actions")).to_have_text("Withdraw")
    expect(page.locator(".preview")).to_contain_text("SAMPLE DOCUMENT")
    page.goto(f"{page.url}/edit")
    expect(page.locator("h1")).to_have_text("Not allowed")
    visit(page, books, books.ben, "claims/claims000000001")
    expect(page.locator("dl").first).to_contain_text("Decided byNot visible to you")
    visit(page, books, books.ben, "bills")
    expect(page.get_by_text("No records yet")).to_be_visible()
    expect(link(page, "New bill")).to_have_count(0)
    visit(page, books, books.ada)
    expect(cells(page, "Claimant")).to_have_text(["Ben Sample"])
    button(page, "Approve").click()
    expect(page.get_by_text("No claim is waiting")).to_be_visible()
    assert books.ada.get("claims", "claims000000002")["status"] == "approved"


def test_an_error_appears_once_at_its_field_with_amounts_as_money(page, books):
    visit(page, books, books.ada, "bills/-/new")
    pick(page, "Supplier", "Example Hosting")
    typed = {"Number": "1", "Net": "100", "Tax": "21.5", "Gross": "120", "Currency": "eur"}
    for label, text in (typed | {"Issued on": "2030-01-02"}).items():
        field(page, label).fill(text)
    press(page, "Create")
    expect(field(page, "Gross")).to_be_focused()
    expect(page.get_by_text("Net plus tax is")).to_have_text(["Net plus tax is €121.50."])
    expect(page.locator("form")).not_to_contain_text("minor")


def test_a_receipt_is_previewed_and_uploaded_from_the_claim_form(page, books):
    picture = io.BytesIO()
    Image.new("RGB", (240, 120), "teal").save(picture, "JPEG")
    file = {"name": "taxi.jpg", "mimeType": "image/jpeg", "buffer": picture.getvalue()}
    visit(page, books, books.ben, "claims/-/new")
    expect(field(page, "Currency")).to_have_value("EUR")
    typed = {"Title": "Cab", "Amount": "12500.50", "Spent on": "2030-01-01"}
    for label, text in typed.items():
        field(page, label).fill(text)
    page.locator("input[type=file]").set_input_files(file)
    expect(page.get_by_alt_text("Preview of taxi.jpg")).to_have_js_property("naturalWidth", 240)
    field(page, "Status").select_option("submitted")
    press(page, "Create")
    expect(page.locator("dl").first).to_contain_text("Jan 1, 2030")
    assert books.ben.sql(
        "SELECT amount_minor, spent_on, d.title FROM claims c "
        "JOIN documents d ON d.id = document WHERE c.title = 'Cab'"
    ) == [{"amount_minor": 1250050, "spent_on": "2030-01-01 00:00:00.000Z", "title": "taxi.jpg"}]


def test_a_pdf_receipt_opens_in_the_browsers_viewer(page_with_viewers, books):
    pdf = io.BytesIO()
    Image.new("RGB", (240, 120), "teal").save(pdf, "PDF")
    receipt = books.ben.upload("documents", title="Hotel", file=("hotel.pdf", pdf.getvalue()))
    terms = {"amount_minor": 1, "currency": "EUR", "spent_on": "2030-01-02"}
    claim = books.ben.create("claims", title="Hotel", document=receipt["id"], **terms)
    visit(page_with_viewers, books, books.ben, f"claims/{claim['id']}")
    viewer = page_with_viewers.locator(".preview iframe")

    def shows_the_receipt():
        colours = Image.open(io.BytesIO(viewer.screenshot())).convert("RGB").getcolors(1 << 20)
        return max(colours)[1] == pytest.approx((0, 128, 128), abs=3)

    wait_for(shows_the_receipt)


def test_an_employee_sees_pay_with_its_date_and_no_way_to_change_it(page, people):
    visit(page, people, people.eli)
    link(page, "Eli Intern").click()
    pay = page.locator(".related", has_text="Pay")
    expect(pay).to_contain_text(re.compile(r"€52,000\.00\w{3} \d+, \d{4}"))
    expect(page.locator("main").get_by_role("link", name=re.compile("Add|Edit"))).to_have_count(0)
    expect(page.get_by_role("region", name="HR notes")).to_have_count(0)


def test_two_edits_of_one_salary_conflict_although_it_has_no_revision(page, people):
    hr = people.ada
    [pay, *_] = hr.sql("SELECT id FROM compensation WHERE currency = 'EUR'")
    visit(page, people, hr, f"compensation/{pay['id']}/edit")
    page.get_by_label("salary").fill("70,000.50")
    hr.update("compensation", pay["id"], annual_salary_minor=8_000_000)
    press(page, "Save")
    expect(page.locator(".theirs")).to_have_text("€80,000.00")
    press(page, "Keep mine")
    press(page, "Save")
    expect(page.locator("dl").first).to_contain_text("€70,000.50")


def test_add_is_not_offered_where_the_only_record_exists(page, people):
    employee = people.ada.create("employees", name="New Hire")
    visit(page, people, people.ada, f"employees/{employee['id']}")
    link(page, "Add to Personal details").click()
    field(page, "Phone").fill("555 0100")
    press(page, "Create")
    link(page.locator("dl"), "New Hire").click()
    expect(page.locator(".related")).to_contain_text("555 0100")
    expect(link(page, "Add to Pay")).to_be_visible()
    expect(link(page, "Add to Personal details")).to_have_count(0)


def test_an_amount_takes_its_currency_through_a_relation(page, bundled):
    fund = bundled("raisecontext")
    fund.ada.create("rounds", name="Tokyo", target_minor=1, currency="JPY")
    visit(page, fund, fund.ada)
    lane = page.get_by_role("region", name="diligence")
    expect(lane.locator("li")).to_contain_text("€400,000.00")
    expect(lane.locator(".total")).to_have_text("€400,000.00")
    link(page, "New opportunity").click()
    pick(page, "Organization", "Sample Capital")
    field(page, "Expected").fill("5000")
    for name, amount in ("Seed", "€5,000.00"), ("Tokyo", "¥5,000"):
        pick(page, "Round", name)
        expect(page.locator("output")).to_have_text(amount)
    field(page, "Stage").select_option("diligence")
    press(page, "Create")
    expect(page.locator("dl").first).to_contain_text("¥5,000")
    link(page.get_by_role("navigation"), "Pipeline").click()
    expect(lane.locator(".total")).to_have_text("€400,000.00 + ¥5,000")
    link(page, "Commitments").click()
    expect(cells(page, "Amount")).to_contain_text(["€400,000.00"])


def test_stages_keep_their_pipelines_order_and_namesakes_are_told_apart(page, bundled):
    deals = bundled("dealcontext")
    stages = [row["name"] for row in deals.ada.sql("SELECT name FROM stages ORDER BY position")]
    visit(page, deals, deals.ada)
    expect(page.locator(".lane h2")).to_have_text(stages)
    visit(page, deals, deals.ada, "deals?sort=stage")
    expect(cells(page, "Stage").first).to_be_visible()
    listed = cells(page, "Stage").all_text_contents()
    assert listed == sorted(listed, key=stages.index) != sorted(listed)

    pipeline = deals.ada.create("pipelines", name="Renewals")
    deals.ada.create("stages", pipeline=pipeline["id"], name="Demo", position=1)
    link(page, "New deal").click()
    field(page, "Stage").fill("demo")
    expect(page.get_by_role("listbox").get_by_role("option")).to_have_count(2)
    expect(page.get_by_role("option", name="Demo Renewals")).to_be_visible()
    link(page, "Cancel").click()
    expect(page.locator("h1")).to_have_text("Deals")
    assert page.url.endswith("?sort=stage")


def test_a_trace_shows_as_a_waterfall(page, bundled):
    observe = bundled("observecontext")
    account = observe.account("tracer")
    trace = {"version": 1, "request_id": "a" * 32, "method": "POST", "route": "/api/batch"}
    trace |= {"started_at": "2030-01-02T03:04:05Z", "status": 200}
    trace["operation"] = account.create("operations", client_key="key")["id"]
    spans = [
        {"name": "commit", "offset_ms": 10, "duration_ms": 5},
        {"name": "hook", "offset_ms": 5, "duration_ms": 10},
    ]
    served = account.create("traces", **trace, service="tasks", duration_ms=16, spans=spans)
    account.create("traces", **trace, service="pcx", duration_ms=20)
    visit(page, observe, account, f"traces/{served['id']}")
    steps = ["pcx · POST 200", "tasks · POST 200", "hook", "commit"]
    expect(page.locator(".waterfall .step")).to_have_text(steps)
    whole, *_, commit = (bar.bounding_box() for bar in page.locator(".bar").all())
    assert commit["width"] / whole["width"] == pytest.approx(0.25, abs=0.01)
    assert (commit["x"] - whole["x"]) / whole["width"] == pytest.approx(0.5, abs=0.01)
