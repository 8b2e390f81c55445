"""A fictional firm of six. Sign in as each account to see a different part of the pay table."""

from typing import Any

from pcx_worker.sdk import App, Record
from pcx_worker.sdk.conventions import Sample

# Name, job title, department, manager's first name, yearly euros.
STAFF = [
    ("Dora Director", "Managing director", "Leadership", "", 140_000),
    ("Ada Example", "People lead", "People", "Dora", 82_000),
    ("Ben Sample", "Engineering manager", "Engineering", "Dora", 105_000),
    ("Cleo Demo", "Senior engineer", "Engineering", "Ben", 88_000),
    ("Eli Intern", "Junior engineer", "Engineering", "Cleo", 52_000),
    ("Sal Seller", "Account executive", "Sales", "Dora", 71_000),
]


def load(app: App) -> dict[str, Any]:
    s = Sample(app)
    ada = s.account("Ada Example", "HR: sees everything")
    s.account("Ben Sample", "manager: sees his own pay and that of everyone under him")
    s.account("Eli Intern", "employee: sees only his own pay")
    s.add(None, "hr_members", account=ada)
    staff: dict[str, Record] = {}
    for number, (name, title, department, manager, euros) in enumerate(STAFF, 1):
        first, started = name.split()[0], s.day(-2000 + 300 * number)
        staff[first] = employee = s.add(
            ada, "employees", name=name, job_title=title, department=department, started_on=started
        )
        s.add(ada, "account_links", employee=employee, work_email=f"{first.lower()}@example.com")
        if manager:
            s.add(ada, "reporting_lines", employee=employee, manager=staff[manager])
        pay = {"annual_salary_minor": euros * 100, "currency": "EUR", "effective_on": started}
        s.add(ada, "compensation", employee=employee, **pay)
        s.add(ada, "personal_details", employee=employee, home_address=f"{number} Example Street")
    s.add(ada, "hr_notes", employee=staff["Eli"], body="Probation review went well. Ends in May.")
    s.add(ada, "hr_notes", employee=staff["Cleo"], body="Asked about a four-day week from autumn.")
    return s.result("""
        SELECT e.name, e.job_title, c.annual_salary_minor / 100 AS salary, c.currency
        FROM employees e LEFT JOIN compensation c ON c.employee = e.id ORDER BY e.name
    """)
