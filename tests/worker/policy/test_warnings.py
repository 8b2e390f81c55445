"""What `check` says of the support desk of support/desk.py."""

import json

import pytest

from pcx_worker import cli
from pcx_worker.values import passwords
from support.desk import AS_WRITTEN, MIGRATION, ONE_POLICY, write_desk


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(passwords, "DEFAULT_COST", 4)
    monkeypatch.chdir(tmp_path)

    def check(snapshot, *statements, sample=None):
        write_desk(tmp_path, snapshot)
        lines = "".join(f"    {line}\n" for line in statements)
        (tmp_path / "pb_migrations/1_desk.py").write_text(MIGRATION + lines)
        if sample is not None:
            (tmp_path / "sample_data.py").write_text(f"def load(app):\n    {sample}\n")
        assert cli.main(["check"]) == 0
        return json.loads(capsys.readouterr().out.splitlines()[-1])["warnings"]

    return check


def starting(warnings, opening):
    return [each for each in warnings if each.startswith(opening)]


def test_each_of_the_six_leaks_is_named(check):
    warnings = check(AS_WRITTEN)
    for opening in (
        "tickets: listRule gives ada@example.com 1 sample row that SQL hides",
        "tickets: the record API returns risk, dossier, which SQL leaves out",
        "notes: the file field scan is not protected",
        "notes: createRule lets ada@example.com point ticket at a row of tickets",
        "ratings: its filter gives every account the same rows",
        "audit_log: its filter shows ada@example.com an entry about a row of notes",
        "tickets: updateRule is open to every account",
        "notes: a rule asks the policy, and so allows nobody",
    ):
        assert starting(warnings, opening), warnings


def test_under_one_policy_only_the_open_file_is_left(check):
    [warning] = check(ONE_POLICY)
    assert warning.startswith("notes: the file field scan is not protected, so on PocketBase")


def test_a_filter_that_names_the_requester_in_vain_is_found_by_the_samples(check):
    filters = ONE_POLICY["filters"] | {"ratings": "ticket IN my_tickets OR stars"}
    assert starting(check(ONE_POLICY | {"filters": filters}), "ratings: its filter gives every")


@pytest.mark.parametrize(
    "parent",
    [
        "ticket IN (SELECT id FROM tickets)",
        "EXISTS (SELECT 1 FROM tickets t WHERE t.id = notes.ticket AND t.title != '')",
    ],
)
def test_a_subquery_that_sees_every_parent_is_found_beside_another_condition(check, parent):
    filters = ONE_POLICY["filters"] | {"notes": f"{parent} AND (EXISTS agent OR NOT private)"}
    [warning] = starting(check(ONE_POLICY | {"filters": filters}), "notes: its filter")
    assert warning.endswith("whose ticket is hidden. A subquery sees tickets whole: test a set.")


@pytest.mark.parametrize(
    ("rule", "audience"),
    [
        ("", "everyone"),
        ("@request.auth.id != ''", "every account"),
        ('(@request.auth.id != "" && @request.auth.verified = true)', "every account"),
        ("@request.auth.id != '' && (customer = @request.auth.id || title != 'x')", None),
        ("@collection.agents.account ?= @request.auth.id && @request.auth.id != ''", None),
        (None, None),
    ],
)
def test_an_open_rule_is_found_without_sample_rows(check, rule, audience):
    statements = ("t = app.find_collection('tickets')", f"t.list_rule = {rule!r}", "app.save(t)")
    found = starting(check(AS_WRITTEN, *statements, sample="pass"), "tickets: listRule")
    expected = [f"tickets: listRule is open to {audience}"] if audience else []
    assert [each.split(" while ")[0] for each in found] == expected


def test_an_open_view_or_policy_table_and_a_misspelt_set_are_named(check):
    warnings = check(
        ONE_POLICY,
        "from pcx_worker.sdk import Collection",
        "for name in ('tickets', 'queues'):",
        "    query = f'SELECT id FROM `{name}`'",
        "    app.save(Collection(f'all_{name}', type='view', view_query=query, list_rule=''))",
        "c.allow(app, 'agents', read='id != \"\"', create=c.having('agents'), update=c.BY_POLICY)",
    )
    assert starting(warnings, "all_tickets: listRule is open to everyone while it reads tickets")
    assert not starting(warnings, "all_queues")
    assert starting(warnings, "agents: viewRule is open to every account while SQL hides it")
    assert starting(warnings, 'agents: a rule asks for the set "agents"')
    assert starting(warnings, "agents: a rule leaves it to the policy")


def test_sample_data_that_fails_is_a_warning(check):
    assert "ZeroDivisionError" in "".join(check(ONE_POLICY, sample="1 / 0"))
