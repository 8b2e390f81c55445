from concurrent.futures import ThreadPoolExecutor

import pytest

from pcx_worker.sdk.testing import refused
from pcx_worker.sdk.visibility import Scene, doors_of
from support.lock_contract import check_lock
from support.skills import run_examples

PAY = {"annual_salary_minor": 100, "currency": "EUR", "effective_on": "2026-01-01"}


@pytest.fixture(scope="module")
def hr(served, ann):
    served.superuser.create("hr_members", account=ann.id)
    return ann


def hire(hr, email="", manager=None):
    employee = hr.create("employees", name="x")["id"]
    if email:
        hr.create("account_links", employee=employee, work_email=email)
    hr.create("compensation", employee=employee, **PAY)
    if manager:
        hr.create("reporting_lines", employee=employee, manager=manager)
    return employee


def pay_seen_by(account):
    by_sql = {row["employee"] for row in account.sql("SELECT employee FROM compensation")}
    assert {row["employee"] for row in account.records("compensation")} == by_sql
    return by_sql


@pytest.fixture(scope="module")
def scene(served):
    """The chief manages the lead, who manages the worker and the peer."""
    everyone = "hr chief lead worker peer unlinked"
    scene = Scene(served, everyone)
    hr, see, staff = scene.people["hr"], scene.expect, {}
    see(served.superuser.create("hr_members", account=hr.email), "hr", sql="")
    scene.expect_account("worker", everyone)
    for name, manager, pay_readers in [
        ("chief", None, "hr chief"),
        ("lead", "chief", "hr chief lead"),
        ("worker", "lead", "hr chief lead worker"),
        ("peer", "lead", "hr chief lead peer"),
    ]:
        employee = see(hr.create("employees", name=name), everyone, search=("employees", name))
        about = {"employee": staff.setdefault(name, employee["id"])}
        see(hr.create("account_links", **about, work_email=f"{name}@example.com"), f"hr {name}")
        if manager:
            see(hr.create("reporting_lines", **about, manager=staff[manager]), "hr")
        see(hr.create("compensation", **about, **PAY), pay_readers)
        see(hr.create("personal_details", **about, phone="1"), f"hr {name}")
        note = hr.create("hr_notes", **about, body=f"about{name}")
        see(note, "hr", search=("hr_notes", f"about{name}"))
    return scene


@pytest.mark.parametrize("door", doors_of())
def test_who_sees_what(scene, door):
    scene.check(door)


def test_every_example_in_the_skill_works(served, tmp_path):
    run_examples(served, tmp_path)


def test_under_the_lock_reads_go_on_and_a_write_waits(served):
    check_lock(served, "employees", name="x")


def test_a_work_email_cannot_be_guessed_through_a_filter(hr, bob):
    hire(hr, "secret@example.com")
    guess = "account_links_via_employee.work_email ?~ 'secret'"
    assert hr.records("employees", filter=guess)
    assert bob.records("employees", filter=guess) == []


def test_nobody_outside_hr_writes_or_grants_themselves_access(hr, bob):
    employee, other = hire(hr), hire(hr)
    with refused(404):
        bob.update("employees", employee, name="y")
    with refused(400):
        bob.create("compensation", employee=other, **PAY | {"effective_on": "2027-01-01"})
    with refused(400):
        bob.create("reporting_lines", employee=employee, manager=other)
    with refused(400):
        bob.create("account_links", employee=employee, work_email=bob.email)
    with refused(400, "set by the server"):
        hr.create("account_links", employee=employee, work_email="a@example.com", account=bob.id)
    with refused(403):
        hr.create("hr_members", account=bob.id)


def test_an_account_is_linked_only_once_it_is_verified(served, hr):
    employee = hire(hr, "Late@Example.com")
    late = served.account("late", verified=False)
    assert pay_seen_by(late) == set()
    served.superuser.update("users", late.id, verified=True)
    assert pay_seen_by(late) == {employee}


def test_access_ends_with_the_line_or_the_address_that_gave_it(served, hr):
    boss = served.account("boss")
    manager = hire(hr, boss.email)
    report = hire(hr, manager=manager)
    assert pay_seen_by(boss) == {manager, report}
    [line] = hr.records("reporting_lines", filter=f"employee = '{report}'")
    hr.delete("reporting_lines", line["id"])
    assert pay_seen_by(boss) == {manager}
    [link] = boss.records("account_links")
    with refused(404):
        boss.update("account_links", link["id"], employee=report)
    hr.update("account_links", link["id"], work_email="someone.else@example.com")
    assert pay_seen_by(boss) == set()


def test_a_manager_who_has_left_sees_only_their_own_pay(served, hr):
    above, leaver = served.account("above"), served.account("leaver")
    top = hire(hr, above.email)
    manager = hire(hr, leaver.email, top)
    report = hire(hr, manager=manager)
    assert pay_seen_by(leaver) == {manager, report}
    hr.update("employees", manager, status="left")
    assert pay_seen_by(leaver) == {manager}
    assert pay_seen_by(above) == {top, manager, report}


def test_reporting_lines_cannot_loop_even_when_written_at_once(hr):
    ring = [hire(hr) for _ in range(6)]
    with refused(400, "loop"):
        hr.create("reporting_lines", employee=ring[0], manager=ring[0])

    def attempt(index):
        line = {"employee": ring[index], "manager": ring[index - 1]}
        return hr.request("POST", "/api/collections/reporting_lines/records", json=line).status_code

    with ThreadPoolExecutor(6) as pool:
        assert sorted(pool.map(attempt, range(6))) == [200] * 5 + [400]


@pytest.mark.parametrize("change", [{"email": "moved@example.com"}, {"verified": False}])
def test_access_ends_when_the_account_no_longer_proves_the_address(served, hr, change):
    account = served.account(f"holder.{next(iter(change))}")
    employee = hire(hr, account.email)
    assert pay_seen_by(account) == {employee}
    served.superuser.update("users", account.id, **change)
    assert pay_seen_by(served.login(change.get("email", account.email), account.password)) == set()


def test_an_account_that_takes_another_employees_address_becomes_that_employee(served, hr):
    mover = served.account("mover")
    hire(hr, mover.email)
    new = hire(hr, "new.post@example.com")
    served.superuser.update("users", mover.id, email="new.post@example.com")
    assert pay_seen_by(served.login("new.post@example.com", mover.password)) == {new}
