"""Employees, and the private records about them. pocketcontext.json says who sees which.

The record API cannot read the private tables at all: its rules cannot follow a chain of managers.
"""

from pcx_worker.sdk import App, DateField, EmailField, Field, SelectField, TextField
from pcx_worker.sdk import conventions as c

PRIVATE = ("compensation", "personal_details", "hr_notes")
POLICY = ("hr_members", "account_links", "reporting_lines")
HR = "@collection.hr_members.account ?= @request.auth.id"


def employee_field() -> Field:
    return c.relation_field("employee", "employees", "Whom it is about.", required=True)


def up(app: App) -> None:
    c.configure(app, "PeopleContext")
    c.create_accounts(app)
    c.create_collection(
        app,
        "employees",
        TextField("name", required=True, max=200, presentable=True, help="Full name."),
        TextField("job_title", max=200, help="Their role."),
        TextField("department", max=100, help="Their team."),
        SelectField("status", values=["active", "on_leave", "left"], help="Default: active."),
        DateField("started_on", help="Their first day."),
    )
    c.create_collection(
        app,
        "compensation",
        employee_field(),
        c.amount_field("annual_salary_minor", "Gross pay for a year", required=True),
        c.currency_field(),
        DateField("effective_on", required=True, help="It holds until the next row's date."),
        *c.attribution_fields(),
        unique=["employee, effective_on"],
    )
    c.create_collection(
        app,
        "personal_details",
        employee_field(),
        TextField("home_address", max=500, help="Where they live."),
        TextField("phone", max=50, help="Their private number."),
        TextField("emergency_contact", max=300, help="Whom to call, and at what number."),
        *c.attribution_fields(),
        unique=["employee"],
    )
    c.create_collection(
        app,
        "hr_notes",
        employee_field(),
        TextField("body", required=True, max=50_000, help="For HR's eyes only."),
        *c.attribution_fields(),
    )
    account = c.account_field("account", "A member of HR.", required=True)
    c.create_collection(app, "hr_members", account, unique=["account"])
    c.create_collection(
        app,
        "account_links",
        employee_field(),
        EmailField("work_email", required=True, help="Whoever proves it sees the employee's pay."),
        c.account_field("account", "The verified account of that address. Set by the server."),
        unique=["employee", "work_email COLLATE NOCASE", "account WHERE account != ''"],
    )
    c.create_collection(
        app,
        "reporting_lines",
        employee_field(),
        c.relation_field("manager", "employees", "Whom they report to.", required=True),
        unique=["employee"],
    )
    c.allow(app, "employees", read=c.SIGNED_IN, create=HR, update=HR)
    c.allow(app, *PRIVATE, create=HR, update=HR, delete=HR)
    c.allow(app, "reporting_lines", read=HR, create=HR, update=HR, delete=HR)
    own = "account = @request.auth.id"
    c.allow(app, "account_links", read=f"{own} || {HR}", create=HR, update=HR, delete=HR)
    c.allow(app, "hr_members", read=own)


def down(app: App) -> None:
    c.drop_collections(app, "employees", *PRIVATE, *POLICY)
    c.drop_accounts(app)
