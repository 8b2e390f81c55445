from contextlib import ExitStack, contextmanager
from functools import cache

import pytest

from support.browsing import SampleApp, chromium_tab, tab_with_viewers
from support.filtered_app import FilteredApp
from support.mailbox import mailbox

FORGET_DRAFTS = """() => {
    const drafts = Object.keys(localStorage).filter((key) => key.startsWith("pcx.draft"));
    for (const key of drafts) localStorage.removeItem(key);
}"""


@pytest.fixture(scope="module")
def filtered_app(tmp_path_factory):
    with FilteredApp(tmp_path_factory.mktemp("pages")) as worker:
        yield worker


@pytest.fixture(scope="module")
def mail():
    with mailbox() as box:
        yield box


@pytest.fixture(scope="module")
def mailing_app(tmp_path_factory, mail):
    """A filtered app that sends mail, on a port that its links name."""
    app = FilteredApp(tmp_path_factory.mktemp("mailing"))
    app.env |= mail.environment
    with app:
        settings = {"meta": {"appURL": app.url}}
        app.superuser().patch("/api/settings", json=settings).raise_for_status()
        yield app


@pytest.fixture(scope="module")
def bundled(tmp_path_factory):
    """Gives a bundled app with its sample data, which a module starts once."""
    with ExitStack() as running:

        @cache
        def start(name):
            app = SampleApp(name, tmp_path_factory)
            running.callback(app.stop)
            return app

        yield start


@pytest.fixture(scope="module")
def tab():
    """One tab for all tests, since a new one costs more than most of them."""
    with chromium_tab() as opened:
        yield opened


@pytest.fixture
def page(tab):
    with watched(tab):
        yield tab


@pytest.fixture
def page_with_viewers(tab):
    with tab_with_viewers(tab) as other, watched(other):
        yield other


@contextmanager
def watched(tab):
    """An uncaught error, a policy breach or an outside request fails the test."""
    problems = []

    def on_console(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            problems.append(message.text)

    def on_failure(request):
        # No other host resolves, so each outside request fails.
        if not request.url.startswith(("http://127.0.0.1:", "blob:")):
            problems.append(request.url)

    def on_error(error):
        problems.append(error)

    listeners = {"console": on_console, "requestfailed": on_failure, "pageerror": on_error}
    for event, listener in listeners.items():
        tab.on(event, listener)
    tab.set_viewport_size({"width": 1280, "height": 800})
    tab.emulate_media(color_scheme="light")
    yield
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    if tab.url.startswith("http"):
        tab.evaluate(FORGET_DRAFTS)
    assert problems == []
