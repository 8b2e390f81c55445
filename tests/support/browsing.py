"""Steps that the browser tests of forms and documents share."""

from playwright.sync_api import expect

from pcx_worker.sdk.testing import RunningApp
from support.worker import ROOT


class SampleApp(RunningApp):
    """A bundled app with its sample data."""

    def __init__(self, name, tmp_path_factory):
        data_dir = tmp_path_factory.mktemp(name) / "pb_data"
        env = {"PYTHONDONTWRITEBYTECODE": "1"}
        super().__init__(ROOT / "apps" / name, data_dir, sample=True, env=env)
        for login in self.sample["accounts"]:
            setattr(
                self, login["email"].split("@")[0], self.login(login["email"], login["password"])
            )


def visit(page, app, account, address):
    page.goto(f"{app.url}/api/health")
    page.evaluate("token => localStorage.setItem('pcx.token.v1:/', token)", account.token)
    page.goto(f"{app.url}/#/{address}")


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def field(within, label):
    return within.locator("form").get_by_label(label, exact=True).filter(visible=True).first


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
