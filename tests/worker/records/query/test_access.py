import pytest

from pcx_worker.records.filters import FilterError
from pcx_worker.records.query.access import can_access, can_access_draft, find_visible
from support.posts_app import key, request


@pytest.fixture
def note(press):
    return press.find_record("notes", key("note", 1))


def admitted(app, record, rule, body=None):
    accounts = (None, "ada", "ben", "root")
    return [name for name in accounts if can_access(app, record, rule, request(app, name, body))]


@pytest.mark.parametrize(
    ("rule", "accounts"),
    [
        (None, ["root"]),
        ("", [None, "ada", "ben", "root"]),
        ("@request.auth.id != ''", ["ada", "ben", "root"]),
        ("owner = @request.auth.id", ["ben", "root"]),
        ("@request.auth.role = 'editor'", ["ada", "root"]),
        ("@request.auth.teams.size ?= 0", ["ada", "root"]),
        ("@request.auth.absent = true", ["root"]),
        (
            "post.sponsor.id != '' && @collection.vault.name ?= 'alpha'",
            [None, "ada", "ben", "root"],
        ),
    ],
)
def test_whom_a_rule_admits(press, note, rule, accounts):
    assert admitted(press, note, rule) == accounts


@pytest.mark.parametrize(
    ("rule", "passes", "fails"),
    [
        ("@request.body.owner:isset = false", {}, {"owner": ""}),
        ("@request.body.owner:changed = false", {"owner": key("ben")}, {"owner": ""}),
        ("@request.body.text:lower = 'yes'", {"text": "YES"}, {"text": "no"}),
        ("@request.body.owner.role = 'editor'", {"owner": key("ada")}, {"owner": key("ben")}),
        ("@request.body.owner:length = 1", {"owner": key("ada")}, {}),
        ("@request.body.owner:each ~ 'ada'", {"owner": key("ada")}, {"owner": key("ben")}),
    ],
)
def test_rules_on_the_submitted_values(press, note, rule, passes, fails):
    assert None in admitted(press, note, rule, passes)
    assert admitted(press, note, rule, fails) == ["root"]


def test_the_stored_row_is_judged_and_not_the_record_in_memory(press, note):
    note["owner"] = key("ada")
    assert admitted(press, note, "owner = @request.auth.id") == ["ben", "root"]


def test_a_withheld_record_is_not_found(press, note):
    notes = note.collection
    assert find_visible(press, notes, note.id, notes.view_rule, request(press, "ben")).id == note.id
    assert find_visible(press, notes, note.id, notes.view_rule, request(press, "ada")) is None


def test_a_draft_is_judged_through_its_relations(press):
    draft = press.new_record("notes", {"owner": key("ada")})
    assert can_access_draft(press, draft, "owner.role = 'editor'", request(press))
    assert not can_access_draft(press, draft, "owner.role = 'writer'", request(press))


def test_a_draft_account_cannot_claim_to_be_verified(press):
    draft = press.new_record("users", {"verified": True})
    assert not can_access_draft(press, draft, "verified = true", request(press))


def test_a_value_that_sqlite_cannot_compare_fails_the_rule(press, note):
    with pytest.raises(FilterError, match="too complex"):
        admitted(press, note, "text !~ @request.body.text", {"text": "x" * 60_000})
