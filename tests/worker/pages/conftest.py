import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support.filtered_app import FilteredApp

PATIENCE_MS = 60_000
OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="module")
def browser():
    """For one module only: Playwright keeps an asyncio loop running on this thread."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "these tests need Chromium on PATH"
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def filtered_app(tmp_path_factory):
    with FilteredApp(tmp_path_factory.mktemp("pages")) as worker:
        yield worker


@pytest.fixture(scope="module")
def tab(browser):
    """One tab for all tests, since a new one costs more than most of them."""
    context = browser.new_context(locale="en-US", timezone_id="America/Los_Angeles")
    context.set_default_timeout(PATIENCE_MS)
    return context.new_page()


@pytest.fixture
def page(tab, filtered_app):
    """Signed out. An uncaught error, a policy breach or an outside request fails the test."""
    problems = []

    def on_console(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            problems.append(message.text)

    def on_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "blob:")):
            problems.append(request.url)

    def on_error(error):
        problems.append(error)

    listeners = {"console": on_console, "request": on_request, "pageerror": on_error}
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.set_viewport_size({"width": 1280, "height": 800})
    tab.emulate_media(color_scheme="light")
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    tab.goto(f"{filtered_app.url}/api/health")
    tab.evaluate("localStorage.clear()")
    assert problems == []
