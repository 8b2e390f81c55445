"""Chromium, and the steps that the browser tests share."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from pcx_worker.sdk.testing import RunningApp
from support.worker import ROOT

PATIENCE_MS = 60_000
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
_TOKEN_KEY = "pcx.token.v1:/"
_STORE = "([key, token]) => token ? localStorage.setItem(key, token) : delete localStorage[key]"
_WHOLE_BROWSERS = ["chromium", "chromium-browser"]
# Chromium reads only the last --disable-features, so this repeats some of Playwright's. The rest
# would draw an address bar that nobody sees, or start a process ahead of each page.
_UNUSED_FEATURES = """
    HttpsUpgrades MediaRouter NetworkTimeServiceQuerying OptimizationHints PaintHolding Translate
    InitialWebUI WebUIOmniboxPopup WebUIOmniboxAimPopup WebUIReloadButton
    RenderDocument SpareRendererForSitePerProcess
"""
_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    f"--disable-features={','.join(_UNUSED_FEATURES.split())}",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_SMALL_TARGETS = """() =>
  [...document.querySelectorAll("button:not(.link), .button, select, nav a")]
  .filter((each) => each.checkVisibility() && each.getBoundingClientRect().height < 44)
  .map((each) => each.outerHTML)"""


@contextmanager
def chromium_tab():
    """A tab in New York that reaches only loopback.

    Keep it for one module at most: Playwright keeps an asyncio loop running on this thread.
    """
    expect.set_options(timeout=PATIENCE_MS)
    # The headless shell is Chromium's engine without the browser around it, and costs less.
    with (
        sync_playwright() as playwright,
        _tab(playwright.chromium, ["chromium-headless-shell", *_WHOLE_BROWSERS]) as tab,
    ):
        yield tab


def tab_with_viewers(beside):
    """A tab in a second browser: the whole of Chromium, which can show a PDF."""
    return _tab(beside.context.browser.browser_type, _WHOLE_BROWSERS)


@contextmanager
def _tab(launcher, programs):
    program = next(filter(None, map(shutil.which, programs)), None)
    assert program, "these tests need Chromium on PATH"
    with launcher.launch(executable_path=program, args=_FLAGS) as browser:
        context = browser.new_context(locale="en-US", timezone_id="America/New_York")
        context.set_default_timeout(PATIENCE_MS)
        yield context.new_page()


class SampleApp(RunningApp):
    """A bundled app with its sample data, whose accounts are attributes such as `ada`."""

    def __init__(self, name, tmp_path_factory, env=None):
        data_dir = tmp_path_factory.mktemp(name) / "pb_data"
        env = {"PYTHONDONTWRITEBYTECODE": "1", **(env or {})}
        super().__init__(ROOT / "apps" / name, data_dir, sample=True, env=env)
        for login in self.sample["accounts"]:
            setattr(
                self, login["email"].split("@")[0], self.login(login["email"], login["password"])
            )


def visit(page, app, account, address=""):
    """Opens an address as an account, or signed out.

    Loading the page is the dearest step of most tests. So if the account has it open already, this
    follows a link instead.
    """
    token = account.token if account else None
    if token and getattr(page, "open_as", None) == token and _is_signed_in(page, app):
        _leave_the_view(page)
    else:
        page.goto(f"{app.url}/api/health")
        page.evaluate(_STORE, [_TOKEN_KEY, token])
    page.open_as = token
    page.goto(f"{app.url}/#/{address}")


def _is_signed_in(page, app):
    return page.url.startswith(f"{app.url}/#/") and page.locator(".sidebar").count() > 0


def _leave_the_view(page):
    """Empties the page's main part, so that nothing of the last view can satisfy a test."""
    page.evaluate("""() => {
        for (const dialog of document.querySelectorAll("dialog")) dialog.close();
        for (const part of document.querySelectorAll("main, .toasts")) part.replaceChildren();
        history.replaceState(null, "", "#/-/elsewhere");
    }""")


def use_a_dark_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")


def fits_its_width(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def too_small_for_a_finger(page):
    return page.evaluate(_SMALL_TARGETS)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def link(within, name):
    return within.get_by_role("link", name=name, exact=True)


def cells(page, title):
    return page.locator(f"td[data-label='{title}']")


def field(within, label):
    return within.locator("form").get_by_label(label, exact=True).filter(visible=True).first


def press(within, name):
    """Presses a button with the mouse."""
    button(within, name).click()


def enter(within, name):
    """Presses a button by keyboard."""
    button(within, name).press("Enter")


def type_in(page, *texts):
    """Fills one field after another from the focused one, and submits."""
    for index, text in enumerate(texts):
        if index:
            page.keyboard.press("Tab")
        page.keyboard.press("Control+a")
        page.keyboard.insert_text(text)
    page.keyboard.press("Enter")


def pick(within, label, text):
    """Picks the first match, by keyboard."""
    box = within.get_by_role("combobox", name=label, exact=True)
    box.fill(text)
    expect(within.get_by_role("option", selected=True).filter(visible=True)).to_contain_text(text)
    box.press("Enter")


def lose_next_answer(page, pattern):
    """The next such request reaches the server, but its answer does not reach the page."""

    def lose(route):
        route.fetch()
        route.abort()

    page.route(pattern, lose, times=1)


def consent_at(provider, page, user, times=1):
    """Skips the provider's own page, which loads a style sheet from the internet."""

    def answer(route):
        route.fulfill(status=302, headers={"location": provider.consent(route.request.url, user)})

    page.context.route(f"{provider.url}/**", answer, times=times)
