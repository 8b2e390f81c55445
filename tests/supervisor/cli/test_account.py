"""People across apps, under a real supervisor."""

import json
import re
from pathlib import Path

import pytest

from support import mailbox
from support.deployment import Deployment

APPS = Path(__file__).parents[3] / "apps"
USERS = "/api/collections/users/"
CHOSEN = {"password": "another-horse-2", "passwordConfirm": "another-horse-2"}


@pytest.fixture(scope="module")
def mail():
    with mailbox.mailbox() as box:
        yield box


@pytest.fixture(scope="module")
def company(tmp_path_factory, mail):
    """Only `tasks` can send mail."""
    with Deployment(tmp_path_factory.mktemp("company")) as site:
        public = {"env": mail.environment, "public_url": "https://tasks.example.com"}
        site.add("tasks", APPS / "taskcontext", **public)
        site.add("wiki", APPS / "wikicontext")
        site.launch()
        for name in site.apps:
            site.wait_for(name, "ready")
        yield site


def accept(site, app, link):
    body = {"token": link.rpartition("/")[2], **CHOSEN}
    return site.http(app, USERS + "confirm-password-reset", body)[0]


def test_a_file_of_people_is_invited_to_every_app(company, mail, tmp_path):
    file = tmp_path / "people.csv"
    file.write_text(f"name,email\nAda King,ada@example.com\nGone,{mailbox.UNKNOWN}\n")
    ran = company.cli("account", "invite", "--all", "--file", str(file))
    assert ran.status == 1
    assert "1 of the invitations were not mailed" in ran.err
    assert "tasks: mailed an invitation to ada@example.com" in ran.out
    assert "550 No such user" in ran.out
    mailed = mail.take_link("ada@example.com")
    printed = re.search(r"wiki: invited ada@example.com; .*: (http\S+)", ran.out)[1]
    assert mailed.startswith("https://tasks.example.com/_/") and mailed not in ran.out
    assert printed.startswith(f"http://127.0.0.1:{company.port('wiki')}/_/")
    assert [accept(company, "wiki", link) for link in (mailed, printed, printed)] == [400, 204, 400]
    login = {"identity": "ada@example.com", "password": CHOSEN["password"]}
    assert (
        company.http("wiki", USERS + "auth-with-password", login)[1]["record"]["name"] == "Ada King"
    )
    assert company.http("tasks", USERS + "auth-with-password", login)[0] == 400
    history = company.do("history")
    assert history.count("invited ada@example.com") == 2
    assert "eyJ" not in history + company.log_file.read_text()


def test_each_result_is_reported_and_one_failure_stops_no_other(company):
    company.do("account", "wiki", "add", "ben@example.com")
    ran = company.cli("account", "tasks,wiki", "add", "nobody", "ben@example.com", "--json")
    outcomes = [
        (each["app"], each["email"], each.get("error", {}).get("code"), "password" in each)
        for each in json.loads(ran.out)["results"]
    ]
    assert outcomes == [
        ("tasks", "nobody", "bad_request", False),
        ("tasks", "ben@example.com", None, True),
        ("wiki", "nobody", "bad_request", False),
        ("wiki", "ben@example.com", "exists", False),
    ]
    assert (ran.status, "failed for 2 of 4" in ran.err) == (1, True)


def test_a_leaver_is_shut_out_everywhere_and_their_space_can_be_handed_on(company):
    email, heir = "cy@example.com", "di@example.com"
    company.do("account", "wiki", "add", email, heir)
    company.do("account", "wiki", "add", email, "--superuser")
    token = company.do("account", "wiki", "token", email, "--label=Mine", "--scope=write").strip()
    space = company.http("wiki", "/api/collections/spaces/records", {"name": "Plans"}, token=token)
    said = company.do("account", "disable", email.upper(), "--all")
    assert "tasks: CY@EXAMPLE.COM has no account" in said
    assert 'alone owned the space "Plans"' in said and "also a superuser" in said
    assert company.http("wiki", "/api/context/schema", token=token)[0] == 401
    assert email not in company.do("account", "grants", "--all")
    table = [line.split() for line in company.do("account", "list", "--all").splitlines()]
    assert table[0] == ["EMAIL", "NAME", "tasks", "wiki"]
    assert [row[-2:] for row in table if row[0] == email] == [["-", "disabled"]]
    assert f"disabled {email}" in company.do("history", "wiki")

    advised = json.loads(re.search(r"space_members '(.*)'", said)[1].replace("ADDRESS", heir))
    root = company.do("account", "wiki", "token", email, "--superuser").strip()
    members = "/api/collections/space_members/records"
    assert company.http("wiki", members, advised, token=root)[1]["space"] == space[1]["id"]
    assert "alone owned" not in company.do("account", "wiki", "disable", email)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("disable typo@example.com --all", "typo@example.com has no account in these apps"),
        ("tasks,wikki add eve@example.com", 'no app is named "wikki"'),
        ("list", "`account ACTION --all`"),
        ("tasks list --all", "`account ACTION --all`"),
        ("tasks add a@example.com b@example.com --name A", "for one address"),
        ("tasks add a@example.com --no-mail", "goes with `invite` only"),
    ],
)
def test_a_mistake_is_named(company, words, cause):
    ran = company.cli("account", *words.split())
    assert (ran.status, ran.out.count("added")) == (1, 0)
    assert cause in ran.err
