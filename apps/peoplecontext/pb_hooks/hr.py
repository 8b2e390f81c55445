"""Reporting lines never loop, and a verified account is linked to the employee of its address."""

from pcx_worker.sdk import App, Record
from pcx_worker.sdk import conventions as c

PRIVATE = ("compensation", "personal_details", "hr_notes")


def setup(app: App) -> None:
    c.accounts(app)
    c.strict(app, "employees", *PRIVATE, "hr_members", "account_links", "reporting_lines")
    c.attribution(app, *PRIVATE)
    c.currencies(app, "compensation")
    c.defaults(app, "employees", status="active")
    c.acyclic(app, "reporting_lines", "manager", node="employee")
    for name in PRIVATE:
        c.immutable(app, name, "employee")
    # The record API drops hidden fields from a request, but HR must be able to set this one.
    c.accept(app, "employees", "work_email")

    @c.before_save(app, "employees")
    def take_work_email(write: c.Write) -> None:
        sent = write.record.get("_work_email")
        if sent is not None:
            c.require(isinstance(sent, str), "work_email", "Expected text for work_email")
            write.record["work_email"] = sent
        write.record["work_email"] = write.record["work_email"].strip().lower()

    @c.after_save(app, "employees")
    def follow_work_email(write: c.Write) -> None:
        if write.changed("work_email"):
            # Correcting a wrong address must also take the access away from it.
            if stale := app.find_by("account_links", employee=write.record.id):
                app.delete(stale)
            if email := write.record["work_email"]:
                found = app.sql("SELECT id FROM users WHERE email = ? COLLATE NOCASE", [email])
                for row in found:
                    link(app, app.find_record("users", row["id"]))

    @c.after_save(app, "users")
    def follow_account(write: c.Write) -> None:
        if write.changed("email", "verified"):
            link(app, write.record)


def link(app: App, account: Record) -> None:
    if not account["verified"] or app.find_by("account_links", account=account.id):
        return
    employee = app.find_by("employees", work_email=account["email"].lower())
    if employee and not app.find_by("account_links", employee=employee.id):
        app.create("account_links", {"account": account.id, "employee": employee.id})
